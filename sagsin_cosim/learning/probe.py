"""Finds out what a module does, by running copies of it on a few of the server's test samples."""

import copy
from collections import Counter
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from sagsin_cosim.errors import InputError

_SAMPLES = 3


@dataclass(frozen=True)
class Traits:
    flops: float  # of the forward and backward pass of one sample
    changing_buffers: list[str]
    mixing_layer: str | None  # one whose output for a sample depends on other samples
    random: bool
    plain_linears: list[str]  # layers that see one row a sample, once, and whose weight has no other use


def probe(module: nn.Module, samples: Tensor, classes: int) -> Traits:
    """Draws from torch's global generator. Lazy layers of `module` get their shapes."""
    x = samples[torch.arange(_SAMPLES) % len(samples)]
    _check_output(module, x, classes)
    if not any(parameter.requires_grad for parameter in module.parameters()):
        raise InputError("model: it has no trainable parameters.")

    trial = copy.deepcopy(module).train()
    calls: Counter[str] = Counter()
    one_row: set[str] = set()
    products = 0.0

    def watch(name: str, layer: nn.Module, inputs: tuple[Any, ...], output: Any) -> Tensor | None:
        nonlocal products
        calls[name] += 1
        products += _products(layer, inputs, output) / _SAMPLES
        if type(layer) is not nn.Linear or not inputs or inputs[0].shape[:-1] != (_SAMPLES,):
            return None
        one_row.add(name)
        # With this use cut off, a weight that still has a gradient is used somewhere else as well.
        return nn.functional.linear(inputs[0], layer.weight.detach(), layer.bias)

    for name, layer in trial.named_modules():
        layer.register_forward_hook(lambda *seen, name=name: watch(name, *seen))
    state = torch.get_rng_state()
    output = trial(x.clone())
    random = not torch.equal(state, torch.get_rng_state())
    if output.requires_grad:
        output.sum().backward()

    weights = dict(trial.named_parameters())
    hooked = {name for name, layer in module.named_modules() if layer._forward_hooks}
    buffers = [
        name
        for name, before in module.named_buffers()
        if before.is_floating_point() and not torch.equal(before, trial.get_buffer(name))
    ]
    mixing = [name for name, layer in trial.named_modules() if isinstance(layer, _BatchNorm) and layer.training]
    shared = Counter(id(weight) for _, weight in trial.named_parameters(remove_duplicate=False))
    return Traits(
        flops=6 * max(1, products, sum(weight.numel() for weight in weights.values() if weight.ndim > 1)),
        changing_buffers=buffers,
        mixing_layer=next(iter(mixing + buffers), None),
        random=random,
        plain_linears=[
            name
            for name in sorted(one_row - hooked)
            if calls[name] == 1
            and (weight := weights.get(f"{name}.weight")) is not None
            and weight.requires_grad
            and weight.grad is None
            and shared[id(weight)] == 1
        ],
    )


def _check_output(module: nn.Module, x: Tensor, classes: int) -> None:
    try:
        with torch.no_grad():
            output = module.eval()(x.clone())
    except (RuntimeError, ValueError, TypeError, IndexError) as error:
        raise InputError(f"model: it fails on float32 samples of shape {tuple(x.shape[1:])}: {error}") from error
    if not isinstance(output, Tensor) or output.ndim != 2 or len(output) != len(x) or output.shape[1] < classes:
        found = f"shape {tuple(output.shape)}" if isinstance(output, Tensor) else f"a {type(output).__name__}"
        raise InputError(f"model: for {len(x)} samples it must give logits of shape {len(x), classes}, not {found}.")


def _products(layer: nn.Module, inputs: tuple[Any, ...], output: Any) -> float:
    """How many times one call of this layer multiplies by a weight."""
    if isinstance(layer, nn.Linear | nn.Conv1d | nn.Conv2d | nn.Conv3d):
        return output.numel() * layer.weight[0].numel()
    if isinstance(layer, nn.RNNBase | nn.MultiheadAttention) and inputs and isinstance(inputs[0], Tensor):
        return inputs[0].shape[:-1].numel() * sum(weight.numel() for weight in layer.parameters() if weight.ndim > 1)
    return 0
