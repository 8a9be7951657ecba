# @package _global_
# ResNet-18 on Sentinel-2 images, over an Earth-observation fleet.
defaults:
  - override /scenario: leo
  - override /data: eurosat
  - override /model: resnet18

rounds: 10
model: {norm: batch}
optimizer: {momentum: 0.9, weight_decay: 5.0e-4}
train: {steps: 20, batch_size: 10, lr: 0.01, schedule: cosine, augment: [flip]}
evaluation: {every: 2}
