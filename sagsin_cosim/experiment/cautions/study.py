"""On the policy, the aggregation and the training."""

from collections.abc import Iterator

from sagsin_cosim.config.settings import Settings
from sagsin_cosim.core.errors import some
from sagsin_cosim.experiment.cautions.network import network_cautions
from sagsin_cosim.federation.aggregation import WeightedMean
from sagsin_cosim.federation.modes.buffered import Buffered
from sagsin_cosim.federation.selection import ContactAware, ProportionalFair, RoundRobin
from sagsin_cosim.learning.settings import TrainSettings
from sagsin_cosim.network.analytic import AnalyticBackend
from sagsin_cosim.network.protocol import Network

_RANKING_POLICIES = {RoundRobin: "round_robin", ProportionalFair: "proportional_fair", ContactAware: "contact_aware"}


def study_cautions(settings: Settings, carrier: Network, end_ns: int) -> Iterator[str]:
    network, federation, train = settings.network, settings.federation, settings.learning.train
    yield from network_cautions(network, carrier, end_ns)
    clients, quota, rounds = len(network.world.clients), federation.quota, settings.top.rounds
    carries_over, policy = isinstance(federation.mode, Buffered), _RANKING_POLICIES.get(type(federation.policy))
    if policy and quota.count(clients) == clients and not (policy == "contact_aware" and carries_over):
        yield f"selection={policy} has no effect, as selection.ratio={quota.ratio:g} takes every client. Lower it."
    elif rounds is not None and quota.warmup_rounds >= rounds:
        yield "The selection policy has no effect: every round is within selection.warmup_rounds."
    if not carries_over and type(rule := federation.merging.at_server) is WeightedMean and rule != WeightedMean():
        yield "aggregation.staleness_exponent has no effect: only under federation=buffered is an update stale."
    adapts = "meta_lr" in settings.learning.algorithm.values if train.adapt_steps is None else train.adapt_steps
    if not adapts and (train.adapt_lr, train.adapt_samples) != (None, TrainSettings().adapt_samples):
        yield "train.adapt_lr and train.adapt_samples have no effect without train.adapt_steps."
    if train.steps is not None and train.epochs != TrainSettings().epochs:
        yield "train.epochs has no effect beside train.steps."
    if train.schedule != "cosine" and train.schedule_rounds is not None:
        yield "train.schedule_rounds has no effect without train.schedule=cosine."
    for group in dict.fromkeys(node.group for node in network.world.clients if federation.mode.compute_s is not None):
        for key in "compute_s", "flop_per_s":
            if network.world.scenario["nodes"][group].get(key) is not None:
                yield f"scenario.nodes.{group}.{key} has no effect beside federation.compute_s."
    if federation.wire.loss_tolerant:
        if isinstance(network.backend, AnalyticBackend):
            yield "federation.loss_tolerant has no effect under network=analytic, which loses nothing."
        elif on_tcp := [link.name for link in network.world.links.values() if link.transport == "tcp"]:
            yield f"federation.loss_tolerant has no effect on {some(on_tcp)}: TCP resends every byte that is lost."
