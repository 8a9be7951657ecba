"""`engine=local`: this process's own cores, or its card."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from torch import Tensor

from sagsin_cosim.learning.hosts.base import Blueprint
from sagsin_cosim.learning.hosts.workers import Workers
from sagsin_cosim.learning.training import Job, LocalTraining


@dataclass(frozen=True)
class Local:
    def open(self, training: LocalTraining, workers: Workers, blueprint: Blueprint) -> "_Threads":
        return _Threads(training, workers)


@dataclass(frozen=True)
class _Threads:
    training: LocalTraining
    workers: Workers

    def train(self, cohorts: Sequence[Sequence[Job]]) -> Iterator[Tensor]:
        runs = (self.training.run(cohort, self.workers.spare) for cohort in cohorts)
        return self.workers.stream(
            runs, self.training.backprop.running, max(map(len, cohorts)) * cohorts[0][0].start.nbytes
        )

    def close(self) -> None:
        pass
