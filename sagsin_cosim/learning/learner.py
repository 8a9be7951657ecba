"""All that a federation needs from learning. Models cross this interface as flat float32 tensors on `device`."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from sagsin_cosim.learning.settings import TrainSettings
from sagsin_cosim.privacy.ledger import Ledger


class Client(NamedTuple):
    name: str
    group: str  # what `partition=by_group` gives labels to


class Job(NamedTuple):
    """One client's local training."""

    client: int  # a position in `clients`
    start: Tensor  # the model that it downloaded; never changed
    draw: int  # how many jobs this client began before. It keys the noise, so never use one twice


class Updates(NamedTuple):
    jobs: list[int]  # positions in the `jobs` given to `train`
    vectors: Tensor  # a row a job: trained − start, clipped and noised. The caller may keep or change it


class Evaluation(NamedTuple):
    accuracy: float
    loss: float  # not finite for a diverged model
    extra: dict[str, float]  # by the names in `Learner.extra_metrics`


class Learner:
    """Trains clients and scores models. Only `ledger` changes between calls."""

    size: int  # values in a vector
    device: torch.device
    samples: list[int]  # by client. One with 0 gives a zero update: do not choose it
    flops: list[float]  # by client, for one job
    extra_metrics: tuple[str, ...]
    ledger: Ledger
    notes: dict[str, Any]  # plain facts about the data and privacy, for summary.json

    def __init__(
        self,
        *,
        data: Any,
        partition: Any,
        model: Any,
        algorithm: Any,
        privacy: Any,
        train: TrainSettings,
        clients: Sequence[Client],
        seed: int,
        device: str,
        rounds: int | None,
    ) -> None:
        """`rounds` is the default of `privacy.max_uploads`: the most uploads that the run can ask of one client."""
        raise NotImplementedError

    def initial(self) -> Tensor:
        """The model that a run starts from."""
        raise NotImplementedError

    def train(self, jobs: Sequence[Job]) -> Iterator[Updates]:
        """Yields each job's update once, a few at a time, in an order that depends only on `jobs`."""
        raise NotImplementedError

    def evaluate(self, vector: Tensor) -> Evaluation:
        """Scores a model on the server's test set."""
        raise NotImplementedError

    def named_tensors(self, vector: Tensor) -> dict[str, Tensor]:
        """The module's state dict for this vector: separate, contiguous and on the CPU."""
        raise NotImplementedError
