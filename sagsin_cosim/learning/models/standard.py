"""`model=lenet` and `model=resnet18`: architectures that papers compare on."""

import functools
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from torch import Tensor, nn

from sagsin_cosim.core.errors import InputError
from sagsin_cosim.core.keys import key
from sagsin_cosim.learning.models.built_in import MAX_PARAMETERS, ChannelsFirst, arranging_images

_LENET_SIDE = 32
_GROUPS = 2  # as Hsieh et al. (2020) and Reddi et al. (2021) have it

_Norm = Callable[[int], nn.Module]


@dataclass(frozen=True)
class LeNet:
    """LeNet-5 (LeCun et al. 1998), with ReLU and max-pooling."""

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        arrange = arranging_images("lenet", shape)
        channels, *sides = arrange.shape
        padding = 2 if min(sides) < _LENET_SIDE else 0  # takes MNIST to the size that it was made for
        height, width = (((side + 2 * padding - 4) // 2 - 4) // 2 for side in sides)
        if min(height, width) < 1:
            raise InputError(f"model=lenet needs images of at least 12 × 12 pixels, and these have shape {shape}.")
        if 16 * height * width * 120 > MAX_PARAMETERS:
            raise InputError(f"model=lenet: images of shape {shape} take it past {MAX_PARAMETERS:,} parameters.")
        layers: OrderedDict[str, nn.Module] = OrderedDict({} if arrange.shape == shape else {"arrange": arrange})
        layers |= {"conv1": nn.Conv2d(channels, 6, 5, padding=padding), "relu1": nn.ReLU(), "pool1": nn.MaxPool2d(2)}
        layers |= {"conv2": nn.Conv2d(6, 16, 5), "relu2": nn.ReLU(), "pool2": nn.MaxPool2d(2), "flatten": nn.Flatten()}
        layers |= {"fc1": nn.Linear(16 * height * width, 120), "relu3": nn.ReLU()}
        layers |= {"fc2": nn.Linear(120, 84), "relu4": nn.ReLU(), "fc3": nn.Linear(84, classes)}
        return nn.Sequential(layers)


@dataclass(frozen=True)
class ResNet18:
    """He et al. (2016), with torchvision's names and initialisation."""

    norm: Literal["group", "batch"] = key("group", "GroupNorm with 2 groups, or BatchNorm")

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        norm = functools.partial(nn.GroupNorm, _GROUPS) if self.norm == "group" else nn.BatchNorm2d
        arrange = arranging_images("resnet18", shape)
        return _ResNet18(arrange.shape[0], classes, norm, None if arrange.shape == shape else arrange)


class _Block(nn.Module):
    def __init__(self, inputs: int, width: int, norm: _Norm) -> None:
        super().__init__()
        stride = width // inputs
        # Made first and listed last, which is the order in which torchvision draws its weights.
        shortcut = nn.Sequential(nn.Conv2d(inputs, width, 1, stride, bias=False), norm(width)) if stride > 1 else None
        self.conv1, self.bn1 = nn.Conv2d(inputs, width, 3, stride, 1, bias=False), norm(width)
        self.conv2, self.bn2 = nn.Conv2d(width, width, 3, 1, 1, bias=False), norm(width)
        self.downsample = shortcut

    def forward(self, x: Tensor) -> Tensor:
        change = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu()))
        return (change + (x if self.downsample is None else self.downsample(x))).relu()


class _ResNet18(nn.Module):
    def __init__(self, channels: int, classes: int, norm: _Norm, arrange: ChannelsFirst | None) -> None:
        super().__init__()
        self.arrange = arrange
        self.conv1, self.bn1 = nn.Conv2d(channels, 64, 7, 2, 3, bias=False), norm(64)
        self.maxpool = nn.MaxPool2d(3, 2, 1)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(_Block(inputs, width, norm), _Block(width, width, norm))
            for inputs, width in ((64, 64), (64, 128), (128, 256), (256, 512))
        )
        self.avgpool, self.fc = nn.AdaptiveAvgPool2d(1), nn.Linear(512, classes)
        for convolution in (layer for layer in self.modules() if isinstance(layer, nn.Conv2d)):
            nn.init.kaiming_normal_(convolution.weight, mode="fan_out", nonlinearity="relu")

    def forward(self, x: Tensor) -> Tensor:
        x = x if self.arrange is None else self.arrange(x)
        x = self.maxpool(self.bn1(self.conv1(x)).relu())
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(self.avgpool(x).flatten(1))
