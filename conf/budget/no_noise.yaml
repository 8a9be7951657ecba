# @package _global_
defaults:
  - override /privacy: none

train: {adapt_lr: 0.01}  # this step is not clipped, so it must be small
