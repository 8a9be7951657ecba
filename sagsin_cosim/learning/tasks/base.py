"""What a `task` choice has to do."""

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from torch import Tensor


@dataclass(frozen=True)
class Targets:
    """A data set's labels, as its task reads them."""

    train: np.ndarray
    test: np.ndarray
    outputs: int  # what a built-in model must give for each sample: a logit a class, or a number a target
    classes: np.ndarray  # one for each training sample, for a partition to split by
    notes: dict[str, Any] = field(default_factory=dict)  # for summary.json


class Task(Protocol):
    """The `task` group."""

    def read(self, y_train: np.ndarray, y_test: np.ndarray) -> Targets:
        """Checks the labels, which come as the data has them."""

    def check_output(self, output: object, samples: int, targets: Targets, when: str = "") -> None:
        """Refuses a model's output for this many samples if it does not fit. It has to be a tensor, a row a sample."""

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """One for each sample. Training takes their mean."""
