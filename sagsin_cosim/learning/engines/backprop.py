"""Gradients of any module, as a plain loop takes them: one client at a time. Faster ways are held to this one."""

import contextlib
import itertools
import math
import threading
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from sagsin_cosim.core.errors import InputError
from sagsin_cosim.learning.engines.gradients import FlatGradient, Gradient, Receiver, clip_factors, squared_norms
from sagsin_cosim.learning.models.layout import Layout, as_real
from sagsin_cosim.learning.models.probe import BATCH_COUNTER, Traits
from sagsin_cosim.learning.models.replica import Replica, blaming_model, copy_of, same
from sagsin_cosim.learning.process import seeded, standard_settings
from sagsin_cosim.learning.tasks.base import Task

DEVICE_VALUES = 2**28  # in the weights of a cohort on a card


@dataclass
class Batch:
    """Each tensor is indexed by client, then sample."""

    x: Tensor
    y: Tensor
    shares: Tensor  # each sample's weight in its client's loss; 0 pads a short batch
    real: np.ndarray  # False where it is padded
    earlier: np.ndarray  # by client: the batches that it has read before, in all its jobs
    seed: int = 0  # for dropout

    def of(self, client: int) -> tuple[Tensor, Tensor, Tensor]:
        """One client's x, y and shares, without the padding."""
        rows = slice(None) if self.real[client].all() else np.flatnonzero(self.real[client])
        return self.x[client][rows], self.y[client][rows], self.shares[client][rows]


class Liberties(NamedTuple):
    """What an engine may do, given how a run steps its weights."""

    # Leave out the taps that see only padding: a job scales all weights with no gradient by one factor.
    trims: bool = False
    # Convolve by a transform, which leaves rounding where a gradient is exactly 0. Adam would make a step of that.
    transforms: bool = False


def gradients_of(loss: Any, leaves: dict[str, Tensor], create_graph: bool = False) -> dict[str, Tensor]:
    if not loss.requires_grad:
        return {name: torch.zeros_like(leaf) for name, leaf in leaves.items()}
    found = torch.autograd.grad(loss, list(leaves.values()), create_graph=create_graph, materialize_grads=True)
    return dict(zip(leaves, found, strict=True))


