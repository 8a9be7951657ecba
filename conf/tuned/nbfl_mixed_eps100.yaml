# @package _global_
train: {lr: 3.0}
