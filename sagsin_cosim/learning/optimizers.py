"""The `optimizer` choices: how a client's gradient moves its weights. Their state starts afresh in each job."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Protocol

import torch
from msgspec import Meta
from torch import Tensor, nn
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from sagsin_cosim.core.errors import InputError
from sagsin_cosim.core.keys import NotNegative, Positive, key

_Decay = Annotated[float, Meta(ge=0, lt=1)]

Tensors = dict[str, Tensor]  # by the parameter's name, each indexed first by client
# Moves the weights that it has gradients for, at this rate. A gradient lies in memory as its weights do.
Rule = Callable[[Tensors, float], None]


class Optimizer(Protocol):
    """A user's own is a `torch.optim.Optimizer`, which `FromTorch` makes into one of these."""

    def start(self, weights: Tensors) -> Rule:
        """For one cohort's jobs."""


@dataclass(frozen=True)
class Sgd:
    """As `torch.optim.SGD`."""

    momentum: _Decay = key(0.0, "The share of its velocity that a step keeps")
    nesterov: bool = key(False, "Nesterov's momentum")
    weight_decay: NotNegative = key(0.0, "Adds this × the weights to the gradient")

    def __post_init__(self) -> None:
        if self.nesterov and not self.momentum:
            raise InputError("optimizer.nesterov needs optimizer.momentum above 0.")

    def start(self, weights: Tensors) -> Rule:
        flat = {name: _flat(tensor) for name, tensor in weights.items()}
        velocities = {name: torch.zeros_like(tensor) for name, tensor in flat.items() if self.momentum}

        def rule(gradients: Tensors, lr: float) -> None:
            sgd(
                [flat[name] for name in gradients],
                [_flat(gradient) for gradient in gradients.values()],
                [velocities[name] for name in gradients if self.momentum],
                fused=True,
                lr=lr,
                momentum=self.momentum,
                nesterov=self.nesterov,
                weight_decay=self.weight_decay,
                dampening=0.0,
                maximize=False,
            )

        return rule


@dataclass(frozen=True)
class Adam:
    """As `torch.optim.AdamW`."""

    betas: tuple[_Decay, _Decay] = key((0.9, 0.999), "The decay of the gradient's mean, and of its square's")
    eps: Positive = key(1e-8, "Added to the divisor")
    weight_decay: NotNegative = key(0.01, "Each step shrinks the weights by this × the rate")

    def start(self, weights: Tensors) -> Rule:
        flat = {name: _flat(tensor) for name, tensor in weights.items()}
        means, squares = ({name: torch.zeros_like(tensor) for name, tensor in flat.items()} for _ in range(2))
        steps = {name: tensor.new_zeros(()) for name, tensor in flat.items()}

        def rule(gradients: Tensors, lr: float) -> None:
            adamw(
                [flat[name] for name in gradients],
                [_flat(gradient) for gradient in gradients.values()],
                [means[name] for name in gradients],
                [squares[name] for name in gradients],
                [],
                [steps[name] for name in gradients],
                fused=True,
                lr=lr,
                beta1=self.betas[0],
                beta2=self.betas[1],
                eps=self.eps,
                weight_decay=self.weight_decay,
                amsgrad=False,
                maximize=False,
            )

        return rule


@dataclass(frozen=True)
class FromTorch:
    """Each client has its own instance, over all of its parameters."""

    make: Callable[..., Any]  # from the parameters and `lr`

    def start(self, weights: Tensors) -> Rule:
        clients = range(len(next(iter(weights.values()))))
        own = [{name: nn.Parameter(tensor[client].data) for name, tensor in weights.items()} for client in clients]
        optimizers: list[torch.optim.Optimizer] = []

        def rule(gradients: Tensors, lr: float) -> None:
            try:
                optimizers.extend(self._made(list(each.values()), lr) for each in own[len(optimizers) :])
                for client, optimizer in enumerate(optimizers):
                    for name, parameter in own[client].items():
                        parameter.grad = gradients[name][client] if name in gradients else None
                    optimizer.step()
            except (InputError, MemoryError, torch.OutOfMemoryError):
                raise
            except Exception as error:
                raise InputError(f"optimizer: it fails with {type(error).__name__}: {error}") from error

        return rule

    def _made(self, parameters: list[nn.Parameter], lr: float) -> torch.optim.Optimizer:
        optimizer = self.make(parameters, lr=lr)
        if not isinstance(optimizer, torch.optim.Optimizer):
            raise InputError(f"optimizer._target_ must give a torch.optim.Optimizer, not a {type(optimizer).__name__}.")
        return optimizer


def _flat(tensor: Tensor) -> Tensor:
    """Its values in the order that they have in memory, which is all that torch's fused kernels look at."""
    return tensor if tensor.ndim == 1 else tensor.as_strided((tensor.numel(),), (1,))
