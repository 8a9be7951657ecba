"""Transfers under way: each calls back when it ends, and is kept for the next tally."""

import itertools
from collections.abc import Callable, Iterable
from typing import Any

from sagsin_cosim.federation.steps import Direction, Ended, Stop, Tally
from sagsin_cosim.network.protocol import Network
from sagsin_cosim.network.records import Outcome, Send
from sagsin_cosim.world.model import FOREVER_NS


class Exchange:
    def __init__(self, network: Network, end_ns: int) -> None:
        self.network = network
        self.end_ns = end_ns
        self.round = 1  # the global update under way
        self.dead: set[str] = set()
        self._ids = itertools.count(1)
        self._open: dict[int, tuple[Send, int, Direction, Callable[[Outcome], None]]] = {}
        self._waking = 0
        self._payers: dict[int, int] = {}
        self._ended: list[Ended] = []
        self._charged: list[int] = []
        self._deaths: list[tuple[str, int]] = []

    @property
    def now_ns(self) -> int:
        return self.network.now_ns

    @property
    def busy(self) -> bool:
        return bool(self._open)

    def send(self, direction: Direction, on_end: Callable[[Outcome], None], **fields: Any) -> int:
        send = Send(id=next(self._ids), **fields)
        self._open[send.id] = send, self.round, direction, on_end
        self._waking += send.wakes
        self.network.send(send)
        return send.id

    def charge_on_start(self, transfer_id: int, client: int) -> None:
        """An upload spends privacy once it starts, whether or not it arrives."""
        self._payers[transfer_id] = client

    def wait(self, until_ns: int, *, for_all: bool = False) -> None:
        """Run to the end of the next waking transfer, or of all of them, but not past `until_ns`."""
        if self.now_ns >= self.end_ns:
            raise Stop("max_time_s")
        until_ns = min(until_ns, self.end_ns)
        self._advance(until_ns if until_ns < FOREVER_NS else None, self._waking if for_all else 1)

    def cancel(self, transfer_ids: Iterable[int] | None = None) -> None:
        """End these transfers now, or all. Their callbacks have run when this returns."""
        still_open = [each for each in (self._open if transfer_ids is None else transfer_ids) if each in self._open]
        for transfer_id in still_open:
            self.network.cancel(transfer_id)
        if still_open:
            self._advance(self.now_ns, 1)

    def tally(self) -> Tally:
        tally = Tally(self.now_ns, self._ended, self._charged, self._deaths, self.network.usage(), len(self._open))
        self._ended, self._charged, self._deaths = [], [], []
        return tally

    def _advance(self, until_ns: int | None, count: int) -> None:
        progress = self.network.advance(until_ns, count)
        self._deaths += progress.deaths
        self.dead.update(name for name, _ in progress.deaths)
        self._charged += [self._payers[each] for each in progress.started if each in self._payers]
        undelivered = {outcome.id for outcome in progress.outcomes if outcome.status != "delivered"}
        for outcome in progress.outcomes:
            send, round_number, direction, on_end = self._open.pop(outcome.id)
            self._waking -= send.wakes
            self._payers.pop(outcome.id, None)
            # An upload whose download never arrived did not exist, and a node's own update crosses no link.
            if send.after not in undelivered and send.src != send.dst:
                self._ended.append(Ended(send, outcome, round_number, direction))
            on_end(outcome)
