_target_: sagsin_cosim.learning.algorithms.FedAvg
clip: null  # on each sample's gradient
