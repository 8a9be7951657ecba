"""All that a federation needs from learning. Models cross this interface as flat float32 tensors on `device`."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from sagsin_cosim.core.errors import InputError
from sagsin_cosim.core.scores import ADAPTED, CLIENT_SPREAD, Scoring
from sagsin_cosim.core.streams import stream
from sagsin_cosim.learning.algorithms import Algorithm, Fml, liberties_under, plan_of
from sagsin_cosim.learning.data.augment import choose_augmentation
from sagsin_cosim.learning.data.loading import hold, load
from sagsin_cosim.learning.data.partitions import ByGroup, Dirichlet, Partition, Shards
from sagsin_cosim.learning.dataset import Dataset, DataSource
from sagsin_cosim.learning.engines.choice import choose_backprop
from sagsin_cosim.learning.evaluation import Scorer, chunk_samples, hold_out, spread
from sagsin_cosim.learning.hosts.base import Blueprint, Engine
from sagsin_cosim.learning.hosts.workers import Workers
from sagsin_cosim.learning.memory import give_back_freed_memory
from sagsin_cosim.learning.models.building import build_module
from sagsin_cosim.learning.models.built_in import ModelFactory
from sagsin_cosim.learning.models.layout import Layout
from sagsin_cosim.learning.models.probe import Traits, probe
from sagsin_cosim.learning.models.replica import tensors_of
from sagsin_cosim.learning.optimizers import Optimizer
from sagsin_cosim.learning.process import one_thread, standard_settings
from sagsin_cosim.learning.settings import EvaluationSettings, TrainSettings
from sagsin_cosim.learning.tasks.base import Chance, Targets
from sagsin_cosim.learning.tasks.own import OwnTask, task_for_run
from sagsin_cosim.learning.training import Demand, Job, LocalTraining
from sagsin_cosim.privacy.modes import Privacy, Protection, Workload

__all__ = ["Evaluation", "Holder", "Job", "Learner", "Updates"]


class Holder(NamedTuple):
    """A client, as a partition sees it."""

    name: str
    group: str  # what `partition=by_group` gives labels to


class Updates(NamedTuple):
    jobs: list[int]  # positions in the `jobs` given to `train`
    vectors: Tensor  # a row a job: trained − start, clipped and noised. The caller may keep or change it


class Evaluation(NamedTuple):
    score: float  # the task's main one
    loss: float  # not finite for a diverged model
    extra: dict[str, float]  # the task's other scores, and those in `Learner.extra_metrics`


class Learner:
    """Trains clients and scores models. Only `ledger` changes between calls."""

    size: int  # values in a vector
    parameter_size: int  # the values past it are running statistics
    samples: list[int]  # by client. One with 0 has nothing to teach: do not choose it
    held_out: list[int]  # by client: the samples that it keeps for its own score. Empty if none does
    flops: list[float]  # by client, for one job
    scoring: Scoring
    chance: Chance | None
    extra_metrics: tuple[str, ...]
    secure: bool  # noise keys come from the operating system, so no job can be made again
    notes: dict[str, Any]  # plain facts about the data and privacy, for summary.json
    data_digest: str | None  # SHA-256 of the samples, if a user's own code gave them

    def __init__(
        self,
        *,
        data: DataSource | Dataset,
        partition: Partition,
        model: ModelFactory | nn.Module | functools.partial[Any],
        task: Any,
        algorithm: Algorithm,
        optimizer: Optimizer,
        privacy: Privacy,
        engine: Engine,
        train: TrainSettings,
        evaluation: EvaluationSettings,
        clients: Sequence[Holder],
        seed: int,
        device: str,
        rounds: int | None,
    ) -> None:
        """`rounds` is the default of `privacy.max_uploads`: the most uploads that the run can ask of one client.

        A `model` that is a partial is called here, under the run's seed.
        """
        self.device = _find_device(device)
        self._workers = Workers(torch.get_num_threads() if self.device.type == "cpu" else 1)
        with standard_settings(self.device):
            dataset, public, self.data_digest = load(data)
        with standard_settings(self.device), one_thread():
            task = task_for_run(task)
            targets = task.read(dataset.y_train, dataset.y_test)
            shards, self._held_rows = hold_out(_split(partition, targets, clients, seed), evaluation.clients)
            self.samples, self.held_out = [len(shard) for shard in shards], [len(rows) for rows in self._held_rows]

            def check(output: object, samples: int, when: str) -> None:
                task.check_output(output, samples, targets, when)

            self._module, form, saved = build_module(model, dataset, targets.outputs, check, train, seed)
            x, x_test, data_notes = hold(dataset, form, shards + self._held_rows)
            traits = probe(self._module, x_test, check, train.batch_size)
            self._layout = Layout(tensors_of(self._module), traits.trained, traits.statistics)
            self.size, self.parameter_size = self._layout.size, self._layout.parameter_size
            if saved:
                self._layout.initial = saved.vector(self.size)

            by_count = {
                n: Demand.of(plan_of(algorithm, n, train, stream(seed, "plan"))) for n in set(self.samples) - {0}
            }
            demands = [by_count.get(n, Demand(0, 0, 1, 0, 0)) for n in self.samples]
            meta = isinstance(algorithm, Fml)
            # A Hessian product costs about two gradients.
            passes = 2 if getattr(algorithm, "second_order", False) else 1
            self.flops = [traits.flops * passes * demand.total_reads for demand in demands]

            reads = [demand.reads for demand in demands]
            protection = privacy.calibrate(Workload(self.samples, reads, rounds, train.lr * meta, public))
            _refuse_unsound(protection, algorithm, traits)
            self.ledger = protection.ledger
            noised = protection.gradient_std is not None or protection.update_std is not None
            self.secure = noised and protection.secure
            notes = targets.notes | data_notes | protection.notes
            self.notes = {key: note for key, note in notes.items() if key != "noise"}
            if noised:
                self.notes["noise"] = "secure" if self.secure else "seeded"
            self.notes["test_samples"] = len(targets.test)

            x, x_test = x.to(self.device), x_test.to(self.device)
            y, y_test = (torch.from_numpy(each).to(self.device) for each in (targets.train, targets.test))
            clips = protection.sample_clip < math.inf or getattr(algorithm, "clip", "unknown") is not None
            if isinstance(task, OwnTask) and (protection.sample_clip < math.inf or getattr(algorithm, "clip", None)):
                task.refuse_clipping_unless_mean(traits.output_shape, y_test)
            liberties = liberties_under(algorithm, optimizer, bool(protection.gradient_std))
            module, augment = self._module.to(self.device), choose_augmentation(train.augment, x_test, y_test)
            blueprint = Blueprint(module, task, self._layout, traits, x_test, y_test, clips, liberties)
            self._backprop = choose_backprop(*blueprint)
        self.notes["trained_by"] = self._backprop.way
        self._training = LocalTraining(
            self._backprop, algorithm, optimizer, train, augment, protection, x, y, shards, demands, seed
        )
        chunk = chunk_samples(x_test, traits.output_shape, traits.flops)
        self._scorer = Scorer(self._backprop, task, self._workers, x_test, y_test, chunk)
        self._client_scorer = Scorer(self._backprop, task, self._workers, x, y, chunk)
        if task.scoring is None:  # a user's scores go by the names that they come with
            with self._backprop.running():
                self._scorer.score(self.initial(), 0)
        assert task.scoring
        self.scoring, self.chance = task.scoring, targets.chance
        if self.chance:
            self.notes[f"chance_{self.scoring.main.name}"] = float(self.chance.score)
        self._counts_batches = bool(traits.counters)

        steps = int(meta) if train.adapt_steps is None else train.adapt_steps
        # A new client steps as the others did, clipping included. It adds no noise, since it sends nothing.
        clip = math.inf if meta and not protection.gradient_std else protection.sample_clip
        self._adaptation = (steps, train.adapt_lr or train.lr, min(train.adapt_samples, len(y_test) // 2), clip)
        self._adapts = bool(steps) and len(y_test) > 1
        extra = self.scoring.adapted * self._adapts + self.scoring.of_clients * bool(self.held_out)
        self.extra_metrics = tuple(score.name for score in extra)
        give_back_freed_memory()  # what loading and probing took is of no use to other threads
        self._host = engine.open(self._training, self._workers, blueprint)  # last, so no refusal leaves it open

    def initial(self) -> Tensor:
        """The model that a run starts from."""
        return self._layout.initial.to(self.device, copy=True)

    def train(self, jobs: Sequence[Job]) -> Iterator[Updates]:
        """Yields each job's update once, a few at a time, in an order that depends only on `jobs`.

        No training runs while the caller does, which so finds torch's settings and generator as it left them.
        """
        cohorts = self._training.cohorts(jobs)
        yield from map(Updates, cohorts, self._host.train([[jobs[place] for place in cohort] for cohort in cohorts]))

    def close(self) -> None:
        """Gives back what the engine holds, such as a cluster's workers."""
        self._host.close()

    def evaluate(self, vector: Tensor) -> Evaluation:
        """Scores a model on the server's test set, and on what the clients hold out."""
        vector, batches = vector.detach().contiguous(), self._batches_so_far()
        with self._backprop.running():
            scores = self._scorer.score(vector, batches)
            adapted = self._scorer.score_adapted(vector, batches, *self._adaptation) if self._adapts else {}
        main = self.scoring.main
        extra = {name: value for name, value in scores.items() if name not in (main.name, "loss")}
        extra |= {ADAPTED + name: value for name, value in adapted.items()}
        if self.held_out:
            figures = spread(self.evaluate_clients(vector)[main.name], main)
            extra |= {main.of_clients(name).name: figures[name] for name in CLIENT_SPREAD}
        return Evaluation(scores[main.name], scores["loss"], extra)

    def evaluate_clients(self, vector: Tensor) -> dict[str, np.ndarray]:
        """Each score by client, on the samples that it holds out. It is the simulator's view, and has no noise."""
        with self._backprop.running():
            return self._client_scorer.score_each(vector.detach().contiguous(), self._batches_so_far(), self._held_rows)

    def named_tensors(self, vector: Tensor) -> dict[str, Tensor]:
        """The module's state dict for this vector: separate, contiguous and on the CPU."""
        with standard_settings(self.device):
            return self._backprop.state_dict(vector.detach().to(self.device).contiguous(), self._batches_so_far())

    def _batches_so_far(self) -> int:
        """What the global model's counters show: the mean of the clients' own, by the weights of their models."""
        if not self._counts_batches:
            return 0
        batches = np.multiply(self.ledger.uploads, [demand.batches for demand in self._training.demands])
        return round(np.average(batches, weights=self.samples))


