"""A labelled data set in memory."""

from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from sagsin_cosim.core.errors import InputError

EXACT_IN_FLOAT32 = 2**24  # every whole number up to it


@dataclass
class Dataset:
    """Takes arrays, tensors or lists, a row a sample. Labels stay as they are, for the task to read.

    Features become float32, unless that would round whole numbers, which may be ids. Then they take 64 bits.
    """

    x_train: np.ndarray
    y_train: np.ndarray
    x_test: np.ndarray
    y_test: np.ndarray
    # The training samples as they look in the test set's domain. The last `shifted_fraction` of each client's samples
    # are taken from here instead.
    x_shifted: np.ndarray | None = None
    shifted_fraction: float = 0.0
    notes: dict[str, Any] = field(default_factory=dict)  # for summary.json
    # Set by a built-in source whose files have the published checksums. It counts only straight from that source.
    checksums_match: bool = field(default=False, init=False)
    # x_train and x_test as the file has them, if they were scaled because they look like pixels.
    unscaled: tuple[np.ndarray, np.ndarray] | None = field(default=None, init=False, repr=False)
    # They may be flattened images, and are scaled once it is known that the model does not take them for ids.
    may_be_pixels: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        self.x_train, self.x_test = _features("x_train", self.x_train), _features("x_test", self.x_test)
        self.y_train = _labels("y_train", self.y_train, len(self.x_train))
        self.y_test = _labels("y_test", self.y_test, len(self.x_test))
        if self.x_test.shape[1:] != self.shape:
            raise InputError(f"data: a sample of x_train has shape {self.shape}, of x_test {self.x_test.shape[1:]}.")
        if self.x_shifted is not None:
            self.x_shifted = _features("x_shifted", self.x_shifted)
            if self.x_shifted.shape != self.x_train.shape:
                raise InputError(f"data: x_shifted must have the shape of x_train, {self.x_train.shape}.")

    @property
    def shape(self) -> tuple[int, ...]:
        return self.x_train.shape[1:]

    @property
    def classes(self) -> int:
        return int(max(self.y_train.max(), self.y_test.max())) + 1

    def for_model(self, reads_ids: bool) -> "Dataset":
        """Settles what the file alone cannot: whether its whole numbers are pixels, to be scaled, or ids."""
        if self.unscaled is not None and reads_ids:
            x_train, x_test = self.unscaled
        elif self.may_be_pixels and not reads_ids:
            x_train, x_test = standardised(self.x_train), standardised(self.x_test)
        else:
            return self
        return replace(self, x_train=x_train, x_test=x_test, notes=self.notes | {"standardised": not reads_ids})

    def gather(self, shards: list[np.ndarray]) -> np.ndarray:
        """The features to train on, when clients hold these rows."""
        if self.x_shifted is None:
            return self.x_train
        x = self.x_train.astype(np.result_type(self.x_train, self.x_shifted))
        for shard in shards:
            tail = shard[len(shard) - tail_length(len(shard), self.shifted_fraction) :]
            x[tail] = self.x_shifted[tail]
        return x


class DataSource(Protocol):
    """A `data` choice that loads late. A function that returns a `Dataset` is a choice too."""

    def load(self) -> Dataset:
        """The whole set, before it is split among clients. It is called again by a resume, and must give the same."""


def tail_length(samples: int, fraction: float) -> int:
    """How many of a client's samples make up its last `fraction`. Neither side is empty unless it has to be."""
    if fraction in (0, 1) or samples < 2:
        return round(samples * fraction)
    return min(max(round(samples * fraction), 1), samples - 1)


def standardised(x: np.ndarray) -> np.ndarray:
    """Each sample at mean 0 and variance 1. It uses that sample's values alone, so it costs no privacy."""
    rows = x.reshape(len(x), -1)
    result = np.empty(rows.shape, np.float32)
    step = max(1, 2**17 // rows.shape[1])  # pieces that stay in the cache over the four passes
    for first in range(0, len(rows), step):
        piece = result[first : first + step]
        piece[:] = rows[first : first + step]
        piece -= piece.mean(axis=1, keepdims=True)
        piece /= np.sqrt(np.vecdot(piece, piece)[:, None] / rows.shape[1] + 1e-12)
    return result.reshape(x.shape)


def _features(name: str, values: Any) -> np.ndarray:
    x = np.asarray(values)
    if x.dtype.kind not in "biuf" or x.ndim == 0 or x.size == 0:
        raise InputError(f"data: {name} must be numbers, a row a sample; it holds {x.dtype} of shape {x.shape}.")
    given = x[:, None] if x.ndim == 1 else x
    with np.errstate(over="ignore"):
        x = np.require(given, np.float32, ["C", "W"])
    largest = np.maximum(-x.min(), x.max())
    if not np.isfinite(largest):
        row = np.isfinite(x.reshape(len(x), -1)).all(axis=1).argmin()
        raise InputError(f"data: row {row} of {name} holds NaN, infinity or a number too large for float32.")
    if largest < EXACT_IN_FLOAT32 or given.dtype == np.float32:
        return x
    if given.dtype.kind == "f":  # a column of whole numbers may be ids beside measurements
        rounded = ((given != x).any(axis=0) & (given == np.trunc(given)).all(axis=0)).any()
        return np.require(given, np.float64, ["C", "W"]) if rounded else x
    if given.max() > np.iinfo(np.int64).max:
        raise InputError(f"data: {name} holds a whole number that is too large for int64. Number ids from 0.")
    return np.require(given, np.int64, ["C", "W"])


def _labels(name: str, values: Any, samples: int) -> np.ndarray:
    y = np.asarray(values)
    if y.shape[:1] != (samples,):
        raise InputError(f"data: {name} must have one label for each of {samples} samples; its shape is {y.shape}.")
    # Classes have one type however they came, and so one digest.
    are_whole = y.ndim == 1 and y.dtype.kind in "biuf" and np.all((abs(y * 1.0) < 2**53) & (np.floor(y) == y))
    return y.astype(np.int64) if are_whole else y
