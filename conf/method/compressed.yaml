# @package _global_
# The largest hundredth of each update, and of each change to the model, as float16.
defaults:
  - override /codec: topk
  - override /downlink_codec: topk

codec: {fraction: 0.01, half: true}
downlink_codec: {fraction: 0.01, half: true}
