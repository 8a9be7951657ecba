"""The `optimizer` choices: how a client's gradient moves its weights."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from sagsin_cosim.core.errors import InputError
from sagsin_cosim.core.keys import NotNegative, Positive, key

_Decay = Annotated[float, Meta(ge=0, lt=1)]


@dataclass(frozen=True)
class Sgd:
    momentum: _Decay = key(0.0, "The share of its velocity that a step keeps")
    nesterov: bool = key(False, "Nesterov's momentum")
    weight_decay: NotNegative = key(0.0, "Adds this × the weights to the gradient")

    def __post_init__(self) -> None:
        if self.nesterov and not self.momentum:
            raise InputError("optimizer.nesterov needs optimizer.momentum above 0.")


@dataclass(frozen=True)
class Adam:
    betas: tuple[_Decay, _Decay] = key((0.9, 0.999), "The decay of the gradient's mean, and of its square's")
    eps: Positive = key(1e-8, "Added to the divisor")
    weight_decay: NotNegative = key(0.01, "Each step shrinks the weights by this × the rate")


Optimizer = Sgd | Adam
