"""Your own model and data: a network with BatchNorm and dropout that tells three made-up sonar echoes apart.

From this folder: sagsin model._target_=own_model.EchoNet data._target_=own_model.echoes +data.samples=6000
"""

import numpy as np
from torch import Tensor, nn

from sagsin_cosim.learning.dataset import Dataset

LENGTH, CLASSES = 64, 3


class EchoNet(nn.Module):
    def __init__(self, dropout: float = 0.1) -> None:
        super().__init__()
        self.features = nn.Sequential(nn.Conv1d(1, 8, 9), nn.BatchNorm1d(8), nn.ReLU())
        self.head = nn.Sequential(nn.Dropout(dropout), nn.Linear(8, CLASSES))

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.features(x[:, None]).mean(dim=2))


def echoes(samples: int = 3000) -> Dataset:
    """A tone in noise, at one of three pitches."""
    rng = np.random.default_rng(0)
    labels = rng.integers(CLASSES, size=samples)
    phases = 0.7 * (labels[:, None] + 1) * np.arange(LENGTH) + rng.uniform(0, 2 * np.pi, (samples, 1))
    signals = np.sin(phases) + 0.5 * rng.standard_normal((samples, LENGTH))
    test = samples // 5
    return Dataset(signals[test:], labels[test:], signals[:test], labels[:test])
