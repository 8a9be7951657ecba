"""For each task: small data, a model, and the loss that a plain loop would take from torch."""

import functools
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from sagsin_cosim.learning.dataset import Dataset
from sagsin_cosim.learning.models.built_in import Mlp
from sagsin_cosim.learning.tasks.classification import Classification
from sagsin_cosim.learning.tasks.multilabel import Multilabel
from sagsin_cosim.learning.tasks.regression import Regression
from sagsin_cosim.learning.tasks.segmentation import Segmentation

TRAIN, TEST = 48, 40
X = np.random.default_rng(0).standard_normal((TRAIN + TEST, 2, 6, 6)).astype(np.float32)
NUMBERS = X[:, 0, 0, :3] + X[:, 1, 1, :3]
MASKS = np.digitize(X[:, 0], [-0.3, 0.8]).astype(np.uint8)
UNLABELLED = X[:, 1] > X[:, 1, :1, :1]  # a share that differs much from mask to mask


def split(y, x=X):
    return Dataset(x[:TRAIN], y[:TRAIN], x[TRAIN:], y[TRAIN:])


def pixel_net(channels=3):
    return nn.Sequential(nn.Conv2d(2, 4, 3, padding=1), nn.ReLU(), nn.Conv2d(4, channels, 1))


class Dice:
    """A loss of the whole batch, in which no sample has a part of its own."""

    main_score, higher_is_better = "overlap", True

    def loss(self, outputs, targets):
        chances = outputs[:, 0].sigmoid()
        return 1 - (2 * (chances * targets).sum() + 1) / (chances.sum() + targets.sum() + 1)

    def scores(self, outputs, targets):
        return {"logit_median": outputs.median(), "overlap": 1 - self.loss(outputs, targets)}


class Weighted(Classification):
    def loss(self, outputs, targets):
        return functional.cross_entropy(outputs, targets, torch.tensor([1.0, 5, 0.2]))


class Doubled(Segmentation):
    def loss(self, outputs, targets):
        return 2 * self.losses(outputs, targets)


class Case(NamedTuple):
    task: Any
    labels: np.ndarray
    model: Any
    loss: Any


def _binary_without_unlabelled(outputs, y):
    return functional.binary_cross_entropy_with_logits(outputs[:, 0][y != 255], y[y != 255].float())


MLP = Mlp((5,))
CASES = {
    "multilabel": Case(
        Multilabel(), NUMBERS > 0.5, MLP, lambda out, y: functional.binary_cross_entropy_with_logits(out, y.float())
    ),
    "one target": Case(Regression(), NUMBERS[:, 0], MLP, lambda out, y: functional.mse_loss(out[:, 0], y)),
    "three targets": Case(Regression(), NUMBERS, MLP, functional.mse_loss),
    "masks": Case(
        Segmentation(), MASKS, functools.partial(pixel_net), lambda out, y: functional.cross_entropy(out, y.long())
    ),
    "ignored pixels": Case(
        Segmentation(),
        np.where(UNLABELLED, 255, MASKS).astype(np.uint8),
        functools.partial(pixel_net),
        lambda out, y: functional.cross_entropy(out, y.long(), ignore_index=255),
    ),
    "one channel": Case(Segmentation(), MASKS % 2, functools.partial(pixel_net, 1), _binary_without_unlabelled),
    "one channel, ignored pixels": Case(
        Segmentation(),
        np.where(UNLABELLED, 255, MASKS % 2).astype(np.uint8),
        functools.partial(pixel_net, 1),
        _binary_without_unlabelled,
    ),
    "dice": Case(Dice(), MASKS % 2, functools.partial(pixel_net, 1), Dice().loss),
    "weighted classes": Case(Weighted(), NUMBERS.argmax(1), MLP, Weighted().loss),
    "doubled": Case(
        Doubled(),
        np.where(UNLABELLED, 255, MASKS).astype(np.uint8),
        functools.partial(pixel_net),
        lambda out, y: 2 * functional.cross_entropy(out, y.long(), ignore_index=255),
    ),
    "huber on booleans": Case(nn.HuberLoss(), NUMBERS > 0, MLP, lambda out, y: functional.huber_loss(out, y.float())),
    "torch's huber": Case(nn.HuberLoss(), NUMBERS, MLP, functional.huber_loss),
}


def data_of(case: str) -> Dataset:
    return split(CASES[case].labels)
