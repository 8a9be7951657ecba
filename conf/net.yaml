# The config of sagsin-net.
defaults:
  - _self_
  - scenario: sagsin
  - network: ns3
  - transport: ltp

sends: null  # a CSV file with the columns start_s,src,dst,bytes
max_time_s: null  # transfers that are still open then are cancelled
seed: 0
resume: null  # the folder of a broken run, which starts over
