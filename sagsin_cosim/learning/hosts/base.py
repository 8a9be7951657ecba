"""What an `engine` choice has to do."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from torch import Tensor, nn

from sagsin_cosim.learning.data.samples import Samples
from sagsin_cosim.learning.engines.backprop import Liberties
from sagsin_cosim.learning.hosts.workers import Workers
from sagsin_cosim.learning.models.layout import Layout
from sagsin_cosim.learning.models.probe import Traits
from sagsin_cosim.learning.tasks.base import Task
from sagsin_cosim.learning.training import Job, LocalTraining


class Blueprint(NamedTuple):
    """What `choose_backprop` takes. Its result holds locks, so another process has to build its own."""

    module: nn.Module
    task: Task
    layout: Layout
    traits: Traits
    x: Samples
    y: Tensor
    clips: bool
    liberties: Liberties


class Host(Protocol):
    """Trains the cohorts of one run."""

    def train(self, cohorts: Sequence[Sequence[Job]]) -> Iterator[Tensor]:
        """Each cohort's updates, a row a job, in the order of `cohorts`."""

    def close(self) -> None:
        """Gives back all that it holds."""


class Engine(Protocol):
    """The `engine` group."""

    def open(self, training: LocalTraining, workers: Workers, blueprint: Blueprint) -> Host:
        """`workers` are this process's own threads, and `training.backprop` was built from `blueprint`."""
