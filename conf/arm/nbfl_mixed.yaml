# @package _global_
# The fair control: FedAvg on the samples that NbFML sees.
defaults:
  - override /algorithm: fedavg
