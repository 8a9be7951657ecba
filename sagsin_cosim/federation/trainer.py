"""The arithmetic of each step: train, encode, decode, aggregate."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sagsin_cosim.core.errors import InputError
from sagsin_cosim.federation.aggregation import Contribution, Merging
from sagsin_cosim.federation.codecs import Codec, Float32, LossTolerant, decode_exactly, encode_exactly
from sagsin_cosim.federation.sizes import Wire
from sagsin_cosim.federation.steps import EdgeWork, Step, Upload
from sagsin_cosim.learning.learner import Job, Learner
from sagsin_cosim.world.model import World

_CLIENT_STREAM, _EDGE_STREAM, _DOWNLINK_STREAM = 0x434C49, 0x454447, 0x444F57


@dataclass
class Applied:
    """Whose work a step took into the model."""

    clients: list[str] = field(default_factory=list)
    staleness: list[int] = field(default_factory=list)
    non_finite: Counter[str] = field(default_factory=Counter)  # updates left out, by sender
    overflowed: bool = False  # a combined change was not finite, and was left out


def _is_finite(vectors: Tensor) -> Tensor:
    """For each vector. One pass with no copy: a sum is finite only if each term is."""
    return vectors.sum(-1).isfinite()


class Trainer:
    def __init__(self, learner: Learner, world: World, wire: Wire, merging: Merging, seed: int) -> None:
        self.model = learner.initial()
        self._learner, self._world, self._wire, self._merging, self._seed = learner, world, wire, merging, seed
        self._weights, self._statistics = slice(learner.parameter_size), slice(learner.parameter_size, None)
        self._positions = {node.name: position for position, node in enumerate(world.clients)}
        # Each version as its receivers decode it, for as long as some client works from it.
        self._versions = {0: self.model}
        if not wire.preloaded and not wire.sends_changes:
            self._versions[0] = self._publish(self.model, self.model, world.server.name, 0)
        self._residuals: dict[str, Tensor] = {}
        self._rule_states: dict[str, dict[str, Tensor]] = defaultdict(dict)

    def apply(self, step: Step, between_batches: Callable[[], None]) -> Applied:
        self._applied, self._between_batches = Applied(), between_batches
        arrivals, version, server = step.arrivals, step.round - 1, self._world.server.name
        contributions = itertools.chain(
            self._from_clients(arrivals.uploads, version), self._from_edges(arrivals.edges, version)
        )
        self.model = self._aggregate(self.model, contributions, server, arrivals.step * self._merging.server_lr)
        published = self._publish(self.model, self._versions[version], server, step.round)
        self._versions = {each: self._versions[each] for each in sorted(arrivals.versions_in_use)}
        self._versions[step.round] = published
        return self._applied

    def _from_clients(self, uploads: Sequence[Upload], version: int) -> Iterator[Contribution]:
        for each in self._train(uploads, self._versions, version):
            self._applied.clients.append(each.sender)
            self._applied.staleness.append(each.staleness)
            yield each

    def _from_edges(self, edges: Iterable[EdgeWork], version: int) -> Iterator[Contribution]:
        for edge in edges:
            model = published = self._versions[version]
            behind: dict[str, int] = {}
            for number, uploads in enumerate(edge.rounds):
                if number:
                    published = self._publish(model, published, edge.node, version, number)
                contributions = self._train(uploads, {version: published}, version)
                model = self._aggregate(model, _noting_samples(contributions, behind), edge.node)
            if edge.upload and behind:
                change = model - self._versions[version]
                if each := self._receive(edge.upload, change, _EDGE_STREAM, sum(behind.values()), 0):
                    self._applied.clients += behind
                    self._applied.staleness += [0] * len(behind)
                    yield each

    def _train(self, uploads: Sequence[Upload], starts: Mapping[int, Tensor], version: int) -> Iterator[Contribution]:
        # Not in order of arrival, so that a round's result is the same on any network.
        uploads = sorted(uploads, key=lambda upload: (self._positions[upload.sender], upload.draw))
        jobs = [
            Job(self._positions[each.sender], starts[each.version], each.draw, each.version + 1) for each in uploads
        ]
        for batch in self._learner.train(jobs) if jobs else ():
            self._between_batches()
            for place, change, finite in zip(
                batch.jobs, batch.vectors, _is_finite(batch.vectors).tolist(), strict=True
            ):
                upload, samples = uploads[place], self._learner.samples[jobs[place].client]
                if not finite:
                    self._applied.non_finite[upload.sender] += 1
                elif each := self._receive(upload, change, _CLIENT_STREAM, samples, version - upload.version):
                    if each.staleness:
                        self._rebase_statistics(each, jobs[place].start)
                    yield each

    def _rebase_statistics(self, stale: Contribution, start: Tensor) -> None:
        """BatchNorm's statistics are estimates, not steps: stale changes to them would add up and overshoot."""
        stale.change[self._statistics] += start[self._statistics] - self.model[self._statistics]

    def _receive(
        self, upload: Upload, change: Tensor, stream: int, samples: int, staleness: int
    ) -> Contribution | None:
        """An update as its aggregator decodes it."""
        codec, data = self._wire.codec, b""
        if type(codec) is not Float32:
            key = f"{stream}/{upload.sender}"
            if key in self._residuals:
                change = change + self._residuals[key]
            data, decoded = self._round_trip(codec, change, stream, upload.sender, upload.draw)
            if not _is_finite(decoded):
                self._applied.non_finite[upload.sender] += 1
                return None
            if getattr(codec, "error_feedback", False):
                self._residuals[key] = change - decoded
            change = decoded
        if not upload.lost:
            return Contribution(upload.sender, change, samples, staleness, None)
        spoiled = cast(LossTolerant, codec).lost_values(data, self._learner.parameter_size, upload.lost)
        lost = torch.zeros_like(change, dtype=torch.bool)
        lost[self._weights] = torch.from_numpy(spoiled)
        return Contribution(upload.sender, change.masked_fill(lost, 0), samples, staleness, ~lost)

    def _aggregate(self, model: Tensor, contributions: Iterator[Contribution], node: str, rate: float = 1.0) -> Tensor:
        """`rate` scales the step of the weights. Running statistics are estimates: they never pass the senders' own."""
        if (first := next(contributions, None)) is None:
            return model
        rule = self._merging.at_server if node == self._world.server.name else self._merging.at_edges
        statistics = self._statistics
        least, most, total = model.new_zeros((3, len(model[statistics])))
        samples: list[int] = []

        def noting(each: Contribution) -> Contribution:
            if len(least):
                least.clamp_(max=each.change[statistics])
                most.clamp_(min=each.change[statistics])
                total.add_(each.change[statistics], alpha=each.samples)
                samples.append(each.samples)
            return each

        contributions = itertools.chain(iter([first]), contributions)
        del first  # so that it is freed once it has been read
        change = rule.combine(map(noting, contributions), self._rule_states[node])
        if not isinstance(change, Tensor) or change.shape != model.shape:
            raise InputError(f"aggregation: {type(rule).__name__}.combine must return a tensor of {len(model)} values.")
        change = change.to(model)
        changed = model.add(change, alpha=rate)
        # A rate cannot be taken out of a rule's result again, as the rule need not be linear in it.
        estimate = total / max(1, sum(samples)) if self._merging.rule_takes_rate else change[statistics]
        changed[statistics] = model[statistics] + estimate.clamp(least, most)
        if _is_finite(changed):
            return changed
        self._applied.overflowed = True
        return model

    def _publish(self, model: Tensor, previous: Tensor, node: str, *draw: int) -> Tensor:
        """The model as its receivers decode it. A change is taken from what they hold, so no error is lost."""
        codec = self._wire.downlink_codec
        if type(codec) is Float32:
            return model
        if not self._wire.sends_changes:
            return self._round_trip(codec, model, _DOWNLINK_STREAM, node, *draw)[1]
        published = previous + self._round_trip(codec, model - previous, _DOWNLINK_STREAM, node, *draw)[1]
        published[self._statistics] = model[self._statistics]
        return published

    def _round_trip(self, codec: Codec, vector: Tensor, stream: int, node: str, *draw: int) -> tuple[bytes, Tensor]:
        """Only the weights are encoded. A variance may be thousands of times their size, and would drown them."""
        rng = np.random.default_rng([self._seed, stream, self._world.nodes[node].index, *draw])
        values = vector[self._weights].cpu().numpy()
        values.flags.writeable = False  # it may be the model itself
        data = encode_exactly(codec, values, rng)
        decoded = torch.from_numpy(decode_exactly(codec, data, len(values))).to(vector.device)
        return data, decoded if len(decoded) == len(vector) else torch.cat([decoded, vector[self._statistics]])

    def arrays(self) -> dict[str, NDArray[Any]]:
        """All that `restore` needs."""
        tensors = {"model:": self.model}
        tensors |= {f"version:{version}": model for version, model in self._versions.items()}
        tensors |= {f"residual:{key}": residual for key, residual in self._residuals.items()}
        for node, state in self._rule_states.items():
            tensors |= {f"rule:{self._world.nodes[node].index}/{key}": tensor for key, tensor in state.items()}
        return {key: tensor.cpu().numpy() for key, tensor in tensors.items()}

    def copies_agree(self, version: int) -> bool:
        """Whether the latest version is the model itself, as it must be unless the downlink is compressed."""
        return type(self._wire.downlink_codec) is not Float32 or torch.equal(self.model, self._versions[version])

    def restore(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for name, array in arrays.items():
            part, _, key = name.partition(":")
            parts[part][key] = torch.tensor(array, device=self._learner.device)
        self.model, self._residuals = parts["model"][""], parts["residual"]
        self._versions = {int(version): model for version, model in parts["version"].items()}
        nodes = list(self._world.nodes)
        for name, tensor in parts["rule"].items():
            index, _, key = name.partition("/")
            self._rule_states[nodes[int(index)]][key] = tensor


def _noting_samples(contributions: Iterable[Contribution], samples: dict[str, int]) -> Iterator[Contribution]:
    for each in contributions:
        samples[each.sender] = each.samples
        yield each
