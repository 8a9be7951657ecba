# @package _global_
privacy: {epsilon: 100}
