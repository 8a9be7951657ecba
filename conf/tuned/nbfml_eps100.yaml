# @package _global_
train: {lr: 1.0}
algorithm: {meta_lr: 0.5}
