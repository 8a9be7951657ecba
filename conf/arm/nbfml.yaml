# @package _global_
# Meta-learning from plain digits to MNIST-M.
