"""A run's workers on the cluster: starts them as there is work and room, and replaces those that are lost."""

import math
import socket
import struct
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import ray
from ray import exceptions

from sagsin_cosim.core.background import in_background
from sagsin_cosim.core.errors import InputError, MachineError, SagsinError
from sagsin_cosim.learning.hosts.parcel import Parcel
from sagsin_cosim.learning.hosts.remote import Worker

ATTEMPTS = 3  # at one cohort, and at starting workers
_POLL_S = 0.25
_CENSUS_EVERY_S = 1
_SILENCE_S = 20  # after 60, Ray ends this process

# Told how a call ended: with None, with the exception that it raised, or with a `Lost`.
Outcome = Callable[[BaseException | None], None]


class Lost(Exception):
    """A worker or its node has died, which is no answer to what it was asked."""


@dataclass(eq=False)
class _Member:
    actor: Any
    failed_starts: int  # of the pool, when it was asked for
    is_placed: bool = False
    is_loaded: bool = False
    call: Any = None  # the one that it is busy with
    outcome: Outcome | None = None


def read(reference: Any) -> Any:
    """Raises what the call raised, as itself, or `Lost`."""
    try:
        return ray.get(reference)
    except exceptions.RayTaskError as error:
        cause = error.cause
        if not isinstance(cause, SagsinError | exceptions.RayError):
            cause.add_note(f"On a worker:\n{error}")
    except exceptions.RayError as error:
        cause = error
    if getattr(cause, "actor_init_failed", False) or isinstance(cause, exceptions.RuntimeEnvSetupError):
        raise InputError(f"engine=ray: a worker cannot start. Install the same sagsin-cosim on every node.\n{cause}")
    raise Lost(str(cause)) if isinstance(cause, exceptions.RayError) else cause


@contextmanager
def blaming_cluster() -> Iterator[None]:
    try:
        yield
    except exceptions.RayError as error:
        raise MachineError(f"engine=ray: {type(error).__name__}: {error}") from error


