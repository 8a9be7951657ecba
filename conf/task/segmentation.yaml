# `make keys` writes the values, which are the class's defaults.
_target_: sagsin_cosim.learning.tasks.segmentation.Segmentation
ignore: 255
