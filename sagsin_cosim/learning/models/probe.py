"""Finds out what a module does in training, by running it on a few of the server's test samples."""

import inspect
import itertools
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from sagsin_cosim.core.errors import InputError
from sagsin_cosim.learning.data.samples import Samples
from sagsin_cosim.learning.models.built_in import ChannelsFirst
from sagsin_cosim.learning.models.flops import count_flops, count_scripted_flops, has_shared_work
from sagsin_cosim.learning.models.inputs import PROBE_SAMPLES, OutputCheck
from sagsin_cosim.learning.models.replica import Replica, blaming_model, close, hooks_of, is_scripted, same
from sagsin_cosim.learning.models.tracing import Trace
from sagsin_cosim.learning.process import next_draws, seeded

BATCH_COUNTER = "num_batches_tracked"
_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)
_SIMPLE_LAYERS = (nn.Linear, nn.Conv2d, nn.MaxPool2d, nn.ReLU, nn.Flatten, ChannelsFirst)
_WIDEST_BATCH, _FULL_BATCH = 32, 256
_LATER_PASSES = (1, 10, 100, 1000, 10**6)
_PATIENT_PASSES = 64  # for state that moves only now and then


@dataclass(frozen=True)
class Traits:
    output_shape: tuple[int, ...]  # of one sample
    trained: list[str]
    batch_samples: int  # in a usual step
    simple: bool  # a stack of layers that are known to treat each sample alone, and to change nothing
    flops: float = 0  # of the forward and backward pass of one sample
    unused: Collection[str] = ()  # trained parameters that the first test samples gave no gradient
    statistics: list[str] = field(default_factory=list)  # the other tensors that training changes, and so must travel
    # Integer buffers that grow by this much with each batch, whatever it holds.
    counters: dict[str, int] = field(default_factory=dict)
    scratch: Collection[str] = ()  # buffers that take a batch's shape, and that no later batch reads
    changed_by_forward: str | None = None  # the first tensor, other than a counter, that a forward pass changes
    mixing_layer: str | None = None  # one whose output for a sample depends on other samples
    generators: tuple[str, ...] = ()  # that it draws from
    draws_backward: bool = False  # or winds a generator back there, as a checkpoint does
    copyable: bool = True  # nothing was found that a copy would lack, or share with the original
    mappable: bool = True  # nothing was found that vmap is known to get wrong
    embeds: bool = False
    plain_linears: Sequence[str] = ()  # layers that see one row a sample, once, and whose weight has no other use


def perturbed(tensor: Tensor, generator: torch.Generator) -> Tensor:
    """Nearby values with no zeros, since a gate that starts closed hides all that lies behind it."""
    noise = torch.rand(tensor.shape, generator=generator).to(tensor.device)
    return (tensor * (0.95 + 0.1 * noise) + 0.1 * noise * (tensor == 0)).to(tensor.dtype)


class _Pass(NamedTuple):
    output: Tensor
    state: dict[str, Tensor]  # each tensor that it changed
    draws: dict[str, float]  # what the generators gave next


