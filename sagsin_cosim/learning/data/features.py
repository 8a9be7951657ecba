"""The samples of one split, in the narrowest type that holds them exactly, and how to scale them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from sagsin_cosim.core.errors import InputError

EXACT_IN_FLOAT32 = 2**24  # every whole number up to it
_INTEGER_TYPES = (np.uint8, np.int16, np.int32, np.int64)
_PIECE_VALUES = 2**17  # they stay in the cache over several passes


class Colours(NamedTuple):
    """Public constants, one for each channel, for pixels that run from 0 to 1."""

    mean: tuple[float, ...]
    std: tuple[float, ...]

    def for_channels(self, count: int) -> "Colours":
        """Images with another number of channels take the mean of the constants."""
        return self if count == len(self.mean) else Colours(*((sum(each) / len(each),) * count for each in self))


IMAGENET = Colours((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


def has_channels_last(shape: tuple[int, ...]) -> bool:
    """Of one image. Any other has them first, or has no such axis."""
    if len(shape) != 3 or shape[0] <= 4:
        return False
    first, middle, last = shape
    return last <= 4 or first == middle != last or last < min(first, middle)


def channels_of(shape: tuple[int, ...]) -> int:
    return shape[2 if has_channels_last(shape) else 0] if len(shape) == 3 else 1


@dataclass(frozen=True)
class Features:
    """A sample is (`values` − `shift`) / `scale`, worked out in float32."""

    values: np.ndarray
    # With as many axes as `values`: a row for each sample, or one for all.
    shift: np.ndarray | None = None
    scale: np.ndarray | None = None

    @staticmethod
    def of(name: str, given: Any) -> "Features":
        """Takes an array, a tensor or a list, a row a sample."""
        x = np.asarray(given)
        if x.dtype.kind not in "biuf" or x.ndim == 0 or x.size == 0:
            raise InputError(f"data: {name} must be numbers, a row a sample; it holds {x.dtype} of shape {x.shape}.")
        x = x[:, None] if x.ndim == 1 else x
        return Features(_floats(name, x) if x.dtype.kind == "f" else _integers(name, x))

    def __len__(self) -> int:
        return len(self.values)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape[1:]

    @property
    def is_wide(self) -> bool:
        """Whether it holds whole numbers that float32 would round."""
        x = self.values
        if self.shift is not None or x.itemsize < 4 or x.dtype == np.float32:
            return False
        return x.dtype == np.float64 or max(-int(x.min()), int(x.max())) >= EXACT_IN_FLOAT32

    @property
    def is_whole(self) -> bool:
        if self.shift is None and self.values.dtype.kind != "f":
            return True
        return all(np.array_equal(piece, np.trunc(piece)) for piece in self.pieces())

    def numbers(self) -> np.ndarray:
        """As float32, or in 64 bits if that would round whole numbers, which may be ids."""
        return self._numbers(slice(None), self.is_wide)

    def pieces(self) -> Iterator[np.ndarray]:
        """`numbers`, a few rows at a time."""
        wide = self.is_wide
        return (self._numbers(rows, wide) for rows in self._cuts())

    def rows(self, rows: np.ndarray | slice) -> "Features":
        shift, scale = (each if each is None or len(each) == 1 else each[rows] for each in (self.shift, self.scale))
        return Features(self.values[rows], shift, scale)

    def unscaled(self) -> "Features":
        return Features(self.values)

    def standardised(self) -> "Features":
        """Each sample at mean 0 and variance 1. It uses that sample's values alone, so it costs no privacy."""
        flat = self.values.reshape(len(self), -1)
        shift, scale = np.empty((2, len(self), 1), np.float32)
        for rows in self._cuts():
            piece = flat[rows].astype(np.float32)
            shift[rows] = piece.mean(axis=1, keepdims=True)
            piece -= shift[rows]
            scale[rows] = np.sqrt(np.vecdot(piece, piece)[:, None] / flat.shape[1] + 1e-12)
        ones = (1,) * len(self.shape)
        return Features(self.values, shift.reshape(-1, *ones), scale.reshape(-1, *ones))

    def normalised(self, colours: Colours) -> "Features":
        """Of images whose values are bytes, and that have a channel for each of the constants."""
        axis = 3 if has_channels_last(self.shape) else 1
        shape = [len(colours.mean) if each == axis else 1 for each in range(self.values.ndim)]
        shift, scale = (255 * np.array(colours)).astype(np.float32).reshape(2, *shape)
        return Features(self.values, shift, scale)

    def with_rows_of(self, other: "Features", rows: np.ndarray) -> "Features":
        """A copy in which these rows are those of `other`."""

        def merged(own: np.ndarray, others: np.ndarray) -> np.ndarray:
            result = own.astype(np.result_type(own, others))
            result[rows] = others[rows]
            return result

        if self.shift is None or self.scale is None or other.shift is None or other.scale is None:
            as_stored = self.shift is other.shift and self.values.dtype.kind == other.values.dtype.kind
            return Features(merged(self.values, other.values) if as_stored else merged(self.numbers(), other.numbers()))
        mixed = replace(self, values=merged(self.values, other.values))
        if len(self.shift) < len(self):  # a data set's splits share their constants
            return mixed
        return replace(mixed, shift=merged(self.shift, other.shift), scale=merged(self.scale, other.scale))

    def _cuts(self) -> Iterator[slice]:
        step = max(1, _PIECE_VALUES // self.values[0].size)
        return (slice(first, first + step) for first in range(0, len(self), step))

    def _numbers(self, rows: slice, wide: bool) -> np.ndarray:
        if self.shift is None and self.values.dtype.kind == "f":
            return self.values if rows == slice(None) else self.values[rows]
        part = self.rows(rows)
        x: np.ndarray = part.values.astype(np.int64 if wide else np.float32)
        if part.shift is not None and part.scale is not None:
            x -= part.shift
            x /= part.scale
        return x


def _integers(name: str, x: np.ndarray) -> np.ndarray:
    least, most = (0, 0) if x.dtype == np.uint8 else (int(x.min()), int(x.max()))
    for dtype in _INTEGER_TYPES:
        if np.iinfo(dtype).min <= least and most <= np.iinfo(dtype).max:
            return np.require(x, dtype, ["C", "W"])
    raise InputError(f"data: {name} holds a whole number that is too large for int64. Number ids from 0.")


def _floats(name: str, given: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        x = np.require(given, np.float32, ["C", "W"])
    largest = np.maximum(-x.min(), x.max())
    if not np.isfinite(largest):
        row = np.isfinite(x.reshape(len(x), -1)).all(axis=1).argmin()
        raise InputError(f"data: row {row} of {name} holds NaN, infinity or a number too large for float32.")
    if largest < EXACT_IN_FLOAT32 or given.dtype == np.float32:
        return x
    # A column of whole numbers may be ids beside measurements.
    rounded = ((given != x).any(axis=0) & (given == np.trunc(given)).all(axis=0)).any()
    return np.require(given, np.float64, ["C", "W"]) if rounded else x
