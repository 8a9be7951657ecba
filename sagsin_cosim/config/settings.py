"""The door: a composed config is checked here, once, and leaves as typed pieces."""

import dataclasses
import functools
import inspect
from dataclasses import dataclass
from typing import Any

from sagsin_cosim.config.network_settings import NETWORK_GROUPS, NetworkSettings, check_network
from sagsin_cosim.config.plugins import Choice
from sagsin_cosim.config.top_level import TopLevel, read_top_level
from sagsin_cosim.core.errors import InputError, some
from sagsin_cosim.core.keys import MissingKeyError, keys_of, read
from sagsin_cosim.federation.aggregation import Aggregation, Merging, ServerStep
from sagsin_cosim.federation.codecs import Codec, LossTolerant
from sagsin_cosim.federation.modes.base import Mode
from sagsin_cosim.federation.modes.buffered import Buffered
from sagsin_cosim.federation.selection import Quota
from sagsin_cosim.federation.sizes import Wire
from sagsin_cosim.federation.view import Policy
from sagsin_cosim.learning.settings import EvaluationSettings, TrainSettings

_FEDERATION_GROUPS = ("federation", "selection", "aggregation", "codec", "downlink_codec")
_LEARNING_GROUPS = ("data", "partition", "model", "task", "algorithm", "optimizer", "privacy", "engine")


@dataclass(frozen=True)
class FederationSettings:
    mode: Mode
    policy: Policy
    quota: Quota
    merging: Merging
    wire: Wire


@dataclass(frozen=True)
class LearningSettings:
    """Its choices import torch, so they are built only once the simulator has begun to load beside them."""

    data: Choice
    partition: Choice
    model: Choice
    task: Choice
    algorithm: Choice
    optimizer: Choice
    privacy: Choice
    engine: Choice
    train: TrainSettings
    evaluation: EvaluationSettings


@dataclass(frozen=True)
class Settings:
    top: TopLevel
    network: NetworkSettings
    federation: FederationSettings
    learning: LearningSettings


def check_settings(values: dict[str, Any]) -> Settings:
    """Of `sagsin`."""
    groups = [*NETWORK_GROUPS, *_FEDERATION_GROUPS, *_LEARNING_GROUPS, "train", "evaluation"]
    top = read_top_level(TopLevel, values, groups)
    choices = {group: Choice.of(group, values[group]) for group in _LEARNING_GROUPS}
    for choice in choices.values():
        choice.refuse_unknown_keys()
    train = read(TrainSettings, values["train"], "train")
    train = dataclasses.replace(train, augment=_augmentation(train.augment))
    if train.schedule == "cosine":
        train = dataclasses.replace(train, schedule_rounds=_cosine_rounds(train.schedule_rounds, top.rounds))
    evaluation = read(EvaluationSettings, values["evaluation"], "evaluation")
    learning = LearningSettings(**choices, train=train, evaluation=evaluation)
    federation = _federation(*(Choice.of(group, values[group]) for group in _FEDERATION_GROUPS))
    network = check_network(values)
    _check_together(network, federation)
    return Settings(top, network, federation, learning)


def _cosine_rounds(length: int | None, rounds: int | None) -> int:
    if rounds is None:
        raise InputError("train.schedule=cosine ends at a rate of 0, so the run must end by then too: set rounds.")
    if length is not None and rounds > length:
        raise InputError(
            f"train.schedule=cosine lowers the rate to 0 over train.schedule_rounds={length}, and rounds={rounds} "
            "would go past its end."
        )
    return length or rounds


def _augmentation(given: Any) -> Any:
    """Each `_target_` with its keys. A function may take the sample itself, which is no key."""
    if isinstance(given, list):
        return [_augmentation(item) for item in given]
    if not isinstance(given, dict):
        return given
    choice = Choice.of("train.augment", given)
    try:
        return choice.prepare()
    except InputError as error:
        if inspect.isclass(choice.target) or not isinstance(error.__cause__, MissingKeyError):
            raise
        return functools.partial(choice.target, **choice.values)


def _federation(
    federation: Choice, selection: Choice, aggregation: Choice, codec: Choice, downlink_codec: Choice
) -> FederationSettings:
    mode = federation.build(Mode)
    if isinstance(mode, Buffered) and mode.step is None and not aggregation.is_built_in:
        mode = dataclasses.replace(mode, step=1.0)  # the default step is fitted to the mean, not to a user's rule
    selection, quota = selection.split_off(Quota)
    aggregation, step = aggregation.split_off(ServerStep)
    rule = aggregation.build(Aggregation)
    merging = Merging(rule, rule, step.server_lr)
    if "server_lr" in keys_of(aggregation.target):  # it applies the rate itself, which only the server may
        merging = Merging(rule, aggregation.with_values(server_lr=1.0).build(), 1.0)
    if downlink_codec.is_built_in and "error_feedback" in downlink_codec.values:
        raise InputError(
            "downlink_codec.error_feedback has no effect: each download makes up for the last one's error."
        )
    codecs = codec.build(Codec), downlink_codec.build(Codec)
    wire = Wire(*codecs, mode.preloaded, mode.loss_tolerant, mode.download_bytes, mode.upload_bytes)
    return FederationSettings(mode, selection.build(Policy), quota, merging, wire)


def _check_together(network: NetworkSettings, federation: FederationSettings) -> None:
    world, wire = network.world, federation.wire
    if not world.clients:
        raise InputError("scenario: no node trains. Every node does, unless it is the server or has `trains: false`.")
    linked = {arc.src for arc in world.arcs}
    alone = [node.name for node in world.clients if node not in linked]
    if alone and not wire.download_bytes == wire.upload_bytes == 0:
        raise InputError(
            f"scenario: no link has {some(alone)} among its ends, so no model could reach them. Give each a link, or "
            "`trains: false` if it is only a station or a repeater."
        )
    if wire.loss_tolerant:
        _check_loss_tolerance(wire, network)
    federation.mode.check(world)


def _check_loss_tolerance(wire: Wire, network: NetworkSettings) -> None:
    if network.transport.name == "tcp":
        raise InputError("federation.loss_tolerant needs transport=ltp: TCP resends every byte that is lost.")
    if all(link.transport == "tcp" for link in network.world.links.values()):
        raise InputError("federation.loss_tolerant needs LTP, and every link has transport: tcp, which resends all.")
    if wire.upload_bytes is not None:
        raise InputError("federation.loss_tolerant needs the update's true bytes, so unset federation.upload_bytes.")
    if not isinstance(wire.codec, LossTolerant):
        raise InputError(
            f"federation.loss_tolerant needs a codec with reliable_bytes and lost_values, which "
            f"{type(wire.codec).__name__} lacks."
        )
