"""A forward pass as data: calls to torch, which read and fill numbered slots."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from sagsin_cosim.learning.models.tracing import parts_of


class UnsuitedError(Exception):
    """The module does something that a graph cannot stand for."""


class Slot(int):
    """The place of a tensor."""


SAMPLES, PASS = Slot(0), Slot(1)  # the batch, and the `Pass` that rewritten calls are given


@dataclass(eq=False)
class Node:
    name: str  # its function's, without outer underscores
    function: Callable[..., Any]
    args: tuple[Any, ...]  # with a slot for each tensor, as in `kwargs`
    kwargs: dict[str, Any]
    outputs: list[Slot]
    tracks_gradients: bool = True  # False if the module turned them off for it
    draw: int | None = None  # a number of its own, if it draws from torch's generator
    is_ours: bool = False  # it gives one tensor, whose shape follows from those of its inputs

    @property
    def reads(self) -> list[Slot]:
        return list(parts_of([self.args, self.kwargs], Slot))

    def argument(self, position: int, name: str, default: Any = None) -> Any:
        return self.args[position] if position < len(self.args) else self.kwargs.get(name, default)

    def become(self, function: Callable[..., Any], *args: Any) -> None:
        self.function, self.args, self.kwargs, self.draw, self.is_ours = function, args, {}, None, True

    def replace_slots(self, others: Mapping[Slot, Slot]) -> None:
        self.args = filled(self.args, others)
        self.kwargs = dict(zip(self.kwargs, filled(list(self.kwargs.values()), others), strict=True))


@dataclass
class Graph:
    nodes: list[Node] = field(default_factory=list)
    output: Slot = SAMPLES
    shapes: dict[Slot, torch.Size] = field(default_factory=dict)
    dtypes: dict[Slot, torch.dtype] = field(default_factory=dict)
    differentiable: set[Slot] = field(default_factory=set)
    names: dict[Slot, str] = field(default_factory=dict)  # of the module's own tensors
    constants: dict[Slot, Tensor] = field(default_factory=dict)  # other tensors that no call made
    reached: set[str] = field(default_factory=set)  # the parameters that the output has a gradient for

    def new_slot_like(self, slot: Slot) -> Slot:
        other = Slot(len(self.shapes))
        self.shapes[other], self.dtypes[other] = self.shapes[slot], self.dtypes[slot]
        self.differentiable.update([other] * (slot in self.differentiable))
        return other

    def uses(self) -> Counter[Slot]:
        return Counter([self.output, *(slot for node in self.nodes for slot in node.reads)])

    def last_reads(self) -> dict[Slot, int]:
        """By slot, the place of the last node that reads it."""
        last = {slot: place for place, node in enumerate(self.nodes) for slot in node.reads}
        return last | {self.output: len(self.nodes)}


def filled(given: Any, values: Any) -> Any:
    """A list or tuple with the value of each slot in its place."""
    parts = [
        values[part] if (kind := type(part)) is Slot else filled(part, values) if kind in (list, tuple) else part
        for part in given
    ]
    return parts if type(given) is list else tuple(parts)
