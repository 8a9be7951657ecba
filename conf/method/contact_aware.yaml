# @package _global_
# Buffered, with each download timed by the contact plan.
defaults:
  - buffered
  - override /selection: contact_aware
