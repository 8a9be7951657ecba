# @package _global_
# Synchronous, flat and uncompressed: the defaults.
