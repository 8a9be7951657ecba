# @package _global_
# The article's model of a round: only the uplink's propagation takes time.
defaults:
  - override /scenario: table1
  - override /selection: delay_aware

rounds: 200
scenario:
  propagation_only: true
selection:
  ratio: 0.2
federation:
  download_bytes: 0
  upload_bytes: 1
  compute_s: 0