def _find_device(name: str) -> torch.device:
    kind, _, index = name.partition(":")
    if name == "cpu":
        return torch.device(name)
    if kind != "cuda" or not (index or "0").isdecimal():
        raise InputError(f"device must be cpu, cuda or cuda:N, not '{name}'.")
    if int(index or 0) >= torch.cuda.device_count():
        raise InputError(f"device={name}: torch {torch.__version__} finds {torch.cuda.device_count()} CUDA devices.")
    torch.cuda.init()
    return torch.device("cuda", int(index) if index else torch.cuda.current_device())


def _split(partition: Partition, targets: Targets, clients: Sequence[Holder], seed: int) -> list[np.ndarray]:
    """Each client's rows, shuffled so that any tail of them is a fair query set."""
    if not clients:
        raise InputError("scenario: no node trains.")
    if targets.classes is None and isinstance(partition, Dirichlet | Shards | ByGroup):
        raise InputError(
            "partition: this choice splits by class, and a label of your task is several values. Use partition=iid, or "
            "give the task a method classes_of(labels)."
        )
    rng, classes = stream(seed, "partition"), targets.train if targets.classes is None else targets.classes
    shards = partition.split(classes, [client.group for client in clients], rng)
    shards = [rng.permutation(np.asarray(shard, np.int64)) for shard in shards]
    if len(shards) != len(clients):
        raise InputError(f"partition: it gave {len(shards)} lists of rows for {len(clients)} clients.")
    rows = np.concatenate(shards)
    if not len(rows):
        raise InputError("partition: no client has any samples.")
    # A record that is held twice would spend twice the privacy that the ledger shows.
    if rows.min() < 0 or rows.max() >= len(classes) or np.bincount(rows).max() > 1:
        raise InputError(f"partition: rows must be from 0 to {len(classes) - 1}, and none may be given twice.")
    return shards


def _refuse_unsound(protection: Protection, algorithm: Algorithm, traits: Traits) -> None:
    if protection.gradient_std and getattr(algorithm, "second_order", False):
        raise InputError(
            "privacy=record cannot cover algorithm.second_order=true: the Hessian reads the support set with no"
            " clipping. Use first order, or privacy=user."
        )
    mixes = f"the model's '{traits.mixing_layer}' mixes samples, as BatchNorm does"
    if protection.sample_clip < math.inf:
        if traits.mixing_layer is not None:
            raise InputError(
                f"privacy: this mode clips each sample alone, but {mixes}. Use GroupNorm, or privacy=user."
            )
        if traits.changed_by_forward is not None:
            raise InputError(
                f"privacy: this mode protects only gradients, but the model's forward pass changes"
                f" '{traits.changed_by_forward}', which would leave unclipped. Use privacy=user."
            )
    if traits.mixing_layer is not None and getattr(algorithm, "clip", None) is not None:
        raise InputError(f"algorithm.clip clips each sample alone, but {mixes}. Set algorithm.clip=null.")
