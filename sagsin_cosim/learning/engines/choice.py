"""Chooses the fastest way to a module's gradients that gives what the plain way does."""

import contextlib
import math
import warnings
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from sagsin_cosim.learning.data.samples import Samples
from sagsin_cosim.learning.engines.backprop import Backprop, Batch, Liberties
from sagsin_cosim.learning.engines.dense import DenseBackprop, is_dense
from sagsin_cosim.learning.engines.graph.engine import GraphBackprop
from sagsin_cosim.learning.engines.graph.nodes import UnsuitedError
from sagsin_cosim.learning.engines.mapped import MappedBackprop
from sagsin_cosim.learning.models.layout import Layout
from sagsin_cosim.learning.models.probe import BATCH_COUNTER, Traits, perturbed
from sagsin_cosim.learning.models.replica import close, copy_of
from sagsin_cosim.learning.tasks.base import Task

_SAMPLES = 4
_CLIP = 1e-3  # so low that every sample's norm counts
_LEAST_COHORT = 4  # where so many clients share a step, that saves more than a graph would


def choose_backprop(
    module: nn.Module,
    task: Task,
    layout: Layout,
    traits: Traits,
    x: Samples,
    y: Tensor,
    clips: bool,
    liberties: Liberties,
) -> Backprop:
    """`x` and `y` are the server's test set. `clips` says whether a sample's gradient may be clipped."""
    parts = module, task, layout, traits, x[:1][0]
    if traits.simple and is_dense(module) and task.separable:
        return DenseBackprop(*parts, copy_of(module))
    plain = Backprop(*parts, None)
    trial = _Trial(plain, x, y)
    if (pattern := copy_of(module) if traits.simple else _faithful_copy(parts, traits, trial)) is None:
        return plain

    mapped = MappedBackprop(*parts, pattern)
    is_mappable = traits.mappable and traits.mixing_layer is None and layout.is_float32
    is_small = is_mappable and not traits.generators and mapped.cohort_size(traits.batch_samples) >= _LEAST_COHORT
    maps_clients = is_small and (traits.simple or trial.maps_clients(mapped))
    if not maps_clients and _may_have_graph(traits, layout) and x.device.type == "cpu":
        with contextlib.suppress(UnsuitedError):
            graph = GraphBackprop(*parts, pattern)
            graph.prepare(x[: 8 * _SAMPLES], trial.first, liberties, clips)
            needs_map = is_mappable and clips and not graph.clips_alone()
            graph.maps_samples = needs_map and (traits.simple or trial.maps_samples(mapped, traits))
            return graph
    if not is_mappable:
        return Backprop(*parts, pattern)
    if not traits.simple:
        # A cohort has one seed, and samples that are mapped draw in another order than they do in turn.
        mapped.maps_clients = maps_clients or (not is_small and not traits.generators and trial.maps_clients(mapped))
        mapped.maps_samples = clips and trial.maps_samples(mapped, traits)
    return mapped


def _may_have_graph(traits: Traits, layout: Layout) -> bool:
    counts_its_own = any(not name.endswith(BATCH_COUNTER) for name in traits.counters)
    return layout.is_float32 and set(traits.generators) <= {"torch"} and not (counts_its_own or traits.scratch)


class _Trial:
    """Holds a faster way to the plain one, on a few test samples and models near the initial one."""

    def __init__(self, plain: Backprop, x: Samples, y: Tensor) -> None:
        self.plain, self._x, self._y = plain, x, y
        self._generator = torch.Generator().manual_seed(0)
        self.first = self._near()

    def _near(self) -> Tensor:
        layout = self.plain.layout
        vector = layout.initial.to(self._x.device, copy=True)
        for piece in vector[: layout.parameter_size].split(2**18):  # which stays in the cache
            piece.copy_(perturbed(piece, self._generator))
        return vector

    def batch(self, clients: int, samples: int) -> Batch:
        rows = (torch.arange(clients * samples, device=self._x.device) % len(self._x)).view(clients, samples)
        shares, real = self.first.new_ones(rows.shape), np.ones(rows.shape, bool)
        return Batch(self._x[rows], self._y[rows], shares, real, np.zeros(clients, int))

    def maps_clients(self, mapped: MappedBackprop) -> bool:
        if mapped.cohort_size(1) == 1:
            return False
        pair, cohort = mapped.layout.stack([self.first, self._near()]), self.batch(2, _SAMPLES)
        return _agree(lambda: mapped.mapped_gradient(pair, cohort), lambda: _gradient(self.plain, pair, cohort))

    def maps_samples(self, mapped: MappedBackprop, traits: Traits) -> bool:
        few = self.batch(1, 1 if traits.generators else _SAMPLES)

        def clipped() -> Tensor:
            mapped.add_mapped_clipped(total := torch.zeros_like(self.first), self.first.clone(), few, 0, _CLIP)
            return total

        return _agree(clipped, lambda: _gradient(self.plain, self.first, few, _CLIP))


def _faithful_copy(
    parts: tuple[nn.Module, Task, Layout, Traits, Tensor], traits: Traits, trial: _Trial
) -> nn.Module | None:
    if not traits.copyable:
        return None
    plain, first, one = trial.plain, trial.first, trial.batch(1, _SAMPLES)
    outputs = plain.outputs(first, one.x[0])
    try:
        pattern = copy_of(parts[0])
    except Exception:  # it holds what cannot be copied, such as an open file or a list of its last outputs
        return None
    # The original is in the other mode each time that a copy runs, which shows a copy that still looks at it.
    copies = Backprop(*parts, pattern)
    trains_alike = _agree(lambda: _gradient(copies, first, one), lambda: _gradient(plain, first, one))
    return pattern if trains_alike and _agree(lambda: copies.outputs(first, one.x[0]), lambda: outputs) else None


def _gradient(engine: Backprop, weights: Tensor, batch: Batch, clip: float = math.inf) -> Tensor:
    engine.gradient(weights.clone(), batch, clip).add_to(total := torch.zeros_like(weights), 1)
    return total


def _agree(fast: Callable[[], Tensor], plain: Callable[[], Tensor]) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):  # of a way that may not be taken
            return close(fast(), plain())
    except Exception:  # if the fault is the module's own, the plain way reports it when training meets it
        return False
