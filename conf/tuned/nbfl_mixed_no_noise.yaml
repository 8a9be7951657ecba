# @package _global_
train: {lr: 4.0}
algorithm: {clip: 1.0}
