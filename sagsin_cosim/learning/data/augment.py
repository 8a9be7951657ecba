"""`train.augment`: random changes to the samples of each training batch."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from sagsin_cosim.learning.data.samples import Samples

# From a cohort's samples, their targets and which of them are no padding, all indexed by client and sample, and a
# stream for each client's job.
Augmentation = Callable[[Tensor, Tensor, np.ndarray, Sequence[np.random.Generator]], tuple[Tensor, Tensor]]


def choose_augmentation(given: Any, x: Samples, y: Tensor) -> Augmentation | None:
    """`given` is `train.augment`, and `x` and `y` are the server's test set."""
    return None
