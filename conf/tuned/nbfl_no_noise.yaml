# @package _global_
train: {lr: 0.3}
