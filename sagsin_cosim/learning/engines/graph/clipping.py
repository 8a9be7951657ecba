"""Each sample's gradient from one pass over a whole batch, for graphs in which no call lets a sample reach another."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from sagsin_cosim.learning.engines.gradients import Term, Whole, clip_factors, squared_norms
from sagsin_cosim.learning.engines.graph.layers import InOrder, Outer, Slid, Taps
from sagsin_cosim.learning.engines.graph.nodes import SAMPLES, Graph, Node, Slot, UnsuitedError
from sagsin_cosim.learning.engines.graph.rewriting import CONVOLUTIONS, sent_weights

# These keep samples apart if their inputs and output all have the samples along the first axis.
_APART = {
    *("relu", "relu6", "hardtanh", "leaky_relu", "elu", "selu", "gelu", "silu", "mish", "hardswish", "hardsigmoid"),
    *("tanh", "sigmoid", "softplus", "abs", "neg", "square", "clone", "contiguous", "float", "dropout", "dropout2d"),
    *("max_pool1d", "max_pool2d", "avg_pool1d", "avg_pool2d", "adaptive_avg_pool1d", "adaptive_avg_pool2d"),
    *("adaptive_max_pool1d", "adaptive_max_pool2d", "interpolate", "group_norm", *CONVOLUTIONS),
    *("flatten", "unflatten", "view", "reshape", "squeeze", "unsqueeze"),
}
_ARITHMETIC = {"add", "radd", "iadd", "sub", "rsub", "isub", "mul", "rmul", "imul", "div", "truediv", "itruediv"}
_ALONG_AXES = {"mean", "sum", "amax", "softmax", "log_softmax", "cat", "concat"}
_MOST_PATCH_VALUES = 2**17  # of a sample. Past it, a call for each sample is cheaper than laying out its patches
_NORMS = {nn.functional.group_norm, nn.functional.layer_norm, nn.functional.batch_norm}


def refuse_mixing(graph: Graph) -> None:
    """It goes by the calls and not by trial, as a mixing might show only for some samples."""
    count, of_samples = graph.shapes[SAMPLES][0], {SAMPLES}
    for node in graph.nodes:
        if read := [slot for slot in node.reads if slot in of_samples]:
            has_rows = all(graph.shapes[slot][:1] == (count,) for slot in node.outputs)
            if not (has_rows and _keeps_apart(node, read, graph)):
                raise UnsuitedError(f"{node.name} may mix samples.")
            of_samples.update(node.outputs)
    for node in graph.nodes:
        if any(graph.names.get(slot) in graph.reached for slot in node.reads) and of_samples.isdisjoint(node.outputs):
            raise UnsuitedError(f"{node.name} reads a weight and no sample.")


def _keeps_apart(node: Node, read: list[Slot], graph: Graph) -> bool:
    rank = len(graph.shapes[read[0]])
    if node.name in _ARITHMETIC:
        return all(len(graph.shapes[slot]) == len(graph.shapes[node.outputs[0]]) for slot in read)
    if node.name in _ALONG_AXES:
        axes = node.argument(1, "dim")
        axes = [axes] if type(axes) is int else axes
        return isinstance(axes, list | tuple) and bool(axes) and all(axis % rank for axis in axes)
    if not node.args or read != [node.args[0]]:
        return False
    if node.name == "getitem":
        index = node.args[1] if isinstance(node.args[1], tuple) else ()
        return index[:1] == (slice(None),) and all(type(each) in (slice, int, type(None)) for each in index)
    if node.name == "permute":
        order = node.kwargs.get("dims") or node.args[1:]
        return bool((order[0] if isinstance(order[0], int) else order[0][0]) % rank == 0)
    if node.name == "transpose":
        return bool(node.argument(1, "dim0") % rank and node.argument(2, "dim1") % rank)
    if node.name in CONVOLUTIONS:
        return rank == len(graph.shapes[node.argument(1, "weight")])
    if node.name == "pad":
        return len(node.argument(1, "pad")) < 2 * rank
    if node.function is nn.functional.layer_norm:
        return len(node.argument(1, "normalized_shape")) < rank
    if node.function is nn.functional.batch_norm:
        return not node.kwargs["training"]
    return node.name in _APART or (node.name == "linear" and rank > 1)


def own_copies(graph: Graph) -> dict[Slot, str]:
    """The gains and shifts that each sample must have a copy of. Call it before `rewrite`."""
    uses, copied = graph.uses(), {}
    for node in graph.nodes:
        for slot in _gain_and_shift(node):
            if graph.names.get(slot) in graph.reached and uses[slot] == 1:
                copied[slot] = graph.names[slot]
    if graph.reached != {*sent_weights(graph).values(), *copied.values()}:
        raise UnsuitedError("A parameter is neither a layer's weight, nor a gain or a shift.")
    return copied


def _gain_and_shift(node: Node) -> tuple[Any, Any]:
    if node.function in _NORMS:
        return node.kwargs["weight"], node.kwargs["bias"]
    return None, node.argument(2, "bias") if node.name in (*CONVOLUTIONS, "linear") else None


def apply_copies_apart(graph: Graph, copied: dict[Slot, str]) -> None:
    """Takes them out of the calls that had them, and applies them in a call of their own."""
    nodes = []
    for node in graph.nodes:
        nodes.append(node)
        if not any(slot in copied for slot in _gain_and_shift(node)):
            continue
        given, (output,) = _gain_and_shift(node), node.outputs
        node.outputs = [bare := graph.new_slot_like(output)]
        if node.function in _NORMS:
            node.kwargs |= {"weight": None, "bias": None}
        elif len(node.args) > 2:
            node.args = (*node.args[:2], None, *node.args[3:])
        else:
            node.kwargs["bias"] = None
        rank, features = len(graph.shapes[output]), next(graph.shapes[slot] for slot in given if slot is not None)
        ones = (1,) * (rank - 1 - len(features))
        shape = (-1, *ones, *features) if node.name in ("linear", "layer_norm") else (-1, *features, *ones)
        nodes.append(Node("affine", _scale_and_shift, (bare, *given, shape), {}, [output]))
    graph.nodes = nodes


def _scale_and_shift(x: Tensor, gain: Tensor | None, shift: Tensor | None, shape: tuple[int, ...]) -> Tensor:
    if gain is None:
        assert shift is not None
        return x + shift.view(shape)
    scaled = x * gain.view(shape)
    return scaled if shift is None else scaled.add_(shift.view(shape))


class BySample(NamedTuple):
    """One parameter's gradients."""

    squares: Tensor  # of each sample's norm
    parts: list[Tensor]  # what they are made of, each with a row a sample
    weighted: Callable[[Tensor], Term]  # their sum, from a factor for each


