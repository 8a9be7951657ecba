# `make keys` writes the values, which are the class's defaults.
_target_: sagsin_cosim.learning.optimizers.Sgd
momentum: 0.0
nesterov: false
weight_decay: 0.0
