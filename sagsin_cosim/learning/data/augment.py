"""`train.augment`: random changes to the samples of each training batch."""

from collections.abc import Callable
from typing import Any

import numpy as np
from torch import Tensor

# From one client's batch, as the module takes it, and a stream that belongs to the client's job.
Augmentation = Callable[[Tensor, np.random.Generator], Tensor]


def choose_augmentation(given: Any, sample: Tensor) -> Augmentation | None:
    """`given` is `train.augment`, and `sample` one of the server's test samples."""
    return None
