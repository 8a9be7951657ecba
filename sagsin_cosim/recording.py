"""Turns what the network and the world know into the plain records of a run's folder."""

from typing import Any

from sagsin_cosim.network.records import Outcome, Send, Usage
from sagsin_cosim.results.folder import RunFolder
from sagsin_cosim.results.records import ClientRecord, Direction, TransferRecord
from sagsin_cosim.world.model import Node, World


def transfer_record(send: Send, outcome: Outcome, round_number: int = 0, direction: Direction = "") -> TransferRecord:
    return TransferRecord(
        round=round_number,
        src=send.src,
        dst=send.dst,
        bytes=send.size_bytes,
        start_ns=outcome.start_ns,
        end_ns=outcome.end_ns,
        status=outcome.status,
        retransmitted_bytes=outcome.retransmitted_bytes,
        wait_contact_ns=outcome.wait_contact_ns,
        transmit_ns=outcome.transmit_ns,
        propagation_ns=outcome.propagation_ns,
        recovery_ns=outcome.recovery_ns,
        queue_ns=outcome.queue_ns,
        direction=direction,
        compute_ns=send.compute_ns,
        started=outcome.started,
        lost_bytes=sum(past - first for first, past in outcome.lost_ranges),
        reason=outcome.reason,
        route=" > ".join(outcome.route),
    )


def _energy_parts_j(usage: Usage, node: Node) -> dict[str, float]:
    return {part: getattr(usage, part)[node.index] for part in ("transmit_j", "receive_j", "idle_j", "compute_j")}


def total_energy_j(usage: Usage) -> float:
    """What all nodes have drawn since time 0."""
    return sum(map(sum, (usage.transmit_j, usage.receive_j, usage.idle_j, usage.compute_j)))


def client_record(node: Node, usage: Usage, **fields: Any) -> ClientRecord:
    """`fields` are the record's counts, privacy figures and `died_ns`; its name, kind and energy come from here."""
    parts: dict[str, Any] = _energy_parts_j(usage, node)
    return ClientRecord(name=node.name, kind=node.kind, energy_j=sum(parts.values()), **parts, **fields)


def record_world(folder: RunFolder, world: World, usage: Usage, end_ns: int) -> None:
    """Write the nodes, links, contacts and ground tracks of a run that ended at `end_ns`. Call before `finish`."""
