_target_: sagsin_cosim.learning.algorithms.FedProx
mu: 0.01
