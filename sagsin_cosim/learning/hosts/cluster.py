"""`engine=ray`: the workers of a Ray cluster. docs/cluster.md is its manual."""

import contextvars
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from sagsin_cosim.core.errors import InputError
from sagsin_cosim.core.keys import Count, Parsed, given_or, key
from sagsin_cosim.core.units import parse_seconds
from sagsin_cosim.learning.hosts.base import Blueprint, Host
from sagsin_cosim.learning.hosts.connection import connected, import_ray
from sagsin_cosim.learning.hosts.workers import Workers
from sagsin_cosim.learning.training import LocalTraining

_LEAST_GPUS = 1e-4  # Ray counts no finer


@dataclass(frozen=True)
class Ray:
    address: str | None = key(
        None, "`HOST:PORT`, `auto` or `local`. `null`: the cluster that Ray finds, or else one of the run's own"
    )
    workers: Count | None = key(None, "The most workers, each with one CPU. `null`: as many as the cluster can hold")
    gpus: Annotated[float, Meta(ge=0, le=1)] | None = key(
        None, "Each worker's share of a GPU. `null`: 1 with `device=cuda`, otherwise 0"
    )
    wait: Annotated[float, Parsed(parse_seconds, "s"), Meta(gt=0)] = key(
        60.0, "How long the run waits while the cluster has room for no worker"
    )

    def __post_init__(self) -> None:
        if self.gpus and self.gpus < _LEAST_GPUS:
            raise InputError(f"engine.gpus must be 0, or from {_LEAST_GPUS} to 1, not {self.gpus}.")

    def open(self, training: LocalTraining, workers: Workers, blueprint: Blueprint) -> Host:
        # In a context of its own, or the files that Ray reads would be noted as the run's inputs.
        return contextvars.Context().run(self._open, training, blueprint)

    def _open(self, training: LocalTraining, blueprint: Blueprint) -> Host:
        import_ray(self.address)
        from sagsin_cosim.learning.hosts.dispatch import Dispatcher
        from sagsin_cosim.learning.hosts.parcel import pack
        from sagsin_cosim.learning.hosts.pool import Pool

        parcel, device = pack(training, blueprint), training.x.device
        with ExitStack() as holdings:
            holdings.enter_context(connected(self.address))
            pool = Pool(parcel, self.workers, given_or(self.gpus, float(device.type == "cuda")), self.wait)
            holdings.callback(pool.close)
            return Dispatcher(pool, device, holdings.pop_all())
