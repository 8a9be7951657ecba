# `make keys` writes the values, which are the class's defaults.
_target_: sagsin_cosim.learning.data.images.sources.Cifar10
root: null
scaling: auto
validation: false