class _Trial:
    """Runs the module itself, on copies of its tensors."""

    def __init__(self, module: nn.Module, samples: Samples) -> None:
        self.module, self.replica, self._samples = module, Replica(module), samples
        module.eval()
        trained = {name for name, parameter in module.named_parameters() if parameter.requires_grad}
        module.train()  # which may freeze or thaw layers
        self.trained = [name for name, p in module.named_parameters() if p.requires_grad or name in trained]
        self.used = set(self.trained)  # those that the last traced pass gave a gradient
        generator = torch.Generator().manual_seed(0)
        self.start = self.replica.resting | {n: perturbed(self.replica.resting[n], generator) for n in self.trained}

    def batch(self, size: int, first: int = 0) -> Tensor:
        return self._samples[torch.arange(first, first + size) % len(self._samples)]

    def forward(self, x: Tensor, state: dict[str, Tensor] | None = None, seed: int = 0) -> _Pass:
        before = self.start | (state or {})
        given = {name: tensor.clone() for name, tensor in before.items()}
        with self.replica.holding(given), seeded(seed), blaming_model("in training on", x):
            output = self.module(x.clone())
            after = {name: self.replica.current(name) for name in before}
            changed = {
                name: torch.empty(0) if tensor is None else tensor.detach().clone()
                for name, tensor in after.items()
                # A constraint that assigns `.data` shows even where it leaves these values alone.
                if not same(tensor, before[name])
                or (name in self.trained and tensor.data_ptr() != given[name].data_ptr())
            }
            return _Pass(output.detach() if isinstance(output, Tensor) else output, changed, next_draws())

    def effect(self, x: Tensor) -> Tensor:
        """The output, and the norm of each parameter's gradient."""
        given = {name: tensor.clone() for name, tensor in self.start.items()}
        with self.replica.holding(given), seeded(0), blaming_model("in training on", x):
            if (output := self.module(x.clone())).requires_grad:
                output.square().sum().backward()
            gradients = (self.replica.tensors[name].grad for name in self.trained)
            norms = [0.0 if each is None else float(each.to_dense().norm()) for each in gradients]
            return torch.cat([output.detach().flatten().float(), torch.tensor(norms)])

    def traced(self, x: Tensor) -> tuple[Trace, float, bool]:
        """A pass there and back: its calls, its FLOPs, and whether the way back moved a generator."""
        given, x = {name: tensor.clone() for name, tensor in self.start.items()}, x.clone()
        with self.replica.holding(given), seeded(0), blaming_model("in training on", x):
            if is_scripted(self.module):
                flops = count_scripted_flops(self.module, x.clone())
            with Trace(self.module, x) as trace:
                output = self.module(x)
            with seeded(1):
                untouched = next_draws()
            with seeded(1):
                if output.requires_grad:
                    output.sum().backward()
                draws = next_draws() != untouched
            self.used = {name for name in self.trained if self.replica.tensors[name].grad is not None}
            if not is_scripted(self.module):
                flops = count_flops(trace, self.used)
        return trace, flops, draws


def probe(module: nn.Module, samples: Samples, check: OutputCheck, batch_size: int | None) -> Traits:
    trial = _Trial(module, samples)
    if not trial.trained:
        raise InputError("model: it has no trainable parameters.")
    x = trial.batch(PROBE_SAMPLES)
    hooks = None if is_scripted(module) else hooks_of(module)
    simple = hooks is not None and not any(hooks) and _is_simple(module)
    first = trial.forward(x)
    check(first.output, len(x), " in training too")
    known = Traits(tuple(first.output.shape[1:]), trial.trained, batch_size or _FULL_BATCH, simple)
    if simple:
        return replace(known, flops=_sample_flops(trial, *trial.traced(x)[:2]), plain_linears=_plain_linears(module, x))

    trace, flops, draws_backward = trial.traced(x)
    width = max(4, min(batch_size or _WIDEST_BATCH, _WIDEST_BATCH))
    passes = _run_on(trial, (PROBE_SAMPLES, width, 2))
    if not close(trial.forward(x).output, first.output):
        raise InputError(
            "model: with the same weights, samples and seed it gives another output, so it keeps state that cannot"
            " travel with it. Keep that in a buffer of fixed shape, and draw random numbers from torch."
        )
    if not is_scripted(module):
        _refuse_python_counters(trial, x)
    with seeded(0):
        untouched = next_draws()
    generators = tuple(name for name in untouched if any(each.draws[name] != untouched[name] for each in passes))
    if draws_backward:
        generators = tuple(untouched)

    moved, counters, scratch = _sort_changes(trial, passes)
    lookups = trace.named("embedding", "embedding_bag")
    for call in (call for call in lookups if call.kwargs.get("max_norm") is not None):
        moved |= trace.origin(call.argument(1, "weight")).parameters & trial.start.keys()
    # Float buffers come first, as stored checkpoints have them.
    floats = [name for name, buffer in module.named_buffers() if name in moved and buffer.is_floating_point()]
    statistics = floats + [name for name in trial.start if name in moved and name not in floats + trial.trained]

    # A function is not copied with the module, and may keep what it sees in a place that threads would share.
    copyable = hooks is not None and not hooks.on_gradients
    copyable = copyable and not any(map(inspect.isfunction, itertools.chain(*hooks.forward.values() if hooks else ())))
    mappable = (
        copyable
        and not (moved or counters or scratch or trace.named("register_hook"))
        and not any(call.name == "embedding_bag" or call.kwargs.get("scale_grad_by_freq") for call in lookups)
    )
    return replace(
        known,
        flops=_sample_flops(trial, trace, flops),
        unused=set(trial.trained) - trial.used,
        statistics=statistics,
        counters=counters,
        scratch=scratch,
        changed_by_forward=next((name for name in trial.start if name in moved), None),
        mixing_layer=_mixing_layer(trial, width),
        generators=generators,
        draws_backward=draws_backward or bool(generators and _may_recompute(trial, trace)),
        copyable=copyable,
        mappable=mappable,
        embeds=bool(lookups),
        plain_linears=_plain_linears(module, x) if mappable else [],
    )


