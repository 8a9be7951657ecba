"""`train.freeze`, and the name patterns that it shares with `train.fresh`."""

import fnmatch
import functools
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from sagsin_cosim.core.errors import InputError, nearest_hint
from sagsin_cosim.learning.models.replica import is_scripted, separate_copy_of

_STATISTICS = ("running_mean", "running_var")


def chosen_names(key: str, patterns: Sequence[str], names: Collection[str], head: Callable[[], str]) -> set[str]:
    """Each pattern adds what it matches, or takes that out if it starts with `-`. `head` finds that layer's name."""
    chosen = set(names) if patterns[0].startswith("-") else set()
    for signed in patterns:
        pattern = signed.removeprefix("-")
        found = _matching(pattern, names)
        if not found and pattern in ("head", "body"):
            prefix = "head." if _matching("head", names) else f"{head()}.".lstrip(".")
            found = {name for name in names if name.startswith(prefix) == (pattern == "head")}
        if not found:
            parts = [name.split(".") for name in names]
            layers = {".".join(each[:end]): None for end in range(1, 9) for each in parts}
            raise InputError(f"{key}: no name in the model matches '{pattern}'. {nearest_hint(pattern, layers)}")
        chosen = chosen - found if signed.startswith("-") else chosen | found
    if not chosen:
        raise InputError(f"{key}: its patterns take out all that they add.")
    return chosen


def _matching(pattern: str, names: Iterable[str]) -> set[str]:
    """A layer's name matches all that is in the layer."""
    forms = pattern, f"{pattern.removesuffix('.')}.*"
    return {name for name in names if any(fnmatch.fnmatchcase(name, form) for form in forms)}


def head_of(module: nn.Module, x: Tensor) -> str:
    """The name of the layer with parameters that is the last to run. The order of definition may be another."""
    if is_scripted(module):
        raise InputError("train: TorchScript hides which layer runs last, so name it in place of `head` or `body`.")
    duplicate, entered = separate_copy_of(module).eval(), []
    for name, layer in duplicate.named_modules():
        holds_weights = parametrize.is_parametrized(layer) or list(layer.parameters(recurse=False))
        if holds_weights and "parametrizations" not in name.split("."):
            layer.register_forward_pre_hook(lambda *_, name=name: entered.append(name))
    with torch.no_grad():
        duplicate(x.clone())
    return entered[-1] if entered else ""


def freeze(module: nn.Module, patterns: Sequence[str], head: Callable[[], str]) -> None:
    """A tensor with several names is frozen if one of them is chosen."""
    tensors: dict[str, Tensor] = dict(module.named_parameters(remove_duplicate=False))
    buffers = module.named_buffers(remove_duplicate=False)
    tensors |= {name: buffer for name, buffer in buffers if name.rpartition(".")[2] in _STATISTICS}
    names = chosen_names("train.freeze", patterns, tensors, head)
    chosen = {id(tensors[name]) for name in names}
    for name in names:
        tensors[name].requires_grad_(False)
    for name, layer in module.named_modules():
        statistics = [buffer for key, buffer in layer.named_buffers(recurse=False) if key in _STATISTICS]
        own = list(layer.parameters(recurse=False))
        is_frozen = any(id(each) in chosen for each in own) and not any(each.requires_grad for each in own)
        if statistics and (is_frozen or any(id(each) in chosen for each in statistics)):
            if isinstance(layer, torch.jit.ScriptModule):
                raise InputError(f"train.freeze: the statistics of '{name}' cannot be held, as it is TorchScript.")
            # On the instance, so that the layer keeps its class, and copies and pickles of it stay so.
            vars(layer)["train"] = functools.partial(_keep_evaluating, layer)
    for training in (True, False):
        module.train(training)
        if thawed := sorted(name for name in names if tensors[name].requires_grad):
            raise InputError(f"train.freeze: the model's own train() thaws '{thawed[0]}'.")
    if not any(parameter.requires_grad for parameter in module.parameters()):
        raise InputError("train.freeze leaves no parameter to train. `body` freezes all but the head.")


def _keep_evaluating(layer: Any, mode: bool = True) -> nn.Module:
    type(layer).train(layer, mode)
    layer.training = False
    return layer
