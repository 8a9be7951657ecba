"""Puts faster calls in the place of a graph's own. Each gives the same values, but for rounding."""

import functools
import math
from collections.abc import Callable, Collection
from typing import Any

import torch
from torch import Tensor, nn

from sagsin_cosim.learning.engines.graph import layers
from sagsin_cosim.learning.engines.graph.dropout import attention, dropout
from sagsin_cosim.learning.engines.graph.layers import Geometry, Pair
from sagsin_cosim.learning.engines.graph.nodes import PASS, Graph, Node, Slot
from sagsin_cosim.learning.engines.graph.rows import keep_rows
from sagsin_cosim.learning.engines.graph.winograd import Winograd, best_tile

CONVOLUTIONS = ("conv1d", "conv2d")
# A convolution is a matrix product up to this many output places for each output channel.
_GATHERED_PLACES = 3
# Queries. Torch's own attention spares memory where it has no dropout, but is slow on the small blocks of short texts.
_LONGEST_SPELLED_OUT = 256
# Their way back does not read their output, so it may be overwritten.
_OVERWRITABLE = {"conv2d", "linear", "batch_norm", "group_norm", "layer_norm", "add", "affine", "max_pool2d"}


def rewrite(graph: Graph, trimmed: Collection[str], transforms: bool) -> None:
    """The weights in `trimmed` will be given with only their live taps. `transforms` allows Winograd's."""
    _shorten_rectifiers(graph)
    sent = sent_weights(graph)
    for node in graph.nodes:
        first = node.argument(0, "input")
        if node.name == "view" and not any(
            isinstance(each, torch.dtype) for each in (*node.args, *node.kwargs.values())
        ):
            node.function = node.function if node.kwargs else Tensor.reshape  # maps no longer lie as they did
        elif node.name == "view_as":
            node.function = Tensor.reshape_as
        elif not isinstance(first, Slot) or not graph.shapes[first].numel():
            continue
        elif (layer := _layer_for(node, graph, trimmed, transforms)) is not None:
            weight, bias = node.argument(1, "weight"), None if node.name == "embedding" else node.argument(2, "bias")
            function = _on_flat_maps(layers.apply) if node.name == "conv1d" and not layer.takes_rows else layers.apply
            if weight in sent or weight not in graph.differentiable:
                node.become(function, first, weight, bias, layer, sent.get(weight), PASS)
        elif graph.dtypes[first] == torch.float32:
            _rewrite_unweighted(node, first, graph.shapes[first])
    keep_rows(graph)


def sent_weights(graph: Graph) -> dict[Slot, str]:
    """The trained weights that one of our layers is alone in reading, so that it makes their whole gradient."""
    uses, sent = graph.uses(), {}
    for node in graph.nodes:
        weight = node.argument(1, "weight")
        if _is_layer(node, graph) and uses[weight] == 1 and graph.names.get(weight) in graph.reached:
            sent[weight] = graph.names[weight]
    return sent


def _is_layer(node: Node, graph: Graph) -> bool:
    if node.name not in (*CONVOLUTIONS, "linear", "embedding"):
        return False
    x, weight = node.argument(0, "input"), node.argument(1, "weight")
    if graph.dtypes[weight] != torch.float32 or not graph.shapes[x].numel() or not graph.shapes[weight].numel():
        return False
    if node.name in CONVOLUTIONS:
        return geometry_of(node, graph) is not None
    bias = node.argument(2, "bias") if node.name == "linear" else None
    has_plain_bias = bias is None or graph.shapes[bias] == graph.shapes[weight][:1]
    return len(graph.shapes[weight]) == 2 and has_plain_bias and not node.kwargs.get("scale_grad_by_freq")


