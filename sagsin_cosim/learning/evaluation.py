"""Accuracy and loss on the server's test set, as a model is and after a new client adapts it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from sagsin_cosim.learning.data.samples import Samples
from sagsin_cosim.learning.engines.backprop import Backprop, Batch
from sagsin_cosim.learning.hosts.workers import Workers

_CHUNK_SAMPLES = 500


@dataclass(frozen=True)
class Scorer:
    backprop: Backprop
    workers: Workers
    x: Samples
    y: Tensor

    def score(self, vector: Tensor, batches: int) -> tuple[float, float]:
        """Accuracy and mean loss of a model that has been trained on this many batches."""
        chunks = [slice(first, first + _CHUNK_SAMPLES) for first in range(0, len(self.y), _CHUNK_SAMPLES)]
        return self._means([(vector, chunk) for chunk in chunks], batches)

    def score_adapted(
        self, vector: Tensor, batches: int, steps: int, lr: float, samples: int, clip: float
    ) -> tuple[float, float]:
        """Each half of the test set is scored by a model that was adapted on `samples` of the other half."""
        halves = torch.from_numpy(np.random.default_rng(0).permutation(len(self.y))).to(self.y.device).tensor_split(2)

        def adapt(half: Tensor) -> Tensor:
            rows = half[None, :samples]
            weights = self.backprop.layout.stack([vector])
            shares, real = weights.new_full(rows.shape, 1 / samples), np.ones(rows.shape, bool)
            for step in range(steps):
                batch = Batch(self.x[rows], self.y[rows], shares, real, np.array([batches + step]), step)
                self.backprop.gradient(weights, batch, clip).add_to(weights, -lr)
            return weights

        models = zip(self.workers.map(adapt, halves), reversed(halves), strict=True)
        tasks = [(model, rows) for model, half in models for rows in half.split(_CHUNK_SAMPLES)]
        return self._means(tasks, batches + steps)

    def _means(self, tasks: Sequence[tuple[Tensor, slice | Tensor]], batches: int) -> tuple[float, float]:
        correct, loss = np.sum(self.workers.map(lambda task: self._sums(*task, batches), tasks), axis=0) / len(self.y)
        return float(correct), float(loss)

    def _sums(self, vector: Tensor, rows: slice | Tensor, batches: int) -> tuple[float, float]:
        logits, labels = self.backprop.outputs(vector, self.x[rows], batches), self.y[rows]
        correct = (logits.argmax(1) == labels) & ~logits.isnan().any(1)
        return correct.sum().item(), nn.functional.cross_entropy(logits, labels, reduction="sum").item()
