"""Runs a module on given tensors and leaves it as it was. It keeps its own parameter objects, and their hooks."""

import contextlib
import copy
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from sagsin_cosim.core.errors import InputError


def tensors_of(module: nn.Module) -> dict[str, Tensor]:
    """Parameters, then buffers, each once. A sparse matrix is taken for a constant."""
    named = [*module.named_parameters(), *module.named_buffers()]
    return {name: tensor for name, tensor in named if nn.parameter.is_lazy(tensor) or tensor.layout == torch.strided}


def same(a: Tensor | None, b: Tensor) -> bool:
    """Like torch.equal, but NaN equals NaN."""
    if a is None or a.shape != b.shape:
        return False
    return torch.equal(a, b) or bool(((a == b) | (a.isnan() & b.isnan())).all())


def close(a: Tensor, b: Tensor) -> bool:
    """Whether they differ by no more than another order of summing explains."""
    if torch.equal(a, b):
        return True
    scale = float(b.abs().nan_to_num(0, 0).max())
    return a.shape == b.shape and torch.allclose(a, b, rtol=1e-4, atol=2e-5 * scale, equal_nan=True)


@contextlib.contextmanager
def blaming_model(work: str, x: Tensor) -> Iterator[None]:
    """Turns a module's failure into a message, as running it again would only repeat it."""
    try:
        yield
    except (InputError, MemoryError, torch.OutOfMemoryError):
        raise
    except Exception as error:
        batch = f"{len(x)} {str(x.dtype).removeprefix('torch.')} samples of shape {tuple(x.shape[1:])}"
        raise InputError(f"model: it fails {work} {batch}: {type(error).__name__}: {error}") from error


class Replica:
    """One thread at a time may use it."""

    def __init__(self, module: nn.Module) -> None:
        self.module = module
        self.tensors = tensors_of(module)
        self.resting = {name: tensor.data for name, tensor in self.tensors.items()}
        layers = dict(module.named_modules())
        self._homes = {name: (layers[name.rpartition(".")[0]], name.rpartition(".")[2]) for name in self.tensors}

    def current(self, name: str) -> Tensor:
        """What the module holds under this name, which its forward pass may have assigned."""
        return getattr(*self._homes[name])

    @contextlib.contextmanager
    def holding(self, values: Mapping[str, Tensor]) -> Iterator[None]:
        self.assign(values)
        try:
            yield
        finally:
            self.assign({name: self.resting[name] for name in values})

    def assign(self, values: Mapping[str, Tensor]) -> None:
        for name, value in values.items():
            tensor = self.tensors[name]
            if not tensor.is_leaf:  # a buffer that took in a term of the last graph
                tensor.detach_()
            tensor.grad, tensor.data = None, value
            if self.current(name) is not tensor:
                setattr(*self._homes[name], tensor)


def copy_of(module: nn.Module) -> nn.Module:
    """A copy whose parameters start on the same memory. It lacks their hooks, and its closures see the original."""
    memo: dict[int, Any] = {id(p): nn.Parameter(p.data, p.requires_grad) for p in module.parameters()}
    return copy.deepcopy(module, memo | _detached_attributes(module))


def separate_copy_of(module: nn.Module) -> nn.Module:
    """A copy with memory of its own, and the hooks of its parameters."""
    duplicate = copy.deepcopy(module, _detached_attributes(module))
    for old, new in zip(module.parameters(), duplicate.parameters(), strict=True):
        if old.requires_grad and not nn.parameter.is_lazy(old) and not new.is_leaf:  # as TorchScript leaves it
            new.detach_().requires_grad_()
        add_gradient_hooks(new, gradient_hooks(old))
    return duplicate


def gradient_hooks(parameter: Tensor) -> dict[str, list[Callable[..., Any]]]:
    """By the method that registers them."""
    if not parameter.requires_grad or nn.parameter.is_lazy(parameter):
        return {}
    ways = "register_hook", "register_post_accumulate_grad_hook"
    return {way: _registered(getattr(parameter, way)) for way in ways}


def add_gradient_hooks(parameter: Tensor, hooks: dict[str, list[Callable[..., Any]]]) -> None:
    for way, own in hooks.items():
        for hook in own:
            getattr(parameter, way)(hook)


def _detached_attributes(module: nn.Module) -> dict[int, Any]:
    """deepcopy refuses a tensor that was computed from parameters, such as the weight that pruning leaves."""
    attributes = (value for layer in module.modules() for value in vars(layer).values())
    return {id(value): value.detach() for value in attributes if isinstance(value, Tensor) and not value.is_leaf}


def is_scripted(module: nn.Module) -> bool:
    return any(isinstance(layer, torch.jit.ScriptModule) for layer in module.modules())


class Hooks(NamedTuple):
    forward: dict[str, list[Callable[..., Any]]]  # by layer
    on_gradients: bool


def hooks_of(module: nn.Module) -> Hooks:
    """Those of a module that is not scripted."""
    forward, backward = {}, []
    for name, layer in module.named_modules():
        if found := _registered(layer.register_forward_pre_hook) + _registered(layer.register_forward_hook):
            forward[name] = found
        backward += _registered(layer.register_full_backward_pre_hook)
        try:
            backward += _registered(layer.register_full_backward_hook)
        except RuntimeError:  # it has one of the older kind, and the two do not mix
            return Hooks(forward, True)
    for parameter in (parameter for parameter in module.parameters() if parameter.requires_grad):
        backward += _registered(parameter.register_hook) + _registered(parameter.register_post_accumulate_grad_hook)
    return Hooks(forward, bool(backward))


def _registered(register: Callable[..., RemovableHandle]) -> list[Callable[..., Any]]:
    """torch lists no hooks, but the handle of a new one leads to the table that holds them all."""
    with register(lambda *_: None) as handle:
        table: Any = handle.hooks_dict_ref()
        return [hook for key, hook in table.items() if key != handle.id]
