"""What the learner asks of a task. A user's own is far smaller, and `own.py` makes it into one of these."""

import abc
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from sagsin_cosim.core.scores import Scoring

Scores = dict[str, float]  # by name, the loss among them

# Far above the loss of guessing among any plausible number of classes.
SUSPECT_CROSS_ENTROPY = 100.0


class Chance(NamedTuple):
    """What a model that ignores its input comes to on the test set."""

    score: float  # the main one
    guess: str  # what that model does, as the subject of a sentence
    suspect_loss: float = SUSPECT_CROSS_ENTROPY  # a loss above it is no mere bad guess


@dataclass(frozen=True)
class Targets:
    """A data set's labels, as its task reads them."""

    train: np.ndarray
    test: np.ndarray
    outputs: int  # what a built-in model must give for each sample: a logit a class, or a number a target
    classes: np.ndarray | None  # one for each training sample, for a partition to split by
    notes: dict[str, Any] = field(default_factory=dict)  # for summary.json
    chance: Chance | None = None


class Task(Protocol):
    """An instance serves one run: `read` may note in it what the labels are like."""

    @property
    def separable(self) -> bool:
        """Whether each sample's loss depends on that sample alone. Known after `read`.

        If not, `losses` must be given one client's batch without padding, or one sample, and not under vmap.
        """

    @property
    def scoring(self) -> Scoring | None:
        """None until `score` has been called, if only that can tell."""

    def read(self, y_train: np.ndarray, y_test: np.ndarray) -> Targets:
        """Checks the labels, which come as the data has them."""

    def check_output(self, output: object, samples: int, targets: Targets, when: str = "") -> None:
        """Refuses a model's output for this many samples if it does not fit. It has to be a tensor, a row a sample."""

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """One for each sample. Training takes their mean."""

    def tally(self, outputs: Tensor, targets: Tensor) -> Any:
        """What `score` needs of one chunk of a set."""

    def score(self, tallies: Sequence[Any]) -> Scores:
        """Of the whole set that these chunks make up."""

    def score_each(self, outputs: Tensor, targets: Tensor, sizes: Sequence[int]) -> dict[str, np.ndarray]:
        """Of each of the sets that lie end to end in one chunk. None is empty."""


class BuiltInTask(abc.ABC):
    """Its scores follow from sums over samples, so no output is kept and many small sets are scored at once."""

    separable = True
    scoring: Scoring

    @abc.abstractmethod
    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor: ...

    @abc.abstractmethod
    def _terms(self, outputs: Tensor, targets: Tensor) -> list[Tensor]:
        """What is summed, each with a row a sample."""

    @abc.abstractmethod
    def _from_sums(self, *sums: np.ndarray) -> dict[str, np.ndarray]:
        """The scores and the loss of several sets, from sums with a row a set."""

    def tally(self, outputs: Tensor, targets: Tensor) -> list[np.ndarray]:
        return [term.sum(0, dtype=torch.float64).cpu().numpy() for term in self._terms(outputs, targets)]

    def score(self, tallies: Sequence[list[np.ndarray]]) -> Scores:
        sums = [np.sum(parts, axis=0)[None] for parts in zip(*tallies, strict=True)]
        with np.errstate(all="ignore"):
            return {name: values.item() for name, values in self._from_sums(*sums).items()}

    def score_each(self, outputs: Tensor, targets: Tensor, sizes: Sequence[int]) -> dict[str, np.ndarray]:
        firsts = np.cumsum([0, *sizes[:-1]])
        with np.errstate(all="ignore"):
            terms = self._terms(outputs, targets)
            return self._from_sums(*(np.add.reduceat(term.double().cpu().numpy(), firsts) for term in terms))


def ones_for(samples: Tensor) -> Tensor:
    """The term that counts them."""
    return torch.ones(len(samples))


def mean_of_defined(values: np.ndarray) -> np.ndarray:
    """Of each row, without its NaNs."""
    return np.nansum(values, axis=1) / np.isfinite(values).sum(axis=1)


def unless_broken(loss: np.ndarray, **scores: np.ndarray) -> dict[str, np.ndarray]:
    """An output that is NaN predicts nothing, whatever a comparison with it gives."""
    return {name: np.where(np.isnan(loss), np.nan, values) for name, values in scores.items()} | {"loss": loss}
