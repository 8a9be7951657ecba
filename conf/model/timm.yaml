# `make keys` writes the values, which are the class's defaults.
_target_: sagsin_cosim.learning.models.timm_models.Timm
name: resnet18
pretrained: false
