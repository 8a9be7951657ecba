"""A 3 × 3 convolution with a quarter of the multiplications, by Winograd's minimal filtering (Lavin and Gray 2016).

An input tile and the kernel are each taken to a polynomial's values at a few points, where convolving is multiplying.
That leaves one matrix product over the channels for each pair of points.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from sagsin_cosim.learning.engines.gradients import Term, Whole
from sagsin_cosim.learning.engines.graph.layers import Geometry, Sliding, maps_of, rows_of, summed

# By the side of an output tile. Infinity is one more. These round less than the usual ±2 (Barabasz et al. 2020).
_POINTS = {2: (0, 1, -1), 4: (0, 1, -1, 0.5, -2)}
_LEAST_CHANNELS = 32
_CHUNK_VALUES = 2**20  # of the samples that are transformed at once, which so stay in the cache
# What moving one transformed value costs, in FLOPs of a matrix product.
_MAP_VALUE_FLOPS, _WEIGHT_VALUE_FLOPS = 150, 220
_WORTHWHILE_SHARE = 0.8


def best_tile(geometry: Geometry, samples: int, channels: int, outputs: int) -> int | None:
    """The side of the output tile that costs least, if it clearly beats plain arithmetic."""
    is_plain = geometry.kernel == (3, 3) and geometry.stride == geometry.dilation == (1, 1) and geometry.groups == 1
    if not is_plain or min(channels, outputs) < _LEAST_CHANNELS or geometry.has_idle_taps():
        return None
    sides, pairs = geometry.output_sides(), channels * outputs

    def flops(tile: int) -> float:
        tiles = samples * math.prod(math.ceil(side / tile) for side in sides)
        moving = tiles * (channels + outputs) * _MAP_VALUE_FLOPS + pairs * _WEIGHT_VALUE_FLOPS
        return (tile + 2) ** 2 * (6 * tiles * pairs + moving)

    tile = min(_POINTS, key=flops)
    return tile if flops(tile) < _WORTHWHILE_SHARE * 6 * 9 * samples * math.prod(sides) * pairs else None


class Winograd:
    takes_rows = True

    def __init__(self, geometry: Geometry, samples: int, tile: int, channels: int) -> None:
        """`channels` are those of the input and the output together."""
        self._geometry, self._samples = geometry, samples
        self._sides = geometry.output_sides()
        self._points = (tile + 2) ** 2
        tiles = math.prod(math.ceil(side / tile) for side in self._sides)
        most = max(1, _CHUNK_VALUES // (self._points * tiles * channels))
        self._chunks = [len(chunk) for chunk in np.array_split(range(samples), math.ceil(samples / most))]
        self._transforms = [_transforms(geometry, tile, count) for count in self._chunks]
        self._of_taps = torch.from_numpy(np.kron(*[_matrices(tile)[1]] * 2).astype(np.float32))

    def _split(self, rows: Tensor) -> tuple[Tensor, ...]:
        places = rows.shape[0] // self._samples
        return (rows,) if len(self._chunks) == 1 else rows.split([count * places for count in self._chunks])

    def forward(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> tuple[Tensor, Any]:
        # A blank patch must give exactly 0 then, as a ReLU after it would pass a gradient to the bias for any residue.
        if bias is not None and not bias.all():
            maps = maps_of(x.contiguous(), self._samples, x.shape[1], *self._geometry.size)
            output, kept = Sliding(self._geometry).forward(maps, weight, bias)
            return rows_of(output).clone(), (None, kept)
        kernels = self._of_taps.mm(weight.permute(2, 3, 0, 1).reshape(9, -1)).view(-1, *weight.shape[:2])
        tiles, outputs = [], []
        for rows, (of_inputs, of_outputs) in zip(self._split(x), self._transforms, strict=True):
            tiles.append(of_inputs.forth(rows).view(self._points, -1, x.shape[1]))
            outputs.append(of_outputs.back(tiles[-1].bmm(kernels.mT)))
        output = outputs[0].detach() if len(outputs) == 1 else torch.cat(outputs)
        return output if bias is None else output.add_(bias), (kernels, tiles)

    def backward(self, change: Tensor, kept: Any, to_input: bool, to_bias: bool) -> tuple[Any, Any, Term]:
        (kernels, tiles), change = kept, change.contiguous()
        if kernels is None:
            maps = maps_of(change, self._samples, change.shape[1], *self._sides)
            to_maps, to_each, term = Sliding(self._geometry).backward(maps, tiles, to_input, to_bias)
            return rows_of(to_maps) if to_input else None, to_each, term
        inward, deltas = [], []
        for rows, (of_inputs, of_outputs) in zip(self._split(change), self._transforms, strict=True):
            deltas.append(of_outputs.forth(rows).view(self._points, -1, change.shape[1]))
            if to_input:
                inward.append(of_inputs.back(deltas[-1].bmm(kernels)))
        to_rows = torch.cat(inward) if len(inward) > 1 else next(iter(inward), None)
        return to_rows, change.sum(0) if to_bias else None, _AtPoints(tiles, deltas, self._of_taps)


class _AtPoints(NamedTuple):
    tiles: list[Tensor]  # by chunk
    deltas: list[Tensor]
    of_taps: Tensor

    def add_to(self, target: Tensor, scale: float, keep: float = 1) -> None:
        total = torch.bmm(self.deltas[0].mT, self.tiles[0])
        for deltas, tiles in zip(self.deltas[1:], self.tiles[1:], strict=True):
            total.baddbmm_(deltas.mT, tiles)
        taps = (self.of_taps.T @ total.flatten(1)).view(3, 3, *total.shape[1:])
        Whole(taps.permute(2, 3, 0, 1)).add_to(target, scale, keep)


class _Transform(NamedTuple):
    """From maps, a row a place, to values by point and tile: a sparse matrix for each axis. `back` transposes it."""

    down: tuple[Tensor, ...]
    across: tuple[Tensor, ...]
    down_back: tuple[Tensor, ...]
    across_back: tuple[Tensor, ...]
    width: int

    def forth(self, rows: Tensor) -> Tensor:
        channels = rows.shape[-1]
        return summed(summed(rows.reshape(-1, self.width * channels), *self.down).view(-1, channels), *self.across)

    def back(self, values: Tensor) -> Tensor:
        channels = values.shape[-1]
        lines = summed(values.view(-1, channels), *self.across_back).view(-1, self.width * channels)
        return summed(lines, *self.down_back).view(-1, channels)


@functools.lru_cache(128)
def _transforms(geometry: Geometry, tile: int, samples: int) -> tuple[_Transform, _Transform]:
    """Of the inputs, and of the outputs."""
    of_inputs, _, of_outputs = _matrices(tile)
    sides = geometry.output_sides()
    counts = [math.ceil(side / tile) for side in sides]
    inputs = map(functools.partial(_tiled, of_inputs, tile), counts, geometry.size, geometry.padding)
    outputs = map(functools.partial(_tiled, of_outputs, tile), counts, sides, (0, 0))
    return _transform(samples, *inputs), _transform(samples, *outputs)


def _matrices(tile: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For an input tile, a kernel and an output tile, along one axis. Each has a row a point."""

    def powers(count: int) -> np.ndarray:
        return np.vstack([np.vander(_POINTS[tile], count, increasing=True), np.eye(count)[-1]])

    of_inputs = np.linalg.inv(powers(tile + 2)).T
    scales = np.abs(of_inputs).max(1, keepdims=True)
    return (of_inputs / scales).round(12), powers(3) * scales, powers(tile)


def _tiled(matrix: np.ndarray, tile: int, count: int, size: int, padding: int) -> np.ndarray:
    """By point, tile and place. What a tile reads beyond the map is 0."""
    wide = np.zeros((len(matrix), count, max(count * tile + 2, size + padding)))
    for number in range(count):
        wide[:, number, number * tile : number * tile + matrix.shape[1]] = matrix
    return wide[:, :, padding : padding + size]


def _transform(samples: int, down: np.ndarray, across: np.ndarray) -> _Transform:
    from scipy import sparse  # slow to import

    def each(count: int, matrix: Any) -> Any:
        return sparse.kron(sparse.eye_array(count), sparse.csr_array(matrix), format="csr")

    def lists(matrix: Any) -> tuple[Tensor, ...]:
        rows = sparse.csr_array(matrix)
        arrays = rows.indices.astype(np.int32), rows.indptr[:-1].astype(np.int32), rows.data.astype(np.float32)
        return tuple(map(torch.from_numpy, arrays))

    first = sparse.vstack([each(samples, point) for point in down])
    second = each(len(down), sparse.vstack([each(samples * down.shape[1], point) for point in across]))
    return _Transform(lists(first), lists(second), lists(first.T), lists(second.T), across.shape[2])
