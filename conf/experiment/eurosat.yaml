# @package _global_
# ResNet-18 on Sentinel-2 images, over an Earth-observation fleet.
defaults:
  - override /scenario: leo
  - override /data: eurosat
  - override /model: resnet18

rounds: 8
model: {norm: batch}
optimizer: {momentum: 0.9, weight_decay: 5.0e-4}
train: {steps: 10, batch_size: 20, lr: 0.02, schedule: cosine, augment: [flip]}
evaluation: {every: 2}
