"""Layers that hand on their weight's gradient as its factors, so that it can be multiplied straight into the weight.

Maps of features are channels-last throughout, as that is what the fast kernels take.
"""

import functools
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn

from sagsin_cosim.learning.engines.gradients import Term, Whole
from sagsin_cosim.learning.engines.graph.program import Pass

Pair = tuple[int, int]
Window = tuple[slice, slice]  # of a kernel's rows and columns

_CHANNELS_LAST = torch.channels_last
_BACKWARD = torch.ops.aten.convolution_backward.default


class Layer(Protocol):
    @property
    def takes_rows(self) -> bool:
        """Whether its maps come and go as a matrix, with a row a place."""

    def forward(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> tuple[Tensor, Any]:
        """The output, which is no view, and what to keep for the way back."""

    def backward(self, change: Tensor, kept: Any, to_input: bool, to_bias: bool) -> tuple[Any, Any, Term]:
        """From the gradient at the output: those of the input and the bias, if wanted, and the weight's."""


class _Applied(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, bias: Any, _: Any, weight: Tensor, layer: Layer, name: Any, run: Pass) -> Tensor:
        output, kept = layer.forward(x, weight, bias)
        ctx.parts = [layer, kept, name, run]
        return output

    @staticmethod
    def backward(ctx: Any, change: Tensor) -> tuple[Any, ...]:
        layer, kept, name, run = ctx.parts
        ctx.parts.clear()
        to_input, to_bias, term = layer.backward(change, kept, *ctx.needs_input_grad[:2])
        if name is not None:
            run.receive(name, term)
        return to_input, to_bias, None, None, None, None, None


def apply(x: Tensor, weight: Tensor, bias: Tensor | None, layer: Layer, name: str | None, run: Pass) -> Tensor:
    """`name` is the weight's, if it is trained."""
    return _Applied.apply(x, bias, None if name is None else run.anchor, weight, layer, name, run)


class Outer(NamedTuple):
    """The sum over rows of delta ⊗ input, for a weight that lies in memory as a matrix with a row an output."""

    inputs: Tensor
    deltas: Tensor

    def add_to(self, target: Tensor, scale: float, keep: float = 1) -> None:
        (rows, width), outputs = self.inputs.shape, self.deltas.shape[1]
        matrix = target.as_strided((outputs, width), (width, 1))
        if rows >= 8 * outputs > 8 * width:  # oneDNN copies the transposed factor, so that should be the narrower
            return Whole((self.inputs.T @ self.deltas).T).add_to(matrix, scale, keep)
        matrix.addmm_(self.deltas.T, self.inputs, alpha=scale, beta=keep)
        return None


class Linear:
    takes_rows = False

    def forward(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> tuple[Tensor, Any]:
        x = x.detach().contiguous()
        output = nn.functional.linear(x, weight)
        return output if bias is None else output.add_(bias), (x, weight)

    def backward(self, change: Tensor, kept: Any, to_input: bool, to_bias: bool) -> tuple[Any, Any, Term]:
        (x, weight), change = kept, change.contiguous()
        rows, deltas = (each if each.ndim == 2 else each.view(-1, each.shape[-1]) for each in (x, change))
        return change @ weight if to_input else None, deltas.sum(0) if to_bias else None, Outer(rows, deltas)


class Lookup(NamedTuple):
    """An embedding. A step touches only the rows that it read."""

    padding: int | None
    takes_rows: bool = False

    def forward(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> tuple[Tensor, Any]:
        output = weight.new_empty(*x.shape, weight.shape[1])
        torch.index_select(weight, 0, ids := x.flatten(), out=output.view(len(ids), -1))
        return output, ids

    def backward(self, change: Tensor, kept: Tensor, to_input: bool, to_bias: bool) -> tuple[Any, Any, Term]:
        deltas = change.reshape(len(kept), -1)
        if self.padding is not None:
            deltas = deltas.masked_fill((kept == self.padding)[:, None], 0)
        return None, None, _TableRows(kept, deltas)


class _TableRows(NamedTuple):
    ids: Tensor
    deltas: Tensor

    def add_to(self, target: Tensor, scale: float, keep: float = 1) -> None:
        _scaled(target, keep)[0].index_add_(0, self.ids, self.deltas * scale)


def _scaled(target: Tensor, keep: float) -> Tensor:
    return target if keep == 1 else target.mul_(keep) if keep else target.zero_()


class Geometry(NamedTuple):
    """Of a convolution on maps of one size."""

    size: Pair
    kernel: Pair
    stride: Pair
    padding: Pair
    dilation: Pair
    groups: int

    def sources(self, axis: int) -> Tensor:
        """By output place and tap, the input place along one axis, or −1 in the padding."""
        size, kernel, stride, padding, dilation = (pair[axis] for pair in self[:5])
        firsts = torch.arange(-padding, size + padding - dilation * (kernel - 1), stride)
        places = firsts[:, None] + dilation * torch.arange(kernel)
        return places.where((places >= 0) & (places < size), -1)

    def output_sides(self) -> list[int]:
        return [len(self.sources(axis)) for axis in (0, 1)]

    def live_taps(self) -> Window:
        """The taps outside it see only padding, so they add nothing and have no gradient."""
        live = [(self.sources(axis) >= 0).any(0).nonzero().flatten().tolist() or [0] for axis in (0, 1)]
        return slice(live[0][0], live[0][-1] + 1), slice(live[1][0], live[1][-1] + 1)

    def has_idle_taps(self) -> bool:
        return self.live_taps() != (slice(0, self.kernel[0]), slice(0, self.kernel[1]))


def as_2d(weight: Tensor, leading: int = 0) -> Tensor:
    """A convolution along one axis is one on a map of height 1."""
    return weight if weight.ndim == 4 + leading else weight.unsqueeze(2 + leading)


class Sliding(NamedTuple):
    """A convolution by oneDNN's own kernels, which are the fastest on large maps."""

    geometry: Geometry
    takes_rows: bool = False

    def forward(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> tuple[Tensor, Any]:
        x, weight = channels_last(x.detach()), channels_last(as_2d(weight))
        return torch.conv2d(x, weight, bias, *self.geometry[2:]), (x, weight)

    def backward(self, change: Tensor, kept: Any, to_input: bool, to_bias: bool) -> tuple[Any, Any, Term]:
        (x, weight), change = kept, channels_last(change)
        term = Slid(self.geometry, x, weight, change)
        return term.gradient(0) if to_input else None, rows_of(change).sum(0) if to_bias else None, term


class Slid(NamedTuple):
    geometry: Geometry
    x: Tensor
    weight: Tensor
    change: Tensor

    def gradient(self, which: int) -> Tensor:
        """0 for the input's, and 1 for the weight's."""
        *spacing, groups = self.geometry[2:]
        wanted = (which == 0, which == 1, False)
        return _BACKWARD(self.change, self.x, self.weight, None, *spacing, False, (0, 0), groups, wanted)[which]

    def add_to(self, target: Tensor, scale: float, keep: float = 1) -> None:
        Whole(self.gradient(1)).add_to(as_2d(target, 1), scale, keep)


class Gathering:
    """A convolution as one matrix product, with a row for each output place. It has one group.

    oneDNN would copy the weights into its own order for each call, which on small maps outlasts the arithmetic.
    """

    takes_rows = True

    def __init__(self, geometry: Geometry, samples: int, is_trimmed: bool) -> None:
        """`is_trimmed`: the weight that it will be given has only the live taps."""
        self._window = geometry.live_taps() if geometry.has_idle_taps() and not is_trimmed else None
        self._tables = _tables(geometry, samples)

    def forward(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> tuple[Tensor, Any]:
        matrix = _matrix_of(weight if self._window is None else as_2d(weight)[:, :, *self._window])
        patches = summed(x, *self._tables[:2]) if self._tables else x.detach()
        if patches.shape[1] != matrix.shape[1]:
            patches = patches.reshape(-1, matrix.shape[1])
        output = nn.functional.linear(patches, matrix)
        return output if bias is None else output.add_(bias), (patches, matrix, x.shape[1])

    def backward(self, change: Tensor, kept: Any, to_input: bool, to_bias: bool) -> tuple[Any, Any, Term]:
        (patches, matrix, channels), change, inward = kept, change.contiguous(), None
        if to_input:
            inward = change.mm(matrix)
            inward = inward if channels == matrix.shape[1] else inward.view(-1, channels)
            inward = summed(inward, *self._tables[2:]) if self._tables else inward
        term = Outer(patches, change)
        return inward, change.sum(0) if to_bias else None, term if self._window is None else Taps(term, self._window)


class Taps(NamedTuple):
    """The term of a whole kernel, from that of its live taps."""

    live: Term
    window: Window

    def add_to(self, target: Tensor, scale: float, keep: float = 1) -> None:
        live = as_2d(_scaled(target, keep)[0])[:, :, *self.window]
        self.live.add_to(term := torch.empty(live.shape, memory_format=_CHANNELS_LAST), scale, 0)
        live += term


class InOrder(NamedTuple):
    """A term whose values come in the order that its weight has in memory."""

    values: Tensor

    def add_to(self, target: Tensor, scale: float, keep: float = 1) -> None:
        Whole(self.values).add_to(target.as_strided(self.values.shape, (1,)), scale, keep)


@functools.lru_cache(256)
def _tables(geometry: Geometry, samples: int) -> tuple[Tensor, ...]:
    """For `summed`: the input place of each tap at each output place, and the reverse. Empty if no row moves."""
    (height, width), window = geometry.size, geometry.live_taps()
    rows, columns = geometry.sources(0)[:, None, window[0], None], geometry.sources(1)[None, :, None, window[1]]
    inside = ((rows >= 0) & (columns >= 0)).flatten().repeat(samples)
    sources = ((rows * width + columns).flatten() + height * width * torch.arange(samples)[:, None]).flatten()[inside]
    if inside.all() and torch.equal(sources, torch.arange(samples * height * width)):
        return ()
    readers = inside.nonzero().flatten()[sources.argsort(stable=True)]
    counts = sources.bincount(minlength=samples * height * width)
    return sources, inside.cumsum(0) - inside.long(), readers, counts.cumsum(0) - counts


def summed(rows: Tensor, members: Tensor, starts: Tensor, factors: Tensor | None = None) -> Tensor:
    """Sums of listed rows, which is a sparse matrix's product. An empty list gives zeros, as padding needs."""
    return torch.embedding_bag(rows.contiguous(), members, starts, per_sample_weights=factors)[0]


def rows_of(maps: Tensor) -> Tensor:
    """A row for each place. Autograd would go back through it slowly."""
    samples, channels, height, width = maps.shape
    return maps.contiguous(memory_format=_CHANNELS_LAST).as_strided((samples * height * width, channels), (channels, 1))


def maps_of(rows: Tensor, samples: int, channels: int, height: int, width: int) -> Tensor:
    strides = (height * width * channels, 1, width * channels, channels)
    return rows.as_strided((samples, channels, height, width), strides)


def _matrix_of(kernel: Tensor) -> Tensor:
    """A row for each output channel, tap by tap."""
    kernel = as_2d(kernel).contiguous(memory_format=_CHANNELS_LAST)
    width = kernel.numel() // kernel.shape[0]
    return kernel.as_strided((kernel.shape[0], width), (width, 1))


def channels_last(maps: Tensor) -> Tensor:
    """With one channel both orders are the same, and torch goes by the strides, which `contiguous` would keep."""
    maps = maps.contiguous(memory_format=_CHANNELS_LAST)
    if maps.stride(1) == 1:
        return maps
    return maps.movedim(1, -1).view(-1).view(maps.shape[0], *maps.shape[2:], -1).movedim(-1, 1)
