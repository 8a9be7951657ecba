"""Records the torch functions that a forward pass calls, and where each tensor comes from."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

# Their further arguments give only a type or a shape.
_FIRST_ONLY = {"to", "type_as", "expand_as", "view_as", "reshape_as"}
_CASTS = {"to", "type", "type_as", "long", "int", "short", "byte", "char", "as_tensor", "asarray", "tensor"}


class Origin(NamedTuple):
    samples: bool = False
    parameters: frozenset[str] = frozenset()  # for a tensor that does not depend on the samples
    learned: bool = False  # whether any parameter went into it


@dataclass
class Call:
    name: str
    function: Callable[..., Any]
    args: Sequence[Any]
    kwargs: dict[str, Any]
    inputs: list[Tensor]
    outputs: list[Tensor]
    differentiable: set[int]  # ids of the inputs that required a gradient
    recorded: bool  # False under no_grad, and inside an autograd function or a reentrant checkpoint
    reached: bool = False  # by the backward pass

    def argument(self, position: int, name: str, default: Any = None) -> Any:
        return self.args[position] if position < len(self.args) else self.kwargs.get(name, default)


class Trace(TorchFunctionMode):
    """Holds every tensor of the pass, so that their ids stay apart. It cannot see into TorchScript."""

    def __init__(self, module: nn.Module, x: Tensor) -> None:
        super().__init__()
        self.calls: list[Call] = []
        self._x = x
        self._origins = {id(p): Origin(False, frozenset([name]), True) for name, p in module.named_parameters()}
        self._origins[id(x)] = Origin(samples=True)

    def origin(self, tensor: Tensor) -> Origin:
        return self._origins.get(id(tensor), Origin())

    def named(self, *names: str) -> list[Call]:
        return [call for call in self.calls if call.name in names]

    @property
    def casts_samples_to_integers(self) -> bool:
        return any(
            self.origin(call.inputs[0]) == Origin(samples=True)
            and call.inputs[0].is_floating_point()
            and not (output.is_floating_point() or output.is_complex() or output.dtype == torch.bool)
            for call in self.named(*_CASTS)
            if call.inputs
            for output in call.outputs
        )

    def __torch_function__(self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = getattr(function, "__name__", "").partition(".")[0].strip("_")
        inputs = list(parts_of([args, kwargs], Tensor))
        differentiable = {id(tensor) for tensor in inputs if tensor.requires_grad}
        result = function(*args, **kwargs)
        outputs = inputs[:1] if name == "setitem" else list(parts_of(result, Tensor))
        call = Call(name, function, args, kwargs, inputs, outputs, differentiable, torch.is_grad_enabled())
        self.calls.append(call)

        origins = [self.origin(tensor) for tensor in (inputs[:1] if name in _FIRST_ONLY else inputs)]
        samples = any(origin.samples for origin in origins)
        parameters = frozenset().union(*(() if samples else (origin.parameters for origin in origins)))
        for output in outputs:
            self._origins[id(output)] = Origin(samples, parameters, any(origin.learned for origin in origins))
            if output.grad_fn is not None:
                output.register_hook(lambda _: setattr(call, "reached", True))
        return result


def parts_of(value: Any, kind: type) -> Iterator[Any]:
    """Those of this type, however deep in lists, tuples and dicts."""
    if isinstance(value, kind):
        yield value
    elif isinstance(value, list | tuple | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from parts_of(part, kind)
