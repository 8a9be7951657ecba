# @package _global_
train: {lr: 0.3}
algorithm: {meta_lr: 0.6}
