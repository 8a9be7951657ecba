# @package _global_
# Aggregating nodes send one update for all of their clients.
defaults:
  - override /federation: hierarchical
