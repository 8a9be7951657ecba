_target_: sagsin_cosim.learning.algorithms.FedAvg
