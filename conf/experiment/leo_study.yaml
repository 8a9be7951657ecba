# @package _global_
# Ten satellites, one station, and five labels for each shell. With -m it runs every method over five seeds.
defaults:
  - /method: fedavg
  - override /scenario: bremen
  - override /partition: by_group

rounds: 1000
max_time_s: 259200  # three days
federation: {compute_s: 900}

hydra:
  sweeper:
    params:
      method: fedavg,buffered,contact_aware
      seed: range(5)
