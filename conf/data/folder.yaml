# `make keys` writes the values, which are the class's defaults.
_target_: sagsin_cosim.learning.data.images.sources.Folder
root: null
size: null
grey: false
scaling: auto
test_fraction: 0.2
validation: false
