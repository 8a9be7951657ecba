"""`task=classification`: one class for each sample."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor, nn

from sagsin_cosim.core.errors import InputError
from sagsin_cosim.learning.tasks.base import Targets

MAX_CLASSES = 100_000


@dataclass(frozen=True)
class Classification:
    def read(self, y_train: np.ndarray, y_test: np.ndarray) -> Targets:
        labels, notes = _numbered([_one_a_row("y_train", y_train), _one_a_row("y_test", y_test)])
        train, test = (_classes(name, y) for name, y in zip(("y_train", "y_test"), labels, strict=True))
        return Targets(train, test, int(max(train.max(), test.max())) + 1, train, notes)

    def check_output(self, output: object, samples: int, targets: Targets, when: str = "") -> None:
        classes = targets.outputs
        if not isinstance(output, Tensor) or output.ndim != 2 or len(output) != samples or output.shape[1] < classes:
            found = f"shape {tuple(output.shape)}" if isinstance(output, Tensor) else f"a {type(output).__name__}"
            raise InputError(
                f"model: for {samples} samples it must give logits of shape {samples, classes}{when}, not {found}."
            )

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return nn.functional.cross_entropy(outputs, targets, reduction="none")


def _one_a_row(name: str, y: np.ndarray) -> np.ndarray:
    if y.ndim == 2 and y.shape[1] == 1:
        return y.ravel()
    if y.ndim == 2 and y.dtype.kind in "biuf" and np.isin(y, (0, 1)).all() and (y.sum(axis=1) == 1).all():
        return y.argmax(axis=1)
    if y.ndim != 1:
        raise InputError(f"data: {name} of shape {y.shape} is not one class for each row.")
    return y


def _numbered(labels: list[np.ndarray]) -> tuple[list[np.ndarray], dict[str, list[str]]]:
    """Names, and negative labels such as ±1, become classes in sorted order."""
    joined = np.concatenate(labels)
    if joined.dtype.kind not in "SU" and not (joined.dtype.kind in "if" and np.any(joined < 0)):
        return labels, {}
    if joined.dtype.kind == "f" and np.any(np.floor(joined) != joined):
        raise InputError("data: the labels must be classes, and these are not whole numbers.")
    names, classes = np.unique(joined, return_inverse=True)
    return np.split(classes, [len(labels[0])]), {"classes": [str(name) for name in names]}


def _classes(name: str, y: np.ndarray) -> np.ndarray:
    if y.dtype.kind not in "biuf" or not np.all((y >= 0) & (y < MAX_CLASSES) & (np.floor(y) == y)):
        raise InputError(f"data: {name} must hold classes: whole numbers from 0 to {MAX_CLASSES - 1:,}.")
    return y.astype(np.int64)
