"""Chooses the fastest way to a module's gradients that gives what the plain way does."""

import math
import warnings
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from sagsin_cosim.learning.data.samples import Samples
from sagsin_cosim.learning.engines.backprop import Backprop, Batch
from sagsin_cosim.learning.engines.dense import DenseBackprop, is_dense
from sagsin_cosim.learning.engines.mapped import MappedBackprop
from sagsin_cosim.learning.models.layout import Layout
from sagsin_cosim.learning.models.probe import Traits, perturbed
from sagsin_cosim.learning.models.replica import close, copy_of
from sagsin_cosim.learning.tasks.base import Task

_SAMPLES = 4
_CLIP = 1e-3  # so low that every sample's norm counts


def choose_backprop(
    module: nn.Module, task: Task, layout: Layout, traits: Traits, x: Samples, y: Tensor, clips: bool
) -> Backprop:
    """`x` and `y` are the server's test set. `clips` says whether a sample's gradient may be clipped."""
    sample = x[:1][0]
    if traits.simple and task.separable:
        return (DenseBackprop if is_dense(module) and task.separable else MappedBackprop)(
            module, task, layout, traits, sample, copy_of(module)
        )
    plain = Backprop(module, task, layout, traits, sample, None)
    if not traits.copyable:
        return plain

    generator = torch.Generator().manual_seed(0)
    first, second = (layout.initial.to(x.device, copy=True) for _ in range(2))
    for vector in first, second:
        vector[: layout.parameter_size] = perturbed(vector[: layout.parameter_size], generator)

    def batch(clients: int, samples: int) -> Batch:
        rows = (torch.arange(clients * samples, device=x.device) % len(x)).view(clients, samples)
        return Batch(x[rows], y[rows], first.new_ones(rows.shape), np.ones(rows.shape, bool), np.zeros(clients, int))

    one = batch(1, _SAMPLES)
    outputs = plain.outputs(first, one.x[0])
    try:
        pattern = copy_of(module)
    except Exception:  # it holds what cannot be copied, such as an open file or a list of its last outputs
        return plain
    # The original is in the other mode each time that a copy runs, which shows a copy that still looks at it.
    copies = Backprop(module, task, layout, traits, sample, pattern)
    if not (
        _agree(lambda: _gradient(copies, first, one), lambda: _gradient(plain, first, one))
        and _agree(lambda: copies.outputs(first, one.x[0]), lambda: outputs)
    ):
        return plain
    if not (traits.mappable and task.separable) or traits.mixing_layer is not None or not layout.is_float32:
        return copies

    mapped = MappedBackprop(module, task, layout, traits, sample, pattern)
    # A cohort has one seed, and samples that are mapped draw in another order than they do in turn.
    pair, cohort, few = layout.stack([first, second]), batch(2, _SAMPLES), batch(1, 1) if traits.generators else one
    mapped.maps_clients = (
        not traits.generators
        and mapped.cohort_size(1) > 1
        and _agree(lambda: mapped.mapped_gradient(pair, cohort), lambda: _gradient(plain, pair, cohort))
    )

    def clipped() -> Tensor:
        mapped.add_mapped_clipped(total := torch.zeros_like(first), first.clone(), few, 0, _CLIP)
        return total

    mapped.maps_samples = clips and _agree(clipped, lambda: _gradient(plain, first, few, _CLIP))
    return mapped


def _gradient(engine: Backprop, weights: Tensor, batch: Batch, clip: float = math.inf) -> Tensor:
    engine.gradient(weights.clone(), batch, clip).add_to(total := torch.zeros_like(weights), 1)
    return total


def _agree(fast: Callable[[], Tensor], plain: Callable[[], Tensor]) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):  # of a way that may not be taken
            return close(fast(), plain())
    except Exception:  # if the fault is the module's own, the plain way reports it when training meets it
        return False
