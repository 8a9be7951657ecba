"""`model=mlp` and `model=cnn`, and what every built-in model shares."""

import itertools
import math
from dataclasses import dataclass
from typing import Annotated, Protocol

import torch
from msgspec import Meta
from torch import Tensor, nn

from sagsin_cosim.core.errors import InputError
from sagsin_cosim.core.keys import key
from sagsin_cosim.learning.data.features import has_channels_last

MAX_PARAMETERS = 500_000_000

_Widths = tuple[Annotated[int, Meta(ge=1, le=100_000)], ...]


class ModelFactory(Protocol):
    """A `model` choice that fits itself to the data. A plain `nn.Module` is a choice too."""

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        """A module that maps a batch of samples of this shape to one logit a class."""


@dataclass(frozen=True)
class Mlp:
    hidden: _Widths = key((32,), "Widths of the ReLU layers")

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        return nn.Sequential(nn.Flatten(), *_dense_layers([math.prod(shape), *self.hidden, classes]))


@dataclass(frozen=True)
class Cnn:
    """For each of `channels`, a 5 × 5 convolution and 2 × 2 pooling; then dense layers."""

    channels: _Widths = key((8, 16), "For each, a 5 × 5 convolution, 2 × 2 pooling and ReLU")
    hidden: _Widths = key((64,), "Widths of the ReLU layers after them")

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        arrange = arranging_images("cnn", shape)
        depth, height, width = arrange.shape
        layers: list[nn.Module] = [arrange]
        for channels in self.channels:
            convolution = nn.Conv2d(depth, channels, 5)
            convolution.weight.data = convolution.weight.data.to(memory_format=torch.channels_last)  # pools faster
            # Pooling first gives the same values, and leaves ReLU a quarter of them.
            layers += [convolution, nn.MaxPool2d(2), nn.ReLU()]
            depth, height, width = channels, (height - 4) // 2, (width - 4) // 2
        if min(height, width) < 1:
            raise InputError(f"model.channels: images of shape {shape} are too small for {len(self.channels)} layers.")
        return nn.Sequential(*layers, nn.Flatten(), *_dense_layers([depth * height * width, *self.hidden, classes]))


class ChannelsFirst(nn.Module):
    """Takes images with no channel axis, or with it first or last."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self._channels_last = has_channels_last(shape)
        self.shape = (shape[2], *shape[:2]) if self._channels_last else (1, *shape)[-3:]

    def forward(self, x: Tensor) -> Tensor:
        return x.permute(0, 3, 1, 2) if self._channels_last else x.reshape(-1, *self.shape)


def arranging_images(model: str, shape: tuple[int, ...]) -> ChannelsFirst:
    if len(shape) not in (2, 3):
        raise InputError(f"model={model} needs images, and the data's samples have shape {shape}.")
    return ChannelsFirst(shape)


def _dense_layers(widths: list[int]) -> list[nn.Module]:
    if sum(a * b for a, b in itertools.pairwise(widths)) > MAX_PARAMETERS:
        raise InputError(f"model.hidden: layers of {widths} are past the limit of {MAX_PARAMETERS:,} parameters.")
    linears = [nn.Linear(a, b) for a, b in itertools.pairwise(widths)]
    for linear in linears:  # stored input by output, which small batches multiply faster
        linear.weight.data = linear.weight.data.T.contiguous().T
    layers: list[nn.Module] = [layer for linear in linears for layer in (linear, nn.ReLU())]
    return layers[:-1]
