"""Who trains when, and what becomes of their updates.

Sizes depend only on the model's shape, so `schedule` plays the rounds on the network without a tensor, and
`trainer` does the arithmetic of each step afterwards.
"""
