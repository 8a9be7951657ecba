"""Your own task: a bound on a link's delay that should hold nine times in ten, learnt by the pinball loss.

From this folder: sagsin task._target_=own_task.Quantile +task.level=0.9 data._target_=own_task.delays
"""

import numpy as np
import torch
from torch import Tensor

from sagsin_cosim.learning.dataset import Dataset


class Quantile:
    main_score = "coverage_error"
    higher_is_better = False
    outputs = 1  # of a built-in model, for each sample
    shares = ("coverage", "coverage_error")  # shown in percent

    def __init__(self, level: float = 0.9) -> None:
        self.level = level

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        short = targets - outputs[:, 0]
        return torch.maximum(self.level * short, (self.level - 1) * short)

    def scores(self, outputs: Tensor, targets: Tensor) -> dict[str, float]:
        coverage = (targets <= outputs[:, 0]).double().mean().item()
        return {"coverage": coverage, "coverage_error": abs(coverage - self.level)}


def delays(samples: int = 5000) -> Dataset:
    """Made-up delays, which grow with the distance and scatter more under load."""
    rng = np.random.default_rng(0)
    distance, load = features = rng.random((2, samples))
    delay = 1 + distance + load * rng.exponential(size=samples)
    test = samples // 5
    return Dataset(features.T[test:], delay[test:], features.T[:test], delay[:test])
