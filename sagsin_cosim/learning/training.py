"""The one training loop: a cohort of clients takes each step together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sagsin_cosim.learning.algorithms import Algorithm
from sagsin_cosim.learning.backprop import Backprop, Batch
from sagsin_cosim.learning.loss import Loss, Noise
from sagsin_cosim.learning.settings import TrainSettings
from sagsin_cosim.learning.streams import stream
from sagsin_cosim.privacy.modes import Protection
from sagsin_cosim.privacy.noise import NoiseKey, clip_and_noise_with_key_


class Job(NamedTuple):
    """One client's local training."""

    client: int  # a position in `clients`
    start: Tensor  # the model that it downloaded; never changed
    draw: int  # how many jobs this client began before. It keys the noise, so never use one twice


class Demand(NamedTuple):
    """The size of a client's plan."""

    steps: int
    width: int  # samples in a step
    reads: int  # of the record that is read most
    total_reads: int

    @staticmethod
    def of(plan: list[np.ndarray]) -> "Demand":
        read = np.concatenate([table[table >= 0] for table in plan])
        return Demand(len(plan[0]), sum(t.shape[1] for t in plan), int(np.bincount(read, minlength=1).max()), len(read))


class _Schedule(NamedTuple):
    """One table of the plan for a whole cohort. Tensors are indexed by step, client and sample."""

    rows: Tensor
    labels: Tensor
    shares: Tensor
    widths: list[int]  # by step: the longest batch
    nominal: list[int]  # by client: the length of a full batch


@dataclass(frozen=True)
class LocalTraining:
    backprop: Backprop
    algorithm: Algorithm
    settings: TrainSettings
    protection: Protection
    x: Tensor
    y: Tensor
    shards: list[np.ndarray]
    demands: list[Demand]
    seed: int

    def run(self, jobs: Sequence[Job]) -> Tensor:
        """The jobs' updates. Longer plans come first, so that the clients still at work are always the first rows."""
        layout, protection = self.backprop.layout, self.protection
        start = layout.stack([job.start for job in jobs])
        weights = start.clone()
        if working := [job for job in jobs if len(self.shards[job.client])]:
            self._train(working, weights, start)
        updates = weights.sub_(start)[:, : layout.size]
        if protection.update_std is not None:
            for job, update in zip(jobs, updates, strict=True):
                std = protection.update_std[job.client]
                clip_and_noise_with_key_(update, protection.update_clip, std, self._key("update", job))
        return updates

    def _train(self, jobs: list[Job], weights: Tensor, start: Tensor) -> None:
        rngs = [stream(self.seed, "batches", job.client, job.draw) for job in jobs]
        plans = [self._plan(job, rng) for job, rng in zip(jobs, rngs, strict=True)]
        schedules = [self._schedule(jobs, tables) for tables in zip(*plans, strict=True)]
        dropout_seeds = rngs[0].integers(2**62, size=(len(plans[0][0]), len(schedules))).tolist()
        stds = self.protection.gradient_std
        keys = [self._key("gradient", job) for job in jobs] if stds else []

        for step, seeds in enumerate(dropout_seeds):
            active = sum(step < len(plan[0]) for plan in plans)
            losses = []
            for table, (schedule, seed) in enumerate(zip(schedules, seeds, strict=True)):
                part = (step, slice(active), slice(schedule.widths[step]))
                rows = schedule.rows[part]
                x = self.x.index_select(0, rows.flatten()).unflatten(0, rows.shape)
                batch = Batch(x, schedule.labels[part], schedule.shares[part], seed)
                noises = None
                if stds:
                    nonce = step * len(schedules) + table
                    noises = [Noise(stds[jobs[i].client] / schedule.nominal[i], keys[i], nonce) for i in range(active)]
                losses.append(Loss(self.backprop, batch, self.protection.sample_clip, noises))
            self.algorithm.step(weights[:active], start[:active], losses, self.settings.lr)

    def _plan(self, job: Job, rng: np.random.Generator) -> list[np.ndarray]:
        plan = self.algorithm.plan(len(self.shards[job.client]), self.settings, rng)
        found, expected = Demand.of(plan), self.demands[job.client]
        if found.steps != expected.steps or (self.protection.gradient_std and found.reads > expected.reads):
            raise RuntimeError("An algorithm's plan must have the same steps, and reads of a record, in every job.")
        return plan

    def _schedule(self, jobs: list[Job], tables: Sequence[np.ndarray]) -> _Schedule:
        nominal = [table.shape[1] for table in tables]
        rows = np.zeros((len(tables[0]), len(jobs), max(nominal)), np.int64)
        real = np.zeros(rows.shape, bool)
        for i, (job, table) in enumerate(zip(jobs, tables, strict=True)):
            shard = self.shards[job.client]
            rows[:, i] = shard[0]  # padding is the client's own sample too, at weight 0
            rows[: len(table), i, : nominal[i]] = shard[table]
            real[: len(table), i, : nominal[i]] = table >= 0
        # Under noise a short batch is divided by the full length, or its noise would swamp the other steps.
        counts = np.array(nominal)[:, None] if self.protection.gradient_std else real.sum(2, keepdims=True).clip(1)
        widths = (real * np.arange(1, rows.shape[2] + 1)).max((1, 2)).clip(1)
        shares = torch.from_numpy((real / counts).astype(np.float32)).to(self.x.device)
        indices = torch.from_numpy(rows).to(self.x.device)
        return _Schedule(indices, self.y[indices], shares, widths.tolist(), nominal)

    def _key(self, purpose: str, job: Job) -> NoiseKey:
        if self.protection.secure:
            return NoiseKey.from_system()
        return NoiseKey.derived(self.seed, purpose, job.client, job.draw)

    def cohorts(self, jobs: Sequence[Job]) -> list[list[int]]:
        """Positions in `jobs`, cut into cohorts of like plans. On a CPU a cohort's weights should stay in the cache."""
        most, budget = (32, 2**20 + 2**18) if self.x.is_cpu else (1024, 2**28)
        if not self.backprop.takes_cohorts():
            most = 1
        order = sorted(range(len(jobs)), key=lambda i: self.demands[jobs[i].client], reverse=True)
        cohorts = []
        first = 0
        while first < len(order):
            values = self.backprop.layout.size + self.demands[jobs[order[first]].client].width * math.prod(
                self.x.shape[1:]
            )
            count = max(1, min(most, budget // values))
            cohorts.append(order[first : first + count])
            first += count
        return cohorts
