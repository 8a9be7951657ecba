# @package _global_
train: {lr: 2.2}
