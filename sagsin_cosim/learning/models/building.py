"""From a `model` choice to the module that a run trains."""

import functools
from typing import Any, NamedTuple

from torch import nn

from sagsin_cosim.core.errors import InputError
from sagsin_cosim.core.streams import stream
from sagsin_cosim.learning.dataset import Dataset
from sagsin_cosim.learning.models.inputs import InputForm, OutputCheck, fit_input
from sagsin_cosim.learning.models.replica import separate_copy_of
from sagsin_cosim.learning.models.saved import SavedModel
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
    with seeded(int(stream(seed, "model").integers(2**62))):
        module = _made(model, dataset.shape, outputs)
        form = fit_input(module, dataset, check)
    if saved and not saved.is_checkpoint:
        saved.load_into(module)
    return Built(module, form, saved if saved and saved.is_checkpoint else None)


def _made(model: Any, shape: tuple[int, ...], outputs: int) -> nn.Module:
    if isinstance(model, functools.partial):
        model = model()
    elif isinstance(model, nn.Module):
        model = separate_copy_of(model)
    if not isinstance(model, nn.Module) and hasattr(model, "build"):
        model = model.build(shape, outputs)
    if not isinstance(model, nn.Module):
        expected = "a torch.nn.Module, or an object whose build(shape, classes) returns one"
        raise InputError(f"model._target_ must give {expected}, not a {type(model).__name__}.")
    return model