def of_each(values: Tensor) -> BySample:
    """From the gradients themselves."""
    rows = values.reshape(len(values), -1).contiguous()
    return BySample(squared_norms([rows])[0], [rows], lambda by: Whole((by @ rows).view(1, *values.shape[1:])))


def _in_order(rows: Tensor) -> BySample:
    return BySample(squared_norms([rows])[0], [rows], lambda factors: InOrder(factors @ rows))


def of_term(term: Any, samples: int) -> BySample:
    """From what a layer sent for the whole batch."""
    if isinstance(term, Slid):
        return _of_slid(term)
    if isinstance(term, Taps):
        found = of_term(term.live, samples)
        return found._replace(weighted=lambda factors: Taps(found.weighted(factors), term.window))
    return _of_rows(*(part.reshape(samples, -1, part.shape[-1]) for part in term))


def _of_slid(term: Slid) -> BySample:
    x, change, (_, kernel, stride, padding, dilation, groups) = term.x, term.change, term.geometry
    if groups > 1 or change.shape[2:].numel() * term.weight[0].numel() > _MOST_PATCH_VALUES:
        alone = (term._replace(x=a, change=b) for a, b in zip(x.split(1), change.split(1), strict=True))
        return _in_order(torch.stack([each.gradient(1).permute(0, 2, 3, 1).flatten() for each in alone]))
    patches = x.permute(0, 2, 3, 1)
    if any(padding):
        patches = nn.functional.pad(patches, (0, 0, padding[1], padding[1], padding[0], padding[0]))
    for axis in 0, 1:
        patches = patches.unfold(1 + axis, dilation[axis] * (kernel[axis] - 1) + 1, stride[axis])
    patches = patches[..., :: dilation[0], :: dilation[1]].movedim(3, -1)
    return _of_rows(patches.flatten(3).flatten(1, 2), change.permute(0, 2, 3, 1).flatten(1, 2))


def _of_rows(inputs: Tensor, deltas: Tensor) -> BySample:
    """A sample's gradient is the sum over its rows of delta ⊗ input. With few rows its norm is cheaper than itself."""
    (_, rows, width), outputs = inputs.shape, deltas.shape[2]
    if rows > 1 and 4 * rows * (width + outputs) > width * outputs:
        return _in_order((deltas.mT @ inputs).flatten(1))
    # In float64, since terms that cancel would leave a norm too low.
    grams = [(wide := part.double()) @ wide.mT for part in (inputs, deltas)]
    squares = (grams[0] * grams[1]).sum((1, 2)).clamp_(min=1e-33).float()
    inputs, deltas = inputs.clone(), deltas.clone()  # others read them too, and they may be wiped

    def weighted(factors: Tensor) -> Term:
        return Outer(inputs.reshape(-1, width), (deltas * factors[:, None, None]).reshape(-1, outputs))

    return BySample(squares, [inputs, deltas], weighted)


def clipped_terms(found: dict[str, BySample], clip: float, shares: Tensor) -> dict[str, Term]:
    squares = functools.reduce(torch.add, (each.squares for each in found.values()))
    factors = clip_factors(squares, clip, *(part for each in found.values() for part in each.parts)) * shares
    return {name: each.weighted(factors) for name, each in found.items()}
