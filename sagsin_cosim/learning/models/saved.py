"""`train.init`: a model to start from, as a state dict or as the flat vector of a run's checkpoint."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from sagsin_cosim.core.errors import InputError
from sagsin_cosim.learning.models.freezing import chosen_names

_CHECKPOINT_KEY = "model:"
_NAMES_SHOWN = 5


@dataclass(frozen=True)
class SavedModel:
    path: Path
    tensors: dict[str, Tensor]

    @staticmethod
    def read(name: str) -> "SavedModel":
        path = Path(name).expanduser()
        if not path.is_file():
            hint = "a folder: name the model.safetensors in it" if path.is_dir() else "not a file"
            raise InputError(f"train.init: {path} is {hint}.")
        try:
            with safetensors.safe_open(path, "pt") as file:
                keys = list(file.keys())
                keys = [_CHECKPOINT_KEY] if _CHECKPOINT_KEY in keys else keys
                return SavedModel(path, {key: file.get_tensor(key).clone() for key in keys})
        except (OSError, safetensors.SafetensorError) as error:
            raise InputError(f"train.init: cannot read {path} as a safetensors file: {error}") from error

    @property
    def is_checkpoint(self) -> bool:
        return _CHECKPOINT_KEY in self.tensors

    def vector(self, size: int) -> Tensor:
        vector = self.tensors[_CHECKPOINT_KEY].float()
        if vector.shape != (size,):
            raise self._error(f"is the checkpoint of a model of {vector.numel():,} values, and this one has {size:,}")
        if not vector.isfinite().all():
            raise self._error("holds NaN or infinity")
        return vector

    def load_into(self, module: nn.Module, fresh: Sequence[str], head: Callable[[], str]) -> None:
        """`fresh` is `train.fresh`, and `head` finds the name of the module's last layer."""
        targets = {name: t for name, t in module.state_dict(keep_vars=True).items() if isinstance(t, Tensor)}
        skipped = chosen_names("train.fresh", fresh, [*targets, *self.tensors], head) if fresh else set()
        kept = {id(target) for name, target in targets.items() if name in skipped}
        extra = [name for name in self.tensors if name not in targets and name not in skipped]
        targets = {name: target for name, target in targets.items() if id(target) not in kept}
        if fresh and not targets:
            raise InputError("train.fresh leaves nothing to take from train.init.")
        # Published weights that are older than this counter lack it.
        targets = {n: t for n, t in targets.items() if n in self.tensors or not n.endswith(".num_batches_tracked")}
        # Tied tensors may be saved under only one of their names.
        givers = {id(target): name for name, target in targets.items() if name in self.tensors}
        missing = [name for name, target in targets.items() if id(target) not in givers]
        faults = [f"lacks {_listed(missing)}"] * bool(missing)
        faults += [f"holds {_listed(extra)}, which the model does not"] * bool(extra)
        if faults:
            raise self._error(f"{', and '.join(faults)}. {_advice(missing + extra)}")
        state = {}
        for name, target in targets.items():
            giver = givers[id(target)]
            value = state[name] = self.tensors.get(name, self.tensors[giver]).to(target.dtype)
            if value.shape != target.shape:
                shapes = f"in shape {tuple(value.shape)}, and the model {tuple(target.shape)}"
                raise self._error(f"has '{name}' {shapes}. {_advice([name])}")
            if not (value.isfinite() | (value == target)).all():  # a mask may hold −∞ by design
                raise self._error(f"has NaN, infinity or a number too large for float32 in '{name}'")
            if not torch.equal(value, self.tensors[giver].to(target.dtype)):
                raise self._error(f"has different values in '{name}' and '{giver}', which the model ties together")
        module.load_state_dict(state, strict=False)

    def _error(self, fault: str) -> InputError:
        return InputError(f"train.init: {self.path} {fault}.")


def _advice(names: list[str]) -> str:
    if all(name.endswith(("running_mean", "running_var", "num_batches_tracked")) for name in names):
        return "Only one of the two has BatchNorm, which model.norm=batch gives to resnet18"
    layers = list(dict.fromkeys(name.rpartition(".")[0] or name for name in names))
    example = ",".join(layers) if len(layers) <= _NAMES_SHOWN else "LAYER,..."
    return f"To leave out what differs, such as a head for other classes, set 'train.fresh=[{example}]'"


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(f"'{name}'" for name in names[:_NAMES_SHOWN]) + more
