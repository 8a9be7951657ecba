"""Runs a graph."""

import contextlib
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sagsin_cosim.learning.engines.graph.nodes import PASS, SAMPLES, Graph, Node, Slot, UnsuitedError, filled
from sagsin_cosim.learning.models.tracing import parts_of
from sagsin_cosim.learning.process import seeded


@dataclass
class Pass:
    """What the rewritten calls of one pass there and back share."""

    seed: int = 0
    # Is given a weight's name and what its gradient is made of, once nothing else needs that weight.
    receive: Callable[[str, Any], None] = lambda name, parts: None

    @functools.cached_property
    def anchor(self) -> Tensor:
        """Autograd visits each layer that takes it, though it sees none of the weights that those send."""
        return torch.empty((), requires_grad=True)

    @functools.cached_property
    def bits(self) -> np.random.BitGenerator:
        return np.random.SFC64(self.seed)

    def gradients(self, loss: Tensor, leaves: dict[str, Tensor]) -> dict[str, Tensor]:
        """Of the leaves that have one. Layers send those of their weights on the way."""
        found = zip(leaves, torch.autograd.grad(loss, [*leaves.values(), self.anchor], allow_unused=True), strict=False)
        return {name: each.to_dense() if each.is_sparse else each for name, each in found if each is not None}


class Program:
    """It holds no state, so threads share it."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._values: list[Any] = [graph.constants.get(Slot(slot)) for slot in range(len(graph.shapes))]
        spent: list[list[Slot]] = [[] for _ in range(len(graph.nodes) + 1)]
        for slot, place in graph.last_reads().items():
            spent[place].append(slot)
        self._steps = list(zip(graph.nodes, spent, strict=False))

    def __call__(self, x: Tensor, tensors: Mapping[str, Tensor], run: Pass) -> Tensor:
        values, shapes = self._values.copy(), self.graph.shapes
        values[SAMPLES], values[PASS] = x, run
        for slot, name in self.graph.names.items():
            values[slot] = tensors[name]
        for node, spent in self._steps:
            args, kwargs = filled(node.args, values), node.kwargs
            if kwargs:
                kwargs = dict(zip(kwargs, filled(list(kwargs.values()), values), strict=True))
            if node.tracks_gradients and node.draw is None:
                result = node.function(*args, **kwargs)
            else:
                result = _call_with_care(node, args, kwargs, run.seed)
            if node.is_ours:
                values[node.outputs[0]] = result
            else:
                for slot, tensor in zip(node.outputs, parts_of(result, Tensor), strict=True):
                    if tensor.shape != shapes[slot]:  # later calls may have the recorded one among their numbers
                        raise UnsuitedError(f"The shape that {node.name} gives depends on the samples.")
                    values[slot] = tensor
            for slot in spent:
                values[slot] = None
        return values[self.graph.output]


def _call_with_care(node: Node, args: Any, kwargs: dict[str, Any], seed: int) -> Any:
    with (
        contextlib.nullcontext() if node.tracks_gradients else torch.no_grad(),
        contextlib.nullcontext() if node.draw is None else seeded(seed + node.draw, names=["torch"]),
    ):
        return node.function(*args, **kwargs)
