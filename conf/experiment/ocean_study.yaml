# @package _global_
# Time and joules to 85% under water. With -m it runs every method over five seeds.
defaults:
  - /method: fedavg
  - override /scenario: ocean
  - override /partition: dirichlet

rounds: 40
target_accuracy: 0.85
model: {hidden: [256, 128, 64]}  # 971 kB
train: {epochs: 10}
federation: {preloaded: true}

hydra:
  sweeper:
    params:
      method: fedavg,compressed,edge,edge_compressed
      seed: range(5)
