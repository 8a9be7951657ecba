"""From a `model` choice to the module that a run trains."""

import functools
from typing import Any, NamedTuple

from torch import nn

from sagsin_cosim.core.errors import InputError
from sagsin_cosim.core.streams import stream
from sagsin_cosim.learning.dataset import Dataset
from sagsin_cosim.learning.models.freezing import freeze, head_of
from sagsin_cosim.learning.models.inputs import InputForm, OutputCheck, fit_input, probe_samples
from sagsin_cosim.learning.models.replica import separate_copy_of
from sagsin_cosim.learning.models.saved import SavedModel
from sagsin_cosim.learning.models.timm_models import Timm
from sagsin_cosim.learning.process import seeded
from sagsin_cosim.learning.settings import TrainSettings


class Built(NamedTuple):
    module: nn.Module
    form: InputForm
    checkpoint: SavedModel | None  # `train.init`, if it is a flat vector, which only a layout can place


def build_module(
    model: Any, dataset: Dataset, outputs: int, check: OutputCheck, train: TrainSettings, seed: int
) -> Built:
    """A `model` that is a partial is called here, under the run's seed."""
    saved = None if train.init is None else SavedModel.read(train.init)
    if train.fresh and saved is None:
        raise InputError("train.fresh names what not to take from train.init, which is not set.")
    if saved and saved.is_checkpoint and (train.fresh or train.freeze):
        raise InputError(
            f"train.init: {saved.path} is a checkpoint, which holds no names and no frozen weights, so train.fresh and"
            " train.freeze cannot go with it. Give a model.safetensors, or resume the run."
        )
    with seeded(int(stream(seed, "model").integers(2**62))):
        choice = _called(model)
        module = _made(choice, dataset.shape, outputs)
        form = fit_input(module, dataset, check)
        if isinstance(choice, Timm):
            form = form._replace(colours=choice.colours_of(module))
        head = functools.cache(lambda: head_of(module, probe_samples(dataset, form.dtype)))
        if saved and not saved.is_checkpoint:
            saved.load_into(module, train.fresh, head)
        if train.freeze:
            freeze(module, train.freeze, head)
    return Built(module, form, saved if saved and saved.is_checkpoint else None)


def _called(model: Any) -> Any:
    if isinstance(model, functools.partial):
        return model()
    return separate_copy_of(model) if isinstance(model, nn.Module) else model


def _made(model: Any, shape: tuple[int, ...], outputs: int) -> nn.Module:
    if not isinstance(model, nn.Module) and hasattr(model, "build"):
        model = model.build(shape, outputs)
    if not isinstance(model, nn.Module):
        expected = "a torch.nn.Module, or an object whose build(shape, classes) returns one"
        raise InputError(f"model._target_ must give {expected}, not a {type(model).__name__}.")
    return model
