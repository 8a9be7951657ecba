# @package _global_
train: {lr: 1.5}
