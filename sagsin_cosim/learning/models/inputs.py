"""Finds the form in which a module takes its samples, by running it on a few of the server's test samples."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from sagsin_cosim.core.errors import InputError
from sagsin_cosim.learning.data.features import EXACT_IN_FLOAT32, Colours
from sagsin_cosim.learning.data.samples import Samples
from sagsin_cosim.learning.dataset import Dataset
from sagsin_cosim.learning.models.replica import Replica, blaming_model, is_scripted, same, tensors_of
from sagsin_cosim.learning.models.tracing import Trace

PROBE_SAMPLES = 3

# Refuses an output for this many samples that does not fit the task. The text says when it was given.
OutputCheck = Callable[[object, int, str], None]


class InputForm(NamedTuple):
    dtype: torch.dtype
    reads_ids: bool  # it looks its input up, so the values must reach it exactly
    rounds: bool  # the data has whole numbers that `dtype` cannot hold
    colours: Colours | None = None  # the scaling of pixels that it was made for


def probe_samples(data: Dataset, dtype: torch.dtype) -> Tensor:
    """Unscaled if they may be ids."""
    test = data.splits()["x_test"]
    return Samples.of(test.unscaled() if data.may_be_ids else test, dtype)[torch.arange(PROBE_SAMPLES) % len(test)]


def fit_input(module: nn.Module, data: Dataset, check: OutputCheck) -> InputForm:
    """Makes the module float32 where it runs so, and gives its lazy layers their shapes. Draws from torch."""
    splits = [each.unscaled() if data.may_be_ids else each for each in data.splits().values()]
    wide = any(each.is_wide for each in splits)
    dtypes = [torch.int64, torch.float64, torch.float32] if wide else [torch.float32, torch.int64]
    attempts = [(dtype, False) for dtype in dtypes]
    own_dtypes = {name: tensor.dtype for name, tensor in tensors_of(module).items()}
    if torch.float64 in own_dtypes.values():
        attempts += [(torch.float64, True), (torch.int64, True)]
    module.cpu().float()
    _make_dense(module)

    failures = {}
    for dtype, as_built in attempts:
        if dtype == torch.int64 and not all(each.is_whole for each in splits):
            continue
        for name, tensor in tensors_of(module).items() if as_built else ():
            tensor.data = tensor.data.to(own_dtypes.get(name, tensor.dtype))
        x = probe_samples(data, dtype)
        try:
            output, casts = _first_pass(module, x)
        except InputError as error:
            failures[dtype, as_built] = error
            continue
        check(output, len(x), "")
        form = InputForm(dtype, casts or dtype == torch.int64, wide and dtype == torch.float32)
        if form.reads_ids and form.rounds:
            raise InputError(
                f"data: it holds ids above {EXACT_IN_FLOAT32:,}, which float32 would round, and the model takes only"
                " float32. Let it take int64 or float64, or number the ids from 0."
            )
        return form
    first = failures[torch.float32, False]
    # An id past the end of a table shows only once the ids are integers.
    integers = failures.get((torch.int64, False))
    raise InputError(f"{first}\n{integers}" if integers else str(first)) from first


def _make_dense(module: nn.Module) -> None:
    """A sparse gradient holds the same values, and only saves memory that a client's update needs anyway."""
    for layer in module.modules():
        if isinstance(layer, nn.Embedding | nn.EmbeddingBag):
            layer.sparse = False


def _first_pass(module: nn.Module, x: Tensor) -> tuple[object, bool]:
    """The module's output, and whether it turns its samples into integers."""

    def lazy() -> list[str]:
        return [name for name, tensor in tensors_of(module).items() if nn.parameter.is_lazy(tensor)]

    with torch.no_grad(), blaming_model("on", x):
        for training in (False, True):
            if names := lazy():
                before = {name: t.clone() for name, t in tensors_of(module).items() if name not in names}
                module.train(training)
                module(x.clone())
                Replica(module).assign(before)
        if names := lazy():
            raise InputError(f"model: it never runs the lazy layer that holds '{names[0]}', which so has no shape.")

        module.eval()
        replica = Replica(module)
        before = {name: tensor.clone() for name, tensor in replica.resting.items()}
        given = x.clone()
        with Trace(module, given) as trace:
            output = module(given)
        _undo_pass(replica, before, x)
        casts = trace.casts_samples_to_integers
        if is_scripted(module) and x.is_floating_point() and isinstance(output, Tensor):
            fractions = torch.linspace(0.1, 0.4, x.numel()).view(x.shape)
            casts = casts or (bool(output.std(0).any()) and torch.equal(module(x + fractions), output))
    return output, casts


def _undo_pass(replica: Replica, before: dict[str, Tensor], x: Tensor) -> None:
    """Takes back what any pass would do, such as `max_norm`. What only a first pass does is part of building."""
    after = {name: replica.current(name) for name in before}
    changed = {name: t.clone() for name, t in after.items() if t is not None and not same(t, before[name])}
    if not changed or any(tensor.shape != before[name].shape for name, tensor in changed.items()):
        return
    replica.assign({name: before[name].clone() for name in changed})
    replica.module(x.clone())
    repeats = not any(same(replica.current(name), before[name]) for name in changed)
    replica.assign({name: before[name] if repeats else changed[name] for name in changed})