def _refuse_python_counters(trial: _Trial, x: Tensor) -> None:
    """A warm-up may begin to count only after many batches, so each number that a pass moves is wound forward."""

    def numbers() -> dict[tuple[nn.Module, str], float]:
        attributes = ((layer, *item) for layer in trial.module.modules() for item in vars(layer).items())
        return {(layer, name): value for layer, name, value in attributes if type(value) in (int, float)}

    before = numbers()
    trial.forward(x)
    steps = {place: value - before[place] for place, value in numbers().items() if value != before.get(place, value)}
    expected = trial.effect(x) if steps else None
    for (layer, name), step in steps.items():
        start = getattr(layer, name)
        for passes in _LATER_PASSES:
            setattr(layer, name, step * (passes - 1) if type(start) is int else start + step * passes)
            if expected is not None and not close(trial.effect(x), expected):
                raise InputError(
                    f"model: its attribute '{name}' changes with each batch, and in time changes the training, so it is"
                    " state that cannot travel. Make it a buffer, with register_buffer."
                )
        setattr(layer, name, start)


def _is_simple(module: nn.Module) -> bool:
    return (
        type(module) is nn.Sequential
        and all(type(layer) in _SIMPLE_LAYERS for layer in module)
        and not any("forward" in vars(layer) or getattr(layer, "inplace", False) for layer in module.modules())
        and all(layer.start_dim == 1 for layer in module if isinstance(layer, nn.Flatten))
    )


def _sample_flops(trial: _Trial, trace: Trace, flops: float) -> float:
    size = PROBE_SAMPLES
    if trace.named("pack_padded_sequence"):  # lengths vary, so take the mean of more
        size = 2 * _WIDEST_BATCH
        flops = trial.traced(trial.batch(size))[1]
    if has_shared_work(trace):  # it drops out of what the same samples add a second time
        flops = trial.traced(torch.cat([trial.batch(size)] * 2))[1] - flops
    return max(6.0, flops / size)


def _run_on(trial: _Trial, sizes: tuple[int, ...]) -> list[_Pass]:
    """Passes that each go on from the last one's state. Their `state` is what each changed."""
    passes: list[_Pass] = []
    state: dict[str, Tensor] = {}
    norms = [f"{name}.running_mean".lstrip(".") for name, layer in trial.module.named_modules() if layer.training]
    for number, size in zip(range(_PATIENT_PASSES), itertools.cycle(sizes)):
        counts = any(not tensor.is_floating_point() and not n.endswith(BATCH_COUNTER) for n, tensor in state.items())
        if number >= len(sizes) and not counts and all(name in state for name in norms if name in trial.start):
            break
        passes.append(trial.forward(trial.batch(size, number * PROBE_SAMPLES), state))
        state |= {name: t for name, t in passes[-1].state.items() if t.shape == trial.start[name].shape}
    return passes


