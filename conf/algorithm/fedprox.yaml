_target_: sagsin_cosim.learning.algorithms.FedProx
mu: 0.01
clip: null  # on each sample's gradient
