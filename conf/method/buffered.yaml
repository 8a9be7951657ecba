# @package _global_
# An update at every third arrival.
defaults:
  - override /federation: buffered

federation: {size: 3, step: 1}
