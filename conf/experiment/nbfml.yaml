# @package _global_
# The article's second study: noise-based federated meta-learning. docs/nbfml.md has the results and the tuning.
defaults:
  - override /scenario: star
  - override /data: mnist_m
  - override /algorithm: fml
  - override /privacy: record

rounds: 40
scenario:
  clients: 5  # all that the 4,000 offline digits allow; data.digits=mnist allows 75
data:
  side: 14
partition:
  samples: 800
model:
  hidden: [64, 64, 64]
train:
  epochs: 5
  batch_size: null
  lr: 0.6
  adapt_steps: 1
