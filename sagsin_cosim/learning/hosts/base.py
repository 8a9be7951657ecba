"""What an `engine` choice has to do."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from torch import Tensor

from sagsin_cosim.learning.hosts.workers import Workers
from sagsin_cosim.learning.training import Job, LocalTraining


class Host(Protocol):
    """Trains the cohorts of one run."""

    def train(self, cohorts: Sequence[Sequence[Job]]) -> Iterator[Tensor]:
        """Each cohort's updates, a row a job, in the order of `cohorts`."""

    def close(self) -> None:
        """Gives back all that it holds."""


class Engine(Protocol):
    """The `engine` group."""

    def open(self, training: LocalTraining, workers: Workers) -> Host:
        """`workers` are this process's own threads."""
