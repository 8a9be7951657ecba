# @package _global_
# The article's baseline: FedAvg on plain digits alone.
defaults:
  - nbfl_mixed

data: {fraction: 0}
