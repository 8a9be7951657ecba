"""Keeps maps as a matrix with a row a place, from one matrix product to the next.

Each call to torch lets another thread take the interpreter, which on small maps costs more than the call. So the
calls that would only change a tensor's shape there and back are left out.
"""

import torch
from torch import Tensor

from sagsin_cosim.learning.engines.graph import layers
from sagsin_cosim.learning.engines.graph.dropout import dropout
from sagsin_cosim.learning.engines.graph.nodes import Graph, Node, Slot

_BY_VALUE = {"relu", "relu6", "hardtanh", "leaky_relu", "elu", "gelu", "silu", "hardswish", "tanh", "sigmoid"}
_FLATTENING = {"flatten", "view", "reshape"}


def keep_rows(graph: Graph) -> None:
    """Call it last. Afterwards a slot's shape may be that of its maps, though it holds rows."""
    nodes: list[Node] = []
    in_rows: set[Slot] = set()

    def converted(slot: Slot, to_rows: bool) -> Slot:
        if (slot in in_rows) == to_rows:
            return slot
        other = graph.new_slot_like(slot)
        given = (slot,) if to_rows else (slot, graph.shapes[slot])
        nodes.append(Node("", _to_rows if to_rows else _to_maps, given, {}, [other], is_ours=True))
        if to_rows:
            in_rows.add(other)
        return other

    for node in graph.nodes:
        maps = _maps_taken_as_rows(node, graph, in_rows)
        others = {slot: converted(slot, False) for slot in node.reads if slot not in maps}
        node.replace_slots(others | {slot: converted(slot, True) for slot in maps})
        if maps:
            node.is_ours = True
            in_rows.update(node.outputs)
        elif node.name in _FLATTENING and node.args and _is_flattened_map(node, graph):
            # Its gradient then comes back channels-last, as the calls before it work fastest on.
            node.args = (converted(converted(node.args[0], True), False), *node.args[1:])
        nodes.append(node)
    graph.output, graph.nodes = converted(graph.output, False), nodes


def _maps_taken_as_rows(node: Node, graph: Graph, in_rows: set[Slot]) -> list[Slot]:
    """Empty if the node must have them as they were."""
    if node.function is layers.apply:
        return [node.args[0]] if node.args[3].takes_rows else []
    if not node.args or not isinstance(first := node.args[0], Slot):
        return []
    if node.name == "add" and len(node.args) == 2 == len(node.reads) and not node.kwargs:
        are_alike = all(table[first] == table[node.args[1]] for table in (graph.shapes, graph.dtypes))
        if are_alike and in_rows.intersection(node.args) and node.tracks_gradients:
            node.function = torch.add
            return list(node.args)
    if node.function is torch.batch_norm and len(graph.shapes[first]) == 3:  # which has no fast kernel for a series
        return [first]
    is_by_channel = node.name in _BY_VALUE or node.function in (dropout, torch.batch_norm)
    return [first] if is_by_channel and first in in_rows and first not in node.reads[1:] else []


def _is_flattened_map(node: Node, graph: Graph) -> bool:
    shape, flat = graph.shapes[x := node.args[0]], graph.shapes[node.outputs[0]]
    return len(shape) == 4 and len(flat) == 2 and shape[2] * shape[3] > 1 < shape[1] and x in graph.differentiable


def _to_rows(maps: Tensor) -> Tensor:
    return maps.movedim(1, -1).reshape(-1, maps.shape[1])


def _to_maps(rows: Tensor, shape: torch.Size) -> Tensor:
    return rows.view(shape[0], *shape[2:], shape[1]).movedim(-1, 1)
