# @package _global_
train: {lr: 0.6}
algorithm: {meta_lr: 0.3}
