"""Backpropagation written out for stacks of linear layers and ReLUs, as batched matrix products.

A gradient stays factored, as each layer's inputs and output gradients, and is multiplied straight into the weights.
"""

import math
import platform
from typing import NamedTuple

import torch
from torch import Tensor, nn

from sagsin_cosim.learning.backprop import Backprop, Batch, Gradient, clip_factors
from sagsin_cosim.learning.layout import Layout

# torch sends float32 products to MKL, which uses half the vector width on AMD's CPUs. oneDNN uses all of it, but takes
# longer to call and cannot add in place, so it gets only the larger products.
_HAS_ONEDNN = torch.backends.mkldnn.is_available() and platform.machine() == "x86_64"
_ONEDNN_MIN_PRODUCTS = 1_500_000
_ONEDNN_MIN_SAMPLES_TO_ADD = 32


def is_dense(module: nn.Module) -> bool:
    """Whether the module is nn.Sequential(Flatten, Linear, ReLU, Linear, ...), with nothing unusual about it."""
    if type(module) is not nn.Sequential or len(module) % 2 or len(list(module.parameters())) != len(module):
        return False
    kinds = [nn.Flatten, *([nn.Linear, nn.ReLU] * (len(module) // 2))][:-1]
    return (
        [type(layer) for layer in module] == kinds
        and (module[0].start_dim, module[0].end_dim) == (1, -1)
        and all(parameter.requires_grad for parameter in module.parameters())
        and not any(layer._forward_hooks or layer._forward_pre_hooks for layer in module.modules())
    )


class FactoredGradient(NamedTuple):
    layout: Layout
    inputs: list[Tensor]
    deltas: list[Tensor]

    def add_to(self, weights: Tensor, scale: float) -> None:
        for (weight, bias), x, delta in zip(_layers(self.layout, weights), self.inputs, self.deltas, strict=True):
            if x.shape[1] >= _ONEDNN_MIN_SAMPLES_TO_ADD and _suits_onednn(x, weight):
                for matrix, rows, columns in zip(weight, delta, x, strict=True):
                    matrix.add_(_onednn_linear(rows.T, columns.T), alpha=scale)
            else:
                weight.baddbmm_(delta.mT, x, alpha=scale)
            bias.add_(delta.sum(1), alpha=scale)


class DenseBackprop(Backprop):
    def takes_cohorts(self) -> bool:
        return True

    def logits(self, weights: Tensor, x: Tensor) -> Tensor:
        return _forward(_layers(self.layout, weights[None]), x[None])[-1][0]

    def gradient(self, weights: Tensor, batch: Batch, clip: float = math.inf) -> Gradient:
        layers = _layers(self.layout, weights)
        *inputs, logits = _forward(layers, batch.x)
        deltas = [logits.softmax(2).scatter_(2, batch.y[:, :, None], -1.0, reduce="add")]
        if clip == math.inf:
            deltas[0] *= batch.shares[:, :, None]
        for (weight, _), x in zip(layers[:0:-1], inputs[:0:-1], strict=True):
            deltas.insert(0, torch.ops.aten.threshold_backward.default(_affine(deltas[0], weight.mT), x, 0))
        if clip < math.inf:
            # A layer's gradient for one sample is delta ⊗ (input, 1), whose norm is the product of theirs.
            squares = _squared_norms(deltas).mul_(_squared_norms(inputs).add_(1)).sum(0)
            factors = clip_factors(squares, clip, *inputs, *deltas).mul_(batch.shares)[:, :, None]
            for delta in deltas:
                delta *= factors
        return FactoredGradient(self.layout, inputs, deltas)


def _layers(layout: Layout, weights: Tensor) -> list[tuple[Tensor, Tensor]]:
    views = [layout.view(weights, name) for name in layout.parameters]
    return list(zip(views[::2], views[1::2], strict=True))


def _forward(layers: list[tuple[Tensor, Tensor]], x: Tensor) -> list[Tensor]:
    """Each layer's input, then the logits."""
    values = [x.flatten(2)]
    for weight, bias in layers[:-1]:
        values.append(_affine(values[-1], weight, bias).relu_())
    return [*values, _affine(values[-1], *layers[-1])]


def _affine(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if _suits_onednn(x, weight):
        y = torch.stack([_onednn_linear(*client) for client in zip(x, weight, strict=True)])
    else:
        y = torch.bmm(x, weight.mT)
    return y if bias is None else y.add_(bias[:, None])


def _squared_norms(tensors: list[Tensor]) -> Tensor:
    return torch.stack([torch.linalg.vector_norm(tensor, dim=2) for tensor in tensors]).square_()


def _suits_onednn(x: Tensor, weight: Tensor) -> bool:
    return _HAS_ONEDNN and x.is_cpu and x.shape[1] * weight.shape[1] * weight.shape[2] >= _ONEDNN_MIN_PRODUCTS


def _onednn_linear(x: Tensor, weight: Tensor) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise.default(x, weight, None, "none", [], "")
