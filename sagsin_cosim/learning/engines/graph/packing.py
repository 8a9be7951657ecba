"""The order in which a client's weights lie while it trains, and the way there from the order in which they travel."""

import torch
from torch import Tensor

from sagsin_cosim.core.errors import InputError
from sagsin_cosim.learning.engines.graph.layers import Window, as_2d
from sagsin_cosim.learning.engines.graph.nodes import Graph
from sagsin_cosim.learning.engines.graph.rewriting import CONVOLUTIONS, geometry_of, sent_weights
from sagsin_cosim.learning.memory import empty_like
from sagsin_cosim.learning.models.layout import Layout

# Stands for all the taps that are trimmed off. It starts at 1 and has no gradient, so it shrinks as each of them would.
IDLE = ""


def kernels_of(graph: Graph) -> set[str]:
    """The module's tensors that convolutions read as they are."""
    nodes = (node for node in graph.nodes if node.name in (*CONVOLUTIONS, "conv_transpose2d"))
    return {graph.names[weight] for node in nodes if (weight := node.argument(1, "weight")) in graph.names}


def live_taps_of(graph: Graph) -> dict[str, Window]:
    """Of the trained kernels that have other taps too."""
    sent, windows = sent_weights(graph), {}
    for node in graph.nodes:
        if node.name in CONVOLUTIONS and (weight := node.argument(1, "weight")) in sent:
            geometry = geometry_of(node, graph)
            if geometry and geometry.groups == 1 and geometry.has_idle_taps():
                windows[sent[weight]] = geometry.live_taps()
    return windows


def laid_channels_last(kernel: Tensor) -> Tensor:
    return kernel.movedim(1, -1).clone(memory_format=torch.contiguous_format).movedim(-1, 1)


class Packing:
    """Kernels are channels-last, and those in `windows` keep only their live taps. A cohort has one client."""

    def __init__(self, travelling: Layout, kernels: set[str], windows: dict[str, Window]) -> None:
        self._travelling, self.windows = travelling, windows
        self._names = travelling.names
        tensors = {name: self._live(travelling.initial, name) for name in self._names}
        tensors = {name: laid_channels_last(t) if name in kernels else t.contiguous() for name, t in tensors.items()}
        parameters = travelling.parameters + [IDLE] * bool(windows)
        self.layout = Layout(tensors | {IDLE: torch.ones(1)}, parameters, travelling.statistics)

    def _live(self, vector: Tensor, name: str) -> Tensor:
        tensor = self._travelling.part(vector, name, 0)
        if name not in self.windows:
            return tensor
        live = as_2d(tensor)[:, :, *self.windows[name]]
        return live if tensor.ndim == 4 else live.squeeze(2)

    def pack(self, vector: Tensor, idle: float = 1) -> Tensor:
        weights = empty_like(vector, self.layout.size)
        for name in self._names:
            part = self.layout.part(weights, name, 0).copy_(self._live(vector, name))
            if name.endswith("running_var"):  # noise or compression can take it below zero
                part.clamp_(min=0)
        if self.windows:
            self.layout.part(weights, IDLE, 0).fill_(idle)
        return weights

    def pack_gradient(self, gradient: Tensor) -> Tensor:
        packed = self.pack(gradient, 0)
        if self.windows and gradient.isfinite().all() and packed.count_nonzero() != gradient.count_nonzero():
            raise InputError("model: the size of a convolution's input changes from batch to batch. Keep it fixed.")
        return packed

    def unpack(self, weights: Tensor) -> Tensor:
        """With zeros for the taps that were trimmed off."""
        vector = weights.new_zeros(self._travelling.size)
        for name in self._names:
            self._live(vector, name).copy_(self.layout.part(weights, name, 0))
        return vector

    def read_change(self, weights: Tensor, start: Tensor, change: Tensor) -> None:
        shrinkage = self.layout.part(weights, IDLE, 0).item() - 1 if self.windows else 0
        for name in self._names:
            if name in self.windows:
                whole = self._travelling.part(change, name, 0)
                torch.mul(self._travelling.part(start, name, 0), shrinkage, out=whole) if shrinkage else whole.zero_()
            torch.sub(self.layout.part(weights, name, 0), self._live(start, name), out=self._live(change, name))
