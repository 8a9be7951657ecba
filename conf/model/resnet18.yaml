# `make keys` writes the values, which are the class's defaults.
_target_: sagsin_cosim.learning.models.standard.ResNet18
norm: group
