# `make keys` writes the values, which are the class's defaults.
_target_: sagsin_cosim.learning.optimizers.Adam
betas: [0.9, 0.999]
eps: 1.0e-08
weight_decay: 0.01
