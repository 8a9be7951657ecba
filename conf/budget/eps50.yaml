# @package _global_
privacy: {epsilon: 50}
