"""Backpropagation written out for stacks of linear layers and ReLUs, as batched matrix products.

A gradient stays factored, as each layer's inputs and output gradients, and is multiplied straight into the weights.
"""

import contextlib
import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn

from sagsin_cosim.learning.engines.backprop import DEVICE_VALUES, Backprop, Batch
from sagsin_cosim.learning.engines.gradients import (
    Gradient,
    Product,
    Sum,
    Term,
    TermGradient,
    Whole,
    clip_factors,
    squared_norms,
)
from sagsin_cosim.learning.engines.products import fast_products
from sagsin_cosim.learning.models.layout import Layout
from sagsin_cosim.learning.tasks.classification import Classification

_CACHED_VALUES = 2**21  # a cohort's weights and batch should stay in the CPU's last cache

Layers = list[tuple[Tensor, Tensor]]  # weights and biases, indexed first by client


def is_dense(module: nn.Module) -> bool:
    """Whether a simple module is nn.Sequential(Flatten, Linear, ReLU, Linear, ...), with all its weights trained."""
    if type(module) is not nn.Sequential or len(module) % 2 or len(list(module.parameters())) != len(module):
        return False
    kinds = [nn.Flatten, *([nn.Linear, nn.ReLU] * (len(module) // 2))][:-1]
    return (
        [type(layer) for layer in module] == kinds
        and (module[0].start_dim, module[0].end_dim) == (1, -1)
        and all(parameter.requires_grad for parameter in module.parameters())
    )


class DenseBackprop(Backprop):
    way = "batched products"

    def cohort_size(self, batch_samples: int) -> int:
        values = self.layout.size + batch_samples * self._sample.numel()
        return max(1, min(32, _CACHED_VALUES // values) if self._sample.is_cpu else DEVICE_VALUES // values)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        with super().running(), fast_products():
            yield

    def outputs(self, vector: Tensor, x: Tensor, batches: int = 0) -> Tensor:
        return _forward(_layers(self.layout, vector), x[None])[-1][0]

    def gradient(self, weights: Tensor, batch: Batch, clip: float = math.inf) -> Gradient:
        local = self._per_thread
        if getattr(local, "weights", None) is not weights:  # a job's steps share these views
            local.weights, local.layers = weights, _layers(self.layout, weights)
        layers = local.layers
        *inputs, logits = _forward(layers, batch.x)
        errors = self._output_gradients(logits, batch.y)
        if clip == math.inf:
            errors *= batch.shares.unsqueeze(2)
        deltas = _backward(layers, inputs, errors)
        if clip < math.inf:
            # A layer's gradient for one sample is delta ⊗ (input, 1), whose norm is the product of theirs.
            squares = squared_norms(deltas).mul_(squared_norms(inputs).add_(1)).sum(0)
            factors = clip_factors(squares, clip, *inputs, *deltas).mul_(batch.shares).unsqueeze(2)
            for delta in deltas:
                delta *= factors
        return self._factored([Product(*pair) for pair in zip(inputs, deltas, strict=True)], deltas)

    def _output_gradients(self, outputs: Tensor, y: Tensor) -> Tensor:
        """Of each sample's own loss."""
        if type(self.task) is Classification:
            return _errors(outputs.softmax(2), y)
        leaf = outputs.requires_grad_()
        return torch.autograd.grad(self.summed_loss(leaf.flatten(0, 1), y.flatten(0, 1), 0), leaf)[0].contiguous()

    def hessian_product(self, weights: Tensor, batch: Batch, vectors: Tensor) -> Gradient:
        """How the gradient moves as the weights move along `vectors` (Pearlmutter 1994). d_x is the movement of x."""
        if type(self.task) is not Classification:
            return super().hessian_product(weights, batch, vectors)
        layers, d_layers = _layers(self.layout, weights), _layers(self.layout, vectors)
        *inputs, logits = _forward(layers, batch.x)
        d_inputs = [torch.zeros_like(inputs[0])]
        for i, ((weight, _), (d_weight, d_bias)) in enumerate(zip(layers, d_layers, strict=True)):
            d_output = torch.bmm(inputs[i], d_weight.mT).add_(d_bias.unsqueeze(1))
            if i:
                d_output.baddbmm_(d_inputs[i], weight.mT)
            if i + 1 < len(layers):
                d_inputs.append(_through_relu(d_output, inputs[i + 1]))

        chances, shares = logits.softmax(2), batch.shares.unsqueeze(2)
        d_deltas = [chances * (d_output - (chances * d_output).sum(2, keepdim=True)) * shares]
        deltas = _backward(layers, inputs, _errors(chances, batch.y) * shares)
        for i in range(len(layers) - 1, 0, -1):
            d_input = torch.bmm(d_deltas[0], layers[i][0]).baddbmm_(deltas[i], d_layers[i][0])
            d_deltas.insert(0, _through_relu(d_input, inputs[i]))
        first, *rest = map(Product, inputs, d_deltas)
        return self._factored([first, *map(Sum, rest, map(Product, d_inputs[1:], deltas[1:]))], d_deltas)

    def _factored(self, products: Sequence[Term], deltas: list[Tensor]) -> Gradient:
        weights, biases = self.layout.parameters[::2], self.layout.parameters[1::2]
        sums = {name: Whole(delta.sum(1)) for name, delta in zip(biases, deltas, strict=True)}
        return TermGradient(self.layout, dict(zip(weights, products, strict=True)) | sums)


def _layers(layout: Layout, weights: Tensor) -> Layers:
    views = [layout.view(weights, name) for name in layout.parameters]
    return list(zip(views[::2], views[1::2], strict=True))


def _forward(layers: Layers, x: Tensor) -> list[Tensor]:
    """Each layer's input, then the logits."""
    values = [x.flatten(2)]
    for weight, bias in layers:
        output = torch.bmm(values[-1], weight.mT).add_(bias.unsqueeze(1))
        values.append(output.relu_() if len(values) < len(layers) else output)
    return values


def _errors(chances: Tensor, labels: Tensor) -> Tensor:
    """Turns softmax's output into the gradient of cross-entropy at the logits."""
    return chances.scatter_(2, labels.unsqueeze(2), -1.0, reduce="add")


def _backward(layers: Layers, inputs: list[Tensor], errors: Tensor) -> list[Tensor]:
    """The gradient at each layer's output."""
    deltas = [errors]
    for (weight, _), x in zip(layers[:0:-1], inputs[:0:-1], strict=True):
        deltas.insert(0, _through_relu(torch.bmm(deltas[0], weight), x))
    return deltas


def _through_relu(change: Tensor, output: Tensor) -> Tensor:
    return torch.ops.aten.threshold_backward.default(change, output, 0)
