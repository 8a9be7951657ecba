"""A run's config, checked and built as far as that goes without torch."""

import dataclasses
import inspect
from dataclasses import dataclass
from typing import Any

from sagsin_cosim import config
from sagsin_cosim.checks import MAX_SEED, above_zero, at_least
from sagsin_cosim.errors import InputError
from sagsin_cosim.federation.aggregation import Aggregation
from sagsin_cosim.federation.codecs import Codec, LossTolerant
from sagsin_cosim.federation.mode import Mode
from sagsin_cosim.federation.selection import Quota
from sagsin_cosim.federation.sizes import Wire
from sagsin_cosim.federation.view import Policy
from sagsin_cosim.network.protocol import Backend, Transport
from sagsin_cosim.world.build import build_world
from sagsin_cosim.world.model import MAX_TIME_S, World

LEARNING_GROUPS = ("data", "partition", "model", "algorithm", "privacy")
_GROUPS = ("scenario", "network", "transport", "federation", "selection", "aggregation", "codec", "downlink_codec")


@dataclass(frozen=True)
class TopLevel:
    rounds: int | None
    max_time_s: float | None
    target_accuracy: float | None
    seed: int
    device: str

    def __post_init__(self) -> None:
        at_least("rounds", self.rounds, 1)
        above_zero("max_time_s", self.max_time_s, MAX_TIME_S)
        above_zero("target_accuracy", self.target_accuracy, 1)
        at_least("seed", self.seed, 0, MAX_SEED)
        if self.rounds is None and self.max_time_s is None and self.target_accuracy is None:
            raise InputError("Nothing would stop this run: set rounds, max_time_s or target_accuracy.")


@dataclass(frozen=True)
class Settings:
    values: dict[str, Any]  # the whole config, as plain data
    top: TopLevel
    world: World
    backend: Backend
    transport: Transport
    mode: Mode
    policy: Policy
    quota: Quota
    aggregation: Aggregation
    wire: Wire

    @property
    def records_packets(self) -> bool:
        """Whether the simulator writes files of its own, which must end where the tables do."""
        return any(self.values["network"].get(key) for key in ("pcap", "traces", "setup"))


def check_settings(values: dict[str, Any]) -> Settings:
    top_keys = [field.name for field in dataclasses.fields(TopLevel)]
    known = [*top_keys, *_GROUPS, *LEARNING_GROUPS, "train"]
    config.refuse_unknown("", values, known)
    if missing := [key for key in known if key not in values]:
        raise InputError(f"The config lacks '{missing[0]}'.")
    top = config.fill("", TopLevel, {key: values[key] for key in top_keys})
    for group in LEARNING_GROUPS:
        config.refuse_unknown_in_choice(group, values[group])
    transport = config.build("transport", values["transport"])
    mode = _build("federation", values["federation"], Mode)
    policy, quota = _selection(values["selection"])
    codec, downlink_codec = (_build(group, values[group], Codec) for group in ("codec", "downlink_codec"))
    wire = Wire(codec, downlink_codec, mode.preloaded, mode.loss_tolerant, mode.download_bytes, mode.upload_bytes)
    if wire.loss_tolerant:
        _check_loss_tolerance(wire, transport)
    aggregation = _build("aggregation", values["aggregation"], Aggregation)
    backend = config.build("network", values["network"], nested=False)
    world = build_world(values["scenario"], top.seed)
    if not world.clients:
        raise InputError("scenario: no node trains. Every node does, unless it is the server or has `trains: false`.")
    mode.check(world)
    return Settings(values, top, world, backend, transport, mode, policy, quota, aggregation, wire)


def _build(group: str, node: Any, protocol: Any) -> Any:
    built = config.build(group, node)
    if not isinstance(built, protocol):
        raise InputError(
            f"{group}._target_: {node['_target_']} does not meet {protocol.__module__}.{protocol.__name__}."
        )
    return built


def _selection(node: Any) -> tuple[Policy, Quota]:
    """A policy is given the quota's keys only if it asks for them."""
    if not isinstance(node, dict) or "_target_" not in node:
        return _build("selection", node, Policy)  # which refuses it
    shared = {field.name for field in dataclasses.fields(Quota)}
    taken = inspect.signature(config.locate("selection._target_", node["_target_"])).parameters
    if config.is_built_in(node):
        config.refuse_unknown("selection", node, ["_target_", *sorted(shared), *taken])
    policy = _build(
        "selection", {key: value for key, value in node.items() if key in taken or key not in shared}, Policy
    )
    return policy, config.fill("selection", Quota, {key: node[key] for key in shared & node.keys()})


def _check_loss_tolerance(wire: Wire, transport: Transport) -> None:
    if transport.name == "tcp":
        raise InputError("federation.loss_tolerant needs transport=ltp: TCP resends every byte that is lost.")
    if wire.upload_bytes is not None:
        raise InputError("federation.loss_tolerant needs the update's true bytes, so unset federation.upload_bytes.")
    if not isinstance(wire.codec, LossTolerant):
        raise InputError(
            f"federation.loss_tolerant needs a codec with reliable_bytes and lost_values, which "
            f"{type(wire.codec).__name__} lacks."
        )