def _sort_changes(trial: _Trial, passes: list[_Pass]) -> tuple[set[str], dict[str, int], list[str]]:
    """The changed tensors that hold something of the data or the weights, the counters, and the scratch buffers."""
    moved, counters, scratch = set(), {}, []
    for name, start in trial.start.items():
        values = [start]
        for each in passes:
            values.append(each.state.get(name, values[-1]))
        if all(value is start for value in values):
            continue
        if any(value.shape != start.shape for value in values):
            scratch.append(name)
            continue
        if start.numel() == 1 and not (start.is_floating_point() or start.is_complex() or start.dtype == torch.bool):
            steps = {int(after) - int(before) for before, after in itertools.pairwise(values)}
            if len(steps) == 1 or name.endswith(BATCH_COUNTER):
                counters[name] = max(steps)
                continue
        moved.add(name)
    for name in scratch:
        x, left = trial.batch(PROBE_SAMPLES), trial.forward(trial.batch(PROBE_SAMPLES, 1)).state.get(name)
        if left is not None and not close(trial.forward(x, {name: left}).output, trial.forward(x).output):
            raise InputError(f"model: its buffer '{name}' changes its shape and is read again, so it cannot travel.")
    return moved, counters, scratch


def _mixing_layer(trial: _Trial, width: int) -> str | None:
    for name, layer in trial.module.named_modules():
        if isinstance(layer, _BATCH_NORMS) and (layer.training or layer.running_mean is None):
            return name
    x, half = trial.batch(width), width // 2
    whole = trial.forward(x)
    for kept, replaced in itertools.permutations((slice(half), slice(half, None))):
        other = x.clone()
        other[replaced] = trial.batch(width, width + 1)[replaced]
        before, after = whole, trial.forward(other)
        if before.draws != after.draws:  # the samples decide how much is drawn, which shifts the others' draws
            trial.module.eval()
            before, after = trial.forward(x), trial.forward(other)
            trial.module.train()
        if not close(after.output[kept], before.output[kept]):
            return "forward"
    return None


def _may_recompute(trial: _Trial, trace: Trace) -> bool:
    """Whether the backward pass may run part of the forward pass again, as either kind of checkpoint does."""
    try:
        with torch.autograd.graph.disable_saved_tensors_hooks("a checkpoint needs them"):
            trial.forward(trial.batch(PROBE_SAMPLES))
    except InputError:
        return True
    return any(not call.recorded and trace.origin(tensor).samples for call in trace.calls for tensor in call.outputs)


def _plain_linears(module: nn.Module, x: Tensor) -> list[str]:
    calls: Counter[str] = Counter()
    one_row: set[str] = set()

    def watch(name: str, layer: Any, inputs: tuple[Any, ...], output: Any) -> Tensor | None:
        calls[name] += 1
        if not inputs or inputs[0].shape[:-1] != (len(x),):
            return None
        one_row.add(name)
        # With this use cut off, a weight that still has a gradient is used somewhere else as well.
        return nn.functional.linear(inputs[0], layer.weight.detach(), layer.bias)

    hooked, replica = hooks_of(module).forward, Replica(module)
    handles = [
        layer.register_forward_hook(lambda *seen, name=name: watch(name, *seen))
        for name, layer in module.named_modules()
        if type(layer) is nn.Linear and name not in hooked and "forward" not in vars(layer)
    ]
    weights = dict(module.named_parameters())
    shared = Counter(id(weight) for _, weight in module.named_parameters(remove_duplicate=False))
    with replica.holding({name: tensor.clone() for name, tensor in replica.resting.items()}), seeded(0):
        output = module(x.clone())
        if output.requires_grad:
            output.sum().backward()
        for handle in handles:
            handle.remove()
        return [
            name
            for name in sorted(one_row)
            if calls[name] == 1
            and (weight := weights.get(f"{name}.weight")) is not None
            and weight.requires_grad
            and weight.grad is None
            and shared[id(weight)] == 1
        ]
