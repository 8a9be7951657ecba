# @package _global_
# Both edge and compressed.
defaults:
  - edge
  - compressed
