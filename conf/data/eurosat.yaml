# `make keys` writes the values, which are the class's defaults.
_target_: sagsin_cosim.learning.data.images.sources.EuroSat
root: null
size: null
scaling: auto
validation: false
