rounds: 2
max_time_s: null
target_accuracy: null
seed: 0
device: cpu
train:
  epochs: 2
  batch_size: 20
  lr: 0.1
  adapt_steps: null
  adapt_lr: null
  adapt_samples: 160
scenario:
  clients: 2
  rate: 50Mbps
  delay: 3ms
  loss: 0
  nodes:
    server:
      kind: server
    client:
      kind: ground
  links:
    access:
      type: wired
      ends:
      - client
      - server
      shared: false
network:
  _target_: sagsin_cosim.network.analytic.AnalyticBackend
transport:
  _target_: sagsin_cosim.network.protocol.Transport
  name: ltp
federation:
  _target_: sagsin_cosim.federation.sync.Sync
  deadline_s: null
  loss_tolerant: false
  preloaded: false
  download_bytes: null
  upload_bytes: null
  compute_s: null
selection:
  _target_: sagsin_cosim.federation.selection.Random
  ratio: 1.0
  warmup_rounds: 0
aggregation:
  _target_: sagsin_cosim.federation.aggregation.WeightedMean
  server_lr: 1.0
  staleness_exponent: 0.5
algorithm:
  _target_: sagsin_cosim.learning.algorithms.FedAvg
privacy:
  _target_: sagsin_cosim.privacy.modes.UserPrivacy
  epsilon: 50.0
  delta: 1.0e-05
  clip: 1.0
  max_uploads: null
  secure: false
codec:
  _target_: sagsin_cosim.federation.codecs.Float32
downlink_codec:
  _target_: sagsin_cosim.federation.codecs.Float32
data:
  _target_: sagsin_cosim.learning.sources.Mnist5k
  validation: false
partition:
  _target_: sagsin_cosim.learning.partitions.Iid
  samples: null
model:
  _target_: sagsin_cosim.learning.models.Mlp
  hidden:
  - 1