class Backprop:
    """Each thread runs its own copy of `pattern`, which never runs. Without one, they take turns with the module."""

    def __init__(
        self, module: nn.Module, task: Task, layout: Layout, traits: Traits, sample: Tensor, pattern: nn.Module | None
    ) -> None:
        self.layout, self.task = layout, task
        self.cohort_layout = layout  # of the weights that train, which an engine may keep in another order
        self._original = Replica(module)
        self._traits = traits
        self._sample = sample
        self._pattern = pattern
        self._per_thread = threading.local()
        self._turn = threading.Lock()
        self._state_names = {name for name, value in module.state_dict().items() if isinstance(value, Tensor)}
        self._local_buffers = {
            name: self._original.resting[name]
            for name, _ in module.named_buffers()
            if name in self._original.resting and name not in layout.statistics
        }
        self._constants = [name for name in self._local_buffers if name not in [*traits.counters, *traits.scratch]]
        # A BatchNorm in a branch that some batches skip is counted as if they did not.
        self._own_counters = {name: step for name, step in traits.counters.items() if not name.endswith(BATCH_COUNTER)}

    @property
    def way(self) -> str:
        """For summary.json."""
        return "the module, on one core" if self._pattern is None else "the module"

    @property
    def step_flops(self) -> float:
        """Of one client."""
        return self._traits.flops * self._traits.batch_samples

    def cohort_size(self, batch_samples: int) -> int:
        """How many clients should share a step."""
        return 1

    def running(self) -> contextlib.AbstractContextManager[None]:
        """To be held around all use."""
        return standard_settings(self._sample.device)

    def weights_of(self, vectors: list[Tensor]) -> Tensor:
        """A cohort's weights, in `cohort_layout`, from each client's model as it travels."""
        return self.layout.stack(vectors)

    def read_change(self, weights: Tensor, client: int, start: Tensor, change: Tensor) -> None:
        """Puts one client's model less `start` into `change`. Both are as they travel."""
        torch.cat([block[client] for block in self.layout.blocks(weights)], out=change).sub_(start)

    def weighted_loss(self, outputs: Tensor, y: Tensor, shares: Tensor, seed: int = 0) -> Tensor:
        """The leading axes of all three are those of `shares`."""
        # A user's loss may draw.
        with contextlib.nullcontext() if self.task.separable else seeded(seed, self._sample.device):
            losses = self.task.losses(self._by_sample(outputs, shares.numel()), y.flatten(0, shares.ndim - 1))
        return losses @ shares.flatten().to(losses.dtype)

    def summed_loss(self, outputs: Tensor, y: Tensor, seed: int) -> Tensor:
        """Of samples that each have a loss of their own, as clipping needs."""
        ones, outputs = outputs.new_ones(len(y)), self._by_sample(outputs, len(y))
        if self.task.separable:
            return self.weighted_loss(outputs, y, ones)
        each = zip(outputs.split(1), y.split(1), ones.split(1), itertools.count(seed))
        return torch.stack(list(itertools.starmap(self.weighted_loss, each))).sum()

    def _by_sample(self, outputs: Tensor, samples: int) -> Tensor:
        # A module that squeezes its output loses the batch's axis when that has one sample.
        return outputs.reshape(samples, *self._traits.output_shape)

    def outputs(self, vector: Tensor, x: Tensor, batches: int = 0) -> Tensor:
        """The output, in evaluation mode, of one model that has been trained on this many batches."""
        tensors = self._tensors(vector if self._traits.simple else vector.clone(), 0, batches)
        with self._lent(tensors) as replica, torch.no_grad(), self._randomness(0), blaming_model("on", x):
            replica.module.eval()
            return self._by_sample(self._forward(replica.module, x), len(x)).to(torch.float32, copy=True)

    def state_dict(self, vector: Tensor, batches: int) -> dict[str, Tensor]:
        """Separate, contiguous and on the CPU."""
        with self._turn, self._original.holding(self._tensors(vector, 0, batches)):
            state = self._original.module.state_dict()
            return {
                name: tensor.to("cpu", copy=True, memory_format=torch.contiguous_format)
                for name, tensor in state.items()
                if name in self._state_names  # a buffer that a client's pass filled in holds that client's data
            }

    def gradient(self, weights: Tensor, batch: Batch, clip: float = math.inf) -> Gradient:
        """Σ share · (a sample's gradient, clipped to `clip`). What a forward pass changes stays in `weights`."""
        total, used = torch.zeros_like(weights), set[str]()
        for client in range(len(batch.x)):
            if clip < math.inf:
                used.update(self._put_clipped(total, weights, batch, client, clip))
            else:
                used.update(self._put_gradient(total, weights, batch, client))
        return FlatGradient(self.layout, total, set(self.layout.parameters) - used)

    def send_gradient(self, weights: Tensor, batch: Batch, clip: float, receive: Receiver) -> None:
        """Like `gradient`, a term at a time. `receive` may move a parameter as soon as it has its term."""
        for name, term in self.gradient(weights, batch, clip).terms():
            receive(name, term)

    def hessian_product(self, weights: Tensor, batch: Batch, vectors: Tensor) -> Gradient:
        """The Hessian of each client's loss, times that client's vector."""
        total = torch.zeros_like(weights)
        for client in range(len(batch.x)):
            self._put_hessian_product(total, weights, batch, client, vectors)
        return FlatGradient(self.layout, total)

    def _put_gradient(self, total: Tensor, weights: Tensor, batch: Batch, client: int) -> Collection[str]:
        """Returns the parameters that had one."""
        x, y, shares = batch.of(client)
        if not len(x):
            self._put(total, client, {})
            return ()
        tensors = self._tensors(weights, client, batch.earlier[client])
        with self._lent(tensors) as replica:
            self._put(total, client, found := self._backward(replica, x, y, shares, batch.seed))
            self._keep_changes(replica, tensors, weights, client)
        return found.keys()

    def _put_clipped(self, total: Tensor, weights: Tensor, batch: Batch, client: int, clip: float) -> Collection[str]:
        """No sample can reach another's gradient: each has its own copy of the model, and its own seed."""
        x, y, shares = batch.of(client)
        own = torch.cat([block[client] for block in self.layout.blocks(weights)])
        summed, flat, used = torch.zeros_like(own), torch.zeros_like(own), set[str]()
        for i in range(len(x)):
            with self._lent(self._tensors(own.clone(), 0, batch.earlier[client])) as replica:
                one = (x[i : i + 1], y[i : i + 1], shares.new_ones(1))
                self._put(flat, 0, found := self._backward(replica, *one, batch.seed + i))
            used.update(found)
            summed.addcmul_(flat, clip_factors(squared_norms([flat]), clip, flat[None]) * shares[i])
        for block, part in zip(self.layout.blocks(total), self.layout.blocks(summed), strict=True):
            block[client] = part[0]
        if self._traits.changed_by_forward and len(x):  # which no mode that noises gradients allows
            self._put_gradient(torch.empty_like(total), weights, batch, client)
        return used

    def _put_hessian_product(self, total: Tensor, weights: Tensor, batch: Batch, client: int, vectors: Tensor) -> None:
        x, y, shares = batch.of(client)
        if not len(x):
            return self._put(total, client, {})
        tensors = self._tensors(weights, client, batch.earlier[client])
        with self._lent(tensors) as replica, self._randomness(batch.seed), blaming_model("in second order on", x):
            replica.module.train()
            leaves = {name: t for name in self.layout.parameters if (t := replica.tensors[name]).requires_grad}
            gradients = gradients_of(
                self.weighted_loss(self._forward(replica.module, x), y, shares, batch.seed), leaves, True
            )
            along = sum(
                (as_real(g) * self.layout.view(vectors, name)[client, None]).sum() for name, g in gradients.items()
            )
            return self._put(total, client, gradients_of(along, leaves))

    def _backward(self, replica: Replica, x: Tensor, y: Tensor, shares: Tensor, seed: int) -> dict[str, Tensor]:
        replica.module.train()
        counts = {name: replica.current(name) + step for name, step in self._own_counters.items()}
        with blaming_model("in training on", x), contextlib.ExitStack() as randomness:
            randomness.enter_context(self._randomness(seed))
            loss = self.weighted_loss(self._forward(replica.module, x), y, shares, seed)
            if not self._traits.draws_backward:
                randomness.close()  # another thread is waiting for the generator
            if loss.requires_grad:
                loss.backward()
        for name, count in counts.items():
            if not same(torch.as_tensor(replica.current(name)), count):
                raise InputError(
                    f"model: its integer buffer '{name}' grew by {self._own_counters[name]} with each batch of the"
                    " first test samples, so it was taken for a count of batches, which does not travel. In training"
                    " it grew otherwise. Make it a float buffer, which travels."
                )
        return {name: grad for name in self.layout.parameters if (grad := replica.tensors[name].grad) is not None}

    def _forward(self, module: nn.Module, x: Tensor) -> Tensor:
        if self._traits.simple:
            return module(x)
        with _LoneValues() if len(x) == 1 and self._traits.mixing_layer is not None else contextlib.nullcontext():
            return module(x.clone())  # it may work in place

    def _put(self, total: Tensor, client: int, gradients: dict[str, Tensor]) -> None:
        for name in self.layout.parameters:
            if name in gradients:
                self.layout.write(total, name, client, gradients[name].to_dense())
            else:
                self.layout.part(total, name, client).zero_()

    def _keep_changes(self, replica: Replica, given: dict[str, Tensor], weights: Tensor, client: int) -> None:
        if self._traits.simple:
            return
        for name in self.layout.parameters:
            tensor = replica.tensors[name]
            if tensor.dtype != torch.float32 or tensor.data_ptr() != given[name].data_ptr():  # not a view
                self.layout.write(weights, name, client, tensor)
        for name in self.layout.statistics:
            self.layout.write(weights, name, client, replica.current(name))
        for name in self._constants:
            if not same(replica.current(name), self._local_buffers[name]) and not self._is_cache(replica, name):
                raise InputError(
                    f"model: training changed its buffer '{name}', which the first test samples left alone, so it"
                    " is not among the values that travel. Have the first training batch change it."
                )

    def _is_cache(self, replica: Replica, name: str) -> bool:
        """A table that was made again for a larger input, and that the module does not save."""
        tensor = replica.current(name)
        return name not in self._state_names and (tensor is None or tensor.shape != self._local_buffers[name].shape)

    def _tensors(self, weights: Tensor, client: int, batches: int) -> dict[str, Tensor]:
        # Buffers outside the vector start afresh: no client may leave a trace for the next.
        tensors = {name: buffer.clone() for name, buffer in self._local_buffers.items()}
        for name, step in self._traits.counters.items():
            tensors[name] += step * int(batches)
        return tensors | self.layout.unpack(weights, client)

    @contextlib.contextmanager
    def _lent(self, tensors: dict[str, Tensor]) -> Iterator[Replica]:
        if self._pattern is None:
            with self._turn, self._original.holding(tensors):
                yield self._original
            return
        if not hasattr(self._per_thread, "replica"):
            self._per_thread.replica = Replica(self._copy())
        self._per_thread.replica.assign(tensors)  # each use assigns the same names, so nothing needs putting back
        yield self._per_thread.replica

    def _copy(self) -> nn.Module:
        assert self._pattern is not None
        return copy_of(self._pattern)

    def _randomness(self, seed: int) -> contextlib.AbstractContextManager[None]:
        return seeded(seed, self._sample.device, self._traits.generators)


class _LoneValues(TorchFunctionMode):
    """One value a channel has no variance, and torch refuses it. It is normalised by the running statistics."""

    def __torch_function__(self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function is nn.functional.batch_norm and kwargs["training"] and args[0].numel() == args[0].shape[1]:
            x, mean, variance = args
            if mean is None:  # with none, the value is its own mean
                x, mean, variance = x * 0, x.new_zeros(x.shape[1]), x.new_ones(x.shape[1])
            args, kwargs = (x, mean, variance), kwargs | {"training": False}
        return function(*args, **kwargs)
