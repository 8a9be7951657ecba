"""What several tasks need to know of labels and outputs."""

import numpy as np
from torch import Tensor

from sagsin_cosim.core.errors import InputError

MAX_CLASSES = 100_000
RANGES = 10  # that a partition sorts numbers into
_PIECE_VALUES = 2**22


def pieces(y: np.ndarray) -> list[np.ndarray]:
    """A few rows each, so that a check of many masks makes no copy of them all."""
    rows = max(1, _PIECE_VALUES // max(1, y[0].size))
    return [y[first : first + rows] for first in range(0, len(y), rows)]


def are_whole(y: np.ndarray) -> bool:
    if y.dtype.kind != "f":
        return y.dtype.kind in "biu"
    return all(np.isfinite(piece).all() and np.array_equal(piece, np.floor(piece)) for piece in pieces(y))


def are_flags(y: np.ndarray) -> bool:
    """Only 0 and 1, or only −1 and 1."""
    return are_whole(y) and y.min() >= -1 and y.max() <= 1 and (y.min() >= 0 or bool(y.all()))


def unfit_labels(task: str, y: np.ndarray, problem: str) -> InputError:
    """Names the task that the labels look like, if that is another."""
    sides = sum(side > 1 for side in y.shape[1:])
    if y.dtype.kind not in "biuf":
        like = "classification" if not sides else task
    elif not are_whole(y):
        like = "regression"
    elif sides == 1:
        like = "multilabel" if are_flags(y) else "regression"
    else:
        like = "segmentation" if sides else "classification" if y.max() < MAX_CLASSES else "regression"
    return InputError(f"data: {problem}" + f" They look like labels for task={like}." * (like != task))


def refuse_unlike(y_train: np.ndarray, y_test: np.ndarray) -> None:
    if y_train.shape[1:] != y_test.shape[1:] or not y_train.size:
        raise InputError(f"data: a label of y_train has shape {y_train.shape[1:]}, and of y_test {y_test.shape[1:]}.")


def unfit_output(output: object, samples: int, wanted: str, when: str, hint: str = "") -> InputError:
    found = f"shape {tuple(output.shape)}" if isinstance(output, Tensor) else f"a {type(output).__name__}"
    return InputError(f"model: for {samples} samples it must give {wanted}{when}, not {found}. {hint}".rstrip())


def has_rows_of(output: object, samples: int, shape: tuple[int, ...]) -> bool:
    """Flat rows count, and so do axes of length 1 more or fewer: neither can pair a value with another's target."""
    if not isinstance(output, Tensor) or output.shape[:1] != (samples,):
        return False
    sides = [side for side in output.shape[1:] if side != 1]
    return sides in ([side for side in shape if side != 1], [int(np.prod(shape))])


def ranges_of(values: np.ndarray) -> np.ndarray:
    """Which tenth of the values each is in, from the lowest. Equal values are in the same one."""
    return np.searchsorted(np.sort(values), values) * RANGES // len(values)


def rarest_of(has: np.ndarray) -> np.ndarray:
    """For each row of flags, the one that fewest rows have. A row with none gets the number after the last."""
    by_rarity = np.argsort(has.sum(axis=0), kind="stable")
    return np.where(has.any(axis=1), by_rarity[has[:, by_rarity].argmax(axis=1)], has.shape[1])
