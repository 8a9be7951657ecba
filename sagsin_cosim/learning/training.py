"""The one training loop: a cohort of clients takes each step together."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sagsin_cosim.core.errors import InputError
from sagsin_cosim.core.streams import stream
from sagsin_cosim.learning.algorithms import Algorithm, FedAvg, Fml, plan_of
from sagsin_cosim.learning.data.augment import Augmentation
from sagsin_cosim.learning.data.samples import Samples
from sagsin_cosim.learning.engines.backprop import Backprop, Batch
from sagsin_cosim.learning.engines.descent import Descent, Spare
from sagsin_cosim.learning.loss import Loss
from sagsin_cosim.learning.memory import empty_like
from sagsin_cosim.learning.optimizers import Optimizer
from sagsin_cosim.learning.settings import TrainSettings
from sagsin_cosim.privacy.modes import Protection
from sagsin_cosim.privacy.noise import Noise, NoiseKey, clip_and_noise_with_key_

_LEAST_SHARE_OF_WORK = 0.6  # below it, padding costs more than another cohort's calls
_SHARED_FLOPS = 2e8  # a smaller step's pieces are over before another thread has woken


class Job(NamedTuple):
    """One client's local training."""

    client: int  # a position in `clients`
    start: Tensor  # the model that it downloaded; never changed
    draw: int  # how many jobs this client began before. It keys the noise, so never use one twice
    round: int = 1  # the global round that it downloaded the model for, which sets its rate


def rate_in(number: int, train: TrainSettings) -> float:
    """The learning rate of a global round, counted from 1."""
    rate = train.lr * train.lr_decay ** (number - 1)
    if train.schedule == "cosine":
        assert train.schedule_rounds
        rate *= (1 + math.cos(math.pi * (number - 1) / train.schedule_rounds)) / 2
    return rate


class Demand(NamedTuple):
    """The size of a client's plan."""

    steps: int
    width: int  # samples in a step
    reads: int  # of the record that is read most
    total_reads: int
    batches: int  # in all of its tables

    @staticmethod
    def of(plan: list[np.ndarray]) -> "Demand":
        read = np.concatenate([table[table >= 0] for table in plan])
        most_reads = int(np.bincount(read, minlength=1).max())
        return Demand(len(plan[0]), sum(t.shape[1] for t in plan), most_reads, len(read), sum(map(len, plan)))


class _Schedule(NamedTuple):
    """One table of the plan for a whole cohort. Tensors are indexed by step, client and sample."""

    rows: Tensor
    labels: Tensor
    shares: Tensor
    real: np.ndarray  # False where a batch is padded
    widths: list[int]  # by step: the longest batch
    nominal: list[int]  # by client: the length of a full batch