def geometry_of(node: Node, graph: Graph) -> Geometry | None:
    """None for a convolution that is left to torch."""
    shape, kernel = graph.shapes[node.argument(0, "input")], graph.shapes[node.argument(1, "weight")][2:]
    if len(shape) != len(kernel) + 2:
        return None

    def pair(value: Any, flat: int) -> Pair:
        values = [value] if isinstance(value, int) else list(value)
        return (flat, values[0]) if len(kernel) == 1 else (values[0], values[-1])

    sides, dilation = pair(kernel, 1), pair(node.argument(5, "dilation", 1), 1)
    padding = node.argument(4, "padding", 0)
    if padding == "same":
        spans = [spacing * (side - 1) for spacing, side in zip(dilation, sides, strict=True)]
        if any(span % 2 for span in spans):
            return None
        padding = [span // 2 for span in spans[-len(kernel) :]]
    stride, padding = pair(node.argument(3, "stride", 1), 1), pair(0 if padding == "valid" else padding, 0)
    return Geometry(pair(shape[2:], 1), sides, stride, padding, dilation, node.argument(6, "groups", 1))


def _layer_for(node: Node, graph: Graph, trimmed: Collection[str], transforms: bool) -> layers.Layer | None:
    if not _is_layer(node, graph):
        return None
    weight = node.argument(1, "weight")
    if node.name == "linear":
        return layers.Linear()
    if node.name == "embedding":
        padding = node.argument(2, "padding_idx")
        return layers.Lookup(None if padding is None else padding % graph.shapes[weight][0])
    geometry, (samples, channels, *sides) = geometry_of(node, graph), graph.shapes[node.outputs[0]]
    assert geometry
    depth = graph.shapes[weight][1]
    if transforms and (tile := best_tile(geometry, samples, depth, channels)):
        return Winograd(geometry, samples, tile, depth + channels)
    is_small = samples * math.prod(sides) <= _GATHERED_PLACES * channels or geometry.has_idle_taps()
    if geometry.groups == 1 and (is_small or geometry.kernel == (1, 1)):
        return layers.Gathering(geometry, samples, graph.names.get(weight) in trimmed)
    return layers.Sliding(geometry)


def _rewrite_unweighted(node: Node, first: Slot, shape: torch.Size) -> None:
    if node.function is nn.functional.dropout and node.draw is not None:
        node.become(dropout, first, node.kwargs["p"], PASS)
    elif node.name == "scaled_dot_product_attention" and not node.kwargs.get("enable_gqa"):
        given = [node.argument(*each) for each in enumerate(("query", "key", "value", "attn_mask"))]
        given.append(node.argument(4, "dropout_p", 0))
        if given[4] == 1 or (not given[4] and shape[-2] > _LONGEST_SPELLED_OUT):
            return
        scale = shape[-1] ** -0.5 if node.kwargs.get("scale") is None else node.kwargs["scale"]
        node.become(attention, *given, node.argument(5, "is_causal", False), scale, PASS)
    elif node.name in ("max_pool2d", "conv2d", "conv_transpose2d") and len(shape) == 4 and node.args:
        node.function = functools.partial(_on_channels_last, node.function)
    elif node.function is nn.functional.batch_norm:
        given = [node.kwargs[name] for name in ("weight", "bias", "training", "momentum", "eps")]
        node.become(torch.batch_norm, first, *given[:2], *node.args[1:3], *given[2:], False)
    elif node.function is nn.functional.group_norm and len(shape) == 3:
        node.function = _on_flat_maps(node.function)
    elif node.function is nn.functional.max_pool1d and len(shape) == 3:
        size, stride = node.argument(1, "kernel_size"), node.argument(2, "stride")
        given = [size, stride or size, node.argument(3, "padding", 0), node.argument(4, "dilation", 1)]
        pairs = [(flat, v if isinstance(v, int) else v[0]) for flat, v in zip((1, 1, 0, 1), given, strict=True)]
        pool = _on_flat_maps(functools.partial(_on_channels_last, torch.max_pool2d))
        node.become(pool, first, *pairs, node.argument(5, "ceil_mode", False))


def _on_channels_last(function: Callable[..., Tensor], x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    return function(layers.channels_last(x), *args, **kwargs)


def _on_flat_maps(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Torch's channels-last kernels take only maps, so a series becomes one of height 1."""
    return lambda x, *args, **kwargs: function(x.unsqueeze(2), *args, **kwargs).squeeze(2)


def _shorten_rectifiers(graph: Graph) -> None:
    """ReLU goes after a max-pool that follows it, where it has fewer values, and works in place where it can."""
    uses = graph.uses()
    makers = {slot: node for node in graph.nodes for slot in node.outputs}
    for pool in (node for node in graph.nodes if node.name in ("max_pool1d", "max_pool2d") and node.args):
        relu = makers.get(between := pool.args[0])
        if not relu or relu.name != "relu" or not relu.args or not uses[between] == uses[relu.args[0]] == 1:
            continue
        follows = graph.nodes.index(pool) == graph.nodes.index(relu) + 1  # or its input might change in between
        if follows and relu.tracks_gradients and pool.tracks_gradients and len(pool.outputs) == 1:
            graph.shapes[between] = graph.shapes[pool.outputs[0]]
            relu.name, pool.name, relu.kwargs = pool.name, relu.name, pool.kwargs
            relu.function, relu.args = pool.function, (relu.args[0], *pool.args[1:])
            pool.become(torch.relu, between)
    for relu in (node for node in graph.nodes if node.name == "relu" and node.args and node.tracks_gradients):
        maker = makers.get(x := relu.args[0])
        if maker and maker.name in _OVERWRITABLE and uses[x] == 1:
            relu.become(torch.relu_, x)
