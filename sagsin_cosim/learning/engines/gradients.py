"""A cohort's gradient, as a term for each parameter. A term need never be stored as a tensor."""

import math
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from sagsin_cosim.learning.models.layout import Layout


class Term(Protocol):
    """The gradient of one parameter, indexed first by client."""

    def add_to(self, target: Tensor, scale: float, keep: float = 1) -> None:
        """target = keep · target + scale · term. With a `keep` of 0, `target` may hold anything."""


class Gradient(Protocol):
    def add_to(self, weights: Tensor, scale: float) -> None:
        """weights += scale · gradient."""

    def terms(self) -> Iterable[tuple[str, Term]]:
        """By name, each once. A parameter that the loss does not depend on has none."""


Receiver = Callable[[str, Term], None]


class Whole(NamedTuple):
    values: Tensor

    def add_to(self, target: Tensor, scale: float, keep: float = 1) -> None:
        if keep:
            (target if keep == 1 else target.mul_(keep)).add_(self.values, alpha=scale)
        else:
            torch.mul(self.values.expand_as(target), scale, out=target)


class Product(NamedTuple):
    """The sum over rows of delta ⊗ input, which is a linear layer's. Both are indexed by client, row and feature."""

    inputs: Tensor
    deltas: Tensor

    def add_to(self, target: Tensor, scale: float, keep: float = 1) -> None:
        if target.stride(-1) == 1:
            target.baddbmm_(self.deltas.mT, self.inputs, alpha=scale, beta=keep)
        else:
            target.mT.baddbmm_(self.inputs.mT, self.deltas, alpha=scale, beta=keep)


class Sum(NamedTuple):
    first: Term
    second: Term

    def add_to(self, target: Tensor, scale: float, keep: float = 1) -> None:
        self.first.add_to(target, scale, keep)
        self.second.add_to(target, scale)


class TermGradient(NamedTuple):
    layout: Layout
    by_name: dict[str, Term]

    def add_to(self, weights: Tensor, scale: float) -> None:
        for name, term in self.by_name.items():
            term.add_to(self.layout.view(weights, name), scale)

    def terms(self) -> Iterable[tuple[str, Term]]:
        return self.by_name.items()


class FlatGradient(NamedTuple):
    layout: Layout
    values: Tensor
    unused: Collection[str] = ()

    def add_to(self, weights: Tensor, scale: float) -> None:
        weights.add_(self.values, alpha=scale)

    def terms(self) -> Iterable[tuple[str, Term]]:
        names = (name for name in self.layout.parameters if name not in self.unused)
        return ((name, Whole(self.layout.view(self.values, name))) for name in names)


def squared_norms(tensors: list[Tensor]) -> Tensor:
    """Of each sample, stacked. Never too low: the addend covers squares that underflow, beside a huge factor."""
    return torch.stack([torch.linalg.vector_norm(tensor, dim=-1) for tensor in tensors]).square_().add_(1e-33)


def clip_factors(squares: Tensor, clip: float, *parts: Tensor) -> Tensor:
    """What to scale each sample's gradient by. One that is not finite gets 0, and is wiped from `parts`."""
    # A card cannot answer without a stall, so there the wiping is unconditional.
    if not squares.is_cpu or not math.isfinite(squares.sum()):
        broken = ~squares.isfinite()
        for part in parts:
            part.masked_fill_(broken.view(broken.shape + (1,) * (part.ndim - broken.ndim)), 0)
    return squares.rsqrt().mul_(clip).clamp_(max=1).nan_to_num_(0)