@dataclass(frozen=True)
class LocalTraining:
    backprop: Backprop
    algorithm: Algorithm
    optimizer: Optimizer
    settings: TrainSettings
    augment: Augmentation | None
    protection: Protection
    x: Samples
    y: Tensor
    shards: list[np.ndarray]
    demands: list[Demand]
    seed: int

    def run(self, jobs: Sequence[Job], spare: Spare | None = None) -> Iterator[Tensor | None]:
        """Yields None after each step of one cohort, and at last its updates, a row a job."""
        backprop, protection, lr = self.backprop, self.protection, rate_in(jobs[0].round, self.settings)
        updates = None
        start = backprop.weights_of([job.start for job in jobs])
        # These steps never look at the start, which spares a pass over all the weights.
        weights = start if type(self.algorithm).step in (FedAvg.step, Fml.step) else start.clone()
        descent = Descent(
            self.optimizer,
            backprop.cohort_layout,
            weights,
            start,
            spare if backprop.step_flops >= _SHARED_FLOPS else None,
        )
        # A client whose plan is shorter is read out at its last step. What its weights do after that is never seen.
        for done, losses in enumerate(itertools.chain(self._steps(jobs, descent), [None])):
            for i in (i for i, job in enumerate(jobs) if self.demands[job.client].steps == done):
                updates = empty_like(start, len(jobs), len(jobs[0].start)) if updates is None else updates
                backprop.read_change(weights, i, jobs[i].start, updates[i])
            if losses is not None:
                self.algorithm.step(weights, start, losses, lr)
                yield None
        if done and not descent.steps and not descent.is_plain:
            raise InputError(
                "optimizer: it would have no effect, as the algorithm's step adds gradients to the weights itself. Have"
                " the step call a loss's descend or follow."
            )
        assert updates is not None
        if protection.update_std is not None:
            for job, update in zip(jobs, updates, strict=True):
                std = protection.update_std[job.client]
                clip_and_noise_with_key_(update, protection.update_clip, std, self._key("update", job))
        yield updates

    def _steps(self, jobs: Sequence[Job], descent: Descent) -> Iterator[list[Loss]]:
        steps = self.demands[jobs[0].client].steps
        if not steps:
            return
        rngs = [stream(self.seed, "batches", job.client, job.draw) for job in jobs]
        plans = [self._plan(job, rng) for job, rng in zip(jobs, rngs, strict=True)]
        schedules = [self._schedule(jobs, tables) for tables in zip(*plans, strict=True)]
        dropout_seeds = rngs[0].integers(2**62, size=(steps, len(schedules))).tolist()
        augment_rngs = [stream(self.seed, "augment", job.client, job.draw) for job in jobs if self.augment]
        stds = self.protection.gradient_std
        keys = [self._key("gradient", job) for job in jobs] if stds else []
        earlier = np.array([job.draw * self.demands[job.client].batches for job in jobs])

        for step in range(steps):
            losses = []
            for table, schedule in enumerate(schedules):
                part = (step, slice(None), slice(schedule.widths[step]))
                x, y = self.x[schedule.rows[part]], schedule.labels[part]
                if self.augment:
                    x, y = self.augment(x, y, schedule.real[part], augment_rngs)
                number, seed = step * len(schedules) + table, dropout_seeds[step][table]
                batch = Batch(x, y, schedule.shares[part], schedule.real[part], earlier + number, seed)
                noises = None
                if stds:
                    clients = zip(jobs, schedule.nominal, keys, strict=True)
                    noises = [Noise(stds[job.client] / n, key, number) for job, n, key in clients]
                losses.append(Loss(self.backprop, batch, descent, self.protection.sample_clip, noises))
            yield losses

    def _plan(self, job: Job, rng: np.random.Generator) -> list[np.ndarray]:
        plan = plan_of(self.algorithm, len(self.shards[job.client]), self.settings, rng)
        found, expected = Demand.of(plan), self.demands[job.client]
        if found.steps != expected.steps or (self.protection.gradient_std and found.reads > expected.reads):
            raise RuntimeError("An algorithm's plan must have the same steps, and reads of a record, in every job.")
        return plan

    def _schedule(self, jobs: Sequence[Job], tables: Sequence[np.ndarray]) -> _Schedule:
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
        return _Schedule(indices, self.y[indices], shares, real, widths.tolist(), nominal)

    def _key(self, purpose: str, job: Job) -> NoiseKey:
        if self.protection.secure:
            return NoiseKey.from_system()
        return NoiseKey.derived(int(self.seed), purpose, int(job.client), int(job.draw))

    def cohorts(self, jobs: Sequence[Job]) -> list[list[int]]:
        """Places in `jobs`, in cohorts of one rate. Each has its longest plan first, and none much shorter."""
        work = [(rate_in(job.round, self.settings), self.demands[job.client]) for job in jobs]
        cohorts: list[list[int]] = []
        room, least, shared_rate = 0, 0.0, 0.0
        for position in sorted(range(len(jobs)), key=work.__getitem__, reverse=True):
            rate, (steps, width, *_) = work[position]
            if not room or steps * width < least or rate != shared_rate:
                cohorts.append([])
                room, least = self.backprop.cohort_size(max(width, 1)), _LEAST_SHARE_OF_WORK * steps * width
                shared_rate = rate
            cohorts[-1].append(position)
            room -= 1
        return cohorts