class Pool:
    def __init__(self, parcel: Parcel, most: int | None, gpus: float, wait_s: float) -> None:
        self._most, self._gpus, self._wait_s = most, gpus, wait_s
        with blaming_cluster():
            self._nodes: list[dict[str, Any]] = ray.nodes()
            here = ray.get_runtime_context().get_node_id()
            self._own_node = next(node for node in self._nodes if node["NodeID"] == here)
            self._versions, self._contents = parcel.versions, self.store(parcel.contents)
        self._kind = ray.remote(num_cpus=1, num_gpus=gpus, scheduling_strategy="SPREAD")(Worker)
        self._members: list[_Member] = []
        self._failed_starts = 0  # in a row. Workers that were asked for together count once
        self._roomless_s = 0.0
        self._census: Future[list[dict[str, Any]]] | None = None
        self._census_age_s = 0.0  # in time spent waiting, so that a process which was suspended blames nobody

    @property
    def size(self) -> int:
        return sum(member.is_loaded for member in self._members)

    @property
    def has_idle(self) -> bool:
        return any(member.call is None for member in self._members)

    def store(self, value: Any) -> Any:
        """Returns a reference, by which a node fetches it once for all of its workers."""
        self._watch_own_node()
        return ray.put(value)

    def grow(self, useful: int) -> None:
        """Workers that it asks for beyond the cluster's room wait there, which is what an autoscaler looks for."""
        if self._contents is None or not ray.is_initialized():  # the next call to Ray would start a cluster
            raise MachineError("engine=ray: the connection to the cluster was closed before the run had ended.")
        for _ in range(min(useful, self._most or max(self._room(), 1)) - len(self._members)):
            self._members.append(member := _Member(self._kind.remote(), self._failed_starts))
            member.call = member.actor.greet.remote()

    def train(self, arguments: Sequence[Any], outcome: Outcome) -> Any:
        """Gives an idle worker a cohort. Returns a reference to its updates."""
        member = next(member for member in self._members if member.call is None)
        member.call, updates = member.actor.train.options(num_returns=2).remote(*arguments)
        member.outcome = outcome
        return updates

    def wait(self, wanted: list[Any]) -> list[Any]:
        """For a moment, or until something happens. Returns those of `wanted` that have reached this node."""
        calls, began_at = {member.call: member for member in self._members if member.call}, time.monotonic()
        # Ray lends out the CPU of a task that waits here, so a sweep's jobs cannot take all the room themselves.
        ready, _ = ray.wait([*calls, *wanted], timeout=_POLL_S)
        waited_s = min(time.monotonic() - began_at, 2 * _POLL_S)
        self._watch_own_node()
        for call in calls.keys() & ready:
            self._settle(calls[call])
        self._watch_cluster(waited_s)
        self._watch_room(waited_s)
        return [each for each in ready if each not in calls]

    def close(self) -> None:
        """Ray ends a worker that nothing refers to only once its call is over."""
        members, self._members, self._contents = self._members, [], None
        if ray.is_initialized() and self._census_age_s < _SILENCE_S:
            for member in members:
                ray.kill(member.actor)
            wait([self._census] if self._census else [], _POLL_S)  # it needs the connection

    def _settle(self, member: _Member) -> None:
        call, outcome, member.call, member.outcome = member.call, member.outcome, None, None
        failure: Exception | None = None
        try:
            read(call)
        except Lost as lost:
            self._drop(member, failure := lost)
        except Exception as error:
            if not outcome:
                self._dismiss(member)
                raise
            failure = error
        if outcome:
            outcome(failure)
        elif not failure and not member.is_placed:
            member.is_placed = True
            member.call = member.actor.load.remote(self._versions, self._contents, self._gpus > 0)
        elif not failure and not member.is_loaded:
            member.is_loaded, self._failed_starts = True, 0

    def _dismiss(self, member: _Member) -> None:
        self._members.remove(member)
        ray.kill(member.actor)  # one that is only out of reach must not train on

    def _drop(self, member: _Member, lost: Lost) -> None:
        self._dismiss(member)
        # Idle workers may have died with it, and a cohort would be blamed for each that it was given to.
        for other in self._members:
            other.call = other.call or other.actor.greet.remote()
        if not member.is_loaded:
            self._failed_starts = max(self._failed_starts, member.failed_starts + 1)
            if self._failed_starts >= ATTEMPTS:
                raise MachineError(
                    f"engine=ray: workers died {ATTEMPTS} times in a row as they started. If their nodes ran out of"
                    f" memory, lower engine.workers. The last time, Ray said: {lost}"
                )

    def _room(self) -> int:
        nodes = (node["Resources"] for node in self._nodes if node["Alive"])
        if not self._gpus:
            return sum(int(node.get("CPU", 0)) for node in nodes)
        on_a_card = math.floor(1 / self._gpus)
        return sum(int(min(node.get("CPU", 0), node.get("GPU", 0) * on_a_card)) for node in nodes)

    def _watch_own_node(self) -> None:
        """Ray ends a process without a word if it uses the object store of a node that has died."""
        address = self._own_node["NodeManagerAddress"], self._own_node["NodeManagerPort"]
        try:
            with socket.create_connection(address, _SILENCE_S) as call:
                call.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))  # leaves no port in use
        except OSError as error:
            raise MachineError(f"engine=ray: the cluster is gone: its node on this machine says '{error}'.") from error

    def _watch_cluster(self, waited_s: float) -> None:
        """Asks on another thread, as a call to a head that is gone does not return."""
        self._census_age_s += waited_s
        if self._census is None:
            if self._census_age_s >= _CENSUS_EVERY_S:
                self._census, self._census_age_s = in_background(ray.nodes), 0
        elif self._census.done():
            census, self._census = self._census, None
            if not census.exception():
                self._nodes, self._census_age_s = census.result(), 0
            else:
                self._census = in_background(ray.nodes)
        if self._census_age_s >= _SILENCE_S:
            raise MachineError(f"engine=ray: the cluster is gone: its head has not answered for {_SILENCE_S} s.")

    def _watch_room(self, waited_s: float) -> None:
        self._roomless_s = 0 if any(member.is_placed for member in self._members) else self._roomless_s + waited_s
        if self._roomless_s > self._wait_s:
            self._roomless_s = 0
            needs = f"a CPU and {self._gpus:g} of a GPU" if self._gpus else "a CPU"
            cause = "Other work holds all that would do" if self._room() else "No node has that"
            raise MachineError(
                f"engine=ray: for {self._wait_s:g} s the cluster had no room for a worker, which needs {needs}."
                f" {cause}: see `ray status`. To wait longer, raise engine.wait."
            )
