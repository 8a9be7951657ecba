"""Data, partitions, models, local training of many clients at once, and evaluation."""
