"""Gradients of any module, for a cohort of clients that each have their own weights."""

import contextlib
import copy
import math
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from sagsin_cosim.learning.layout import Layout
from sagsin_cosim.learning.probe import Traits

DEVICE_VALUES = 2**28  # in the weights of a cohort on a card
# A cohort saves the time that calls take. On a CPU that matters only for small steps, and larger ones leave the cache.
_CPU_STEP_FLOPS, _DEVICE_STEP_FLOPS = 5e7, 5e10
_PER_SAMPLE_VALUES = 2**24  # of per-sample gradients held at once
_GLOBAL_GENERATOR_LOCK = threading.Lock()


@dataclass
class Batch:
    """Each tensor is indexed by client, then sample."""

    x: Tensor
    y: Tensor
    shares: Tensor  # each sample's weight in its client's loss; 0 pads a short batch
    seed: int = 0  # for dropout


class Gradient(Protocol):
    def add_to(self, weights: Tensor, scale: float) -> None:
        """weights += scale · gradient."""


class FlatGradient(NamedTuple):
    values: Tensor

    def add_to(self, weights: Tensor, scale: float) -> None:
        weights.add_(self.values, alpha=scale)


def squared_norms(tensors: list[Tensor]) -> Tensor:
    """Of each sample, stacked. Never too low: the addend covers squares that underflow, beside a huge factor."""
    return torch.stack([torch.linalg.vector_norm(tensor, dim=-1) for tensor in tensors]).square_().add_(1e-33)


def clip_factors(squares: Tensor, clip: float, *parts: Tensor) -> Tensor:
    """What to scale each sample's gradient by. One that is not finite gets 0, and is wiped from `parts`."""
    # A card cannot answer without a stall, so there the wiping is unconditional.
    if not squares.is_cpu or not math.isfinite(squares.sum()):
        broken = ~squares.isfinite().unsqueeze(-1)
        for part in parts:
            part.masked_fill_(broken, 0)
    return squares.rsqrt().mul_(clip).clamp_(max=1).nan_to_num_(0)


@contextlib.contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Modules draw from a generator that all threads share: lend it to one, and put it back as it was."""
    generator = torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
    with _GLOBAL_GENERATOR_LOCK:
        state = generator.get_state()
        generator.manual_seed(seed)
        try:
            yield
        finally:
            generator.set_state(state)


class Backprop:
    """By autograd. Clients, and the samples of one client, run side by side under vmap where the module allows."""

    def __init__(self, module: nn.Module, layout: Layout, traits: Traits, sample: Tensor) -> None:
        self.layout = layout
        self._module = module
        self._traits = traits
        self._sample = sample
        self._per_thread = threading.local()
        self._vmaps: bool | None = None

    def cohort_size(self, batch_samples: int) -> int:
        """How many clients should share a step."""
        flops = self._traits.flops * batch_samples
        count = min(32, _CPU_STEP_FLOPS // flops) if self._sample.is_cpu else _DEVICE_STEP_FLOPS // flops
        count = min(int(count), DEVICE_VALUES // self.layout.size)
        # Padding would enter batch statistics, and dropout has one seed.
        shareable = count > 1 and self._traits.mixing_layer is None and not self._traits.random and self._can_vmap()
        return count if shareable else 1

    def running(self) -> contextlib.AbstractContextManager[None]:
        """To be held around all use."""
        return contextlib.nullcontext()

    def logits(self, weights: Tensor, x: Tensor) -> Tensor:
        """One model's output, in evaluation mode."""
        module = self._own_module().eval()
        with torch.no_grad(), self._randomness(0):
            return self._call(module, self.layout.unpack(weights, 0), x)

    def gradient(self, weights: Tensor, batch: Batch, clip: float = math.inf) -> Gradient:
        """Σ share · (a sample's gradient, clipped to `clip`). Moves the running statistics in `weights`."""
        total = torch.zeros_like(weights)
        if clip < math.inf:
            for client in range(len(batch.x)):
                self._add_clipped(total, weights, batch, client, clip)
            return FlatGradient(total)
        tensors, gradients = self._differentiate(weights, batch)
        for name, gradient in gradients.items():
            self.layout.view(total, name).copy_(gradient)
        for name in self.layout.buffers:
            self.layout.view(weights, name).copy_(tensors[name].detach())
        return FlatGradient(total)

    def hessian_product(self, weights: Tensor, batch: Batch, vectors: Tensor) -> Gradient:
        """The Hessian of each client's loss, times that client's vector."""
        tensors, gradients = self._differentiate(weights, batch, create_graph=True)
        along = sum((gradient * self.layout.view(vectors, name)).sum() for name, gradient in gradients.items())
        total = torch.zeros_like(weights)
        for name, product in _gradients(along, {name: tensors[name] for name in gradients}).items():
            self.layout.view(total, name).copy_(product)
        return FlatGradient(total)

    def _differentiate(
        self, weights: Tensor, batch: Batch, create_graph: bool = False
    ) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        alone = len(batch.x) == 1
        tensors = self.layout.unpack(weights, 0 if alone else None)
        # `.data` has its own version counter, which writes to other parts of `weights` leave alone.
        leaves = {name: tensors[name].data.requires_grad_() for name in self.layout.parameters}
        tensors |= leaves
        module = self._own_module().train()
        if batch.x.shape[1] == 1:  # one sample has no variance, so it is normalised by the running statistics
            for layer in module.modules():
                if isinstance(layer, _BatchNorm):
                    layer.eval()
        with self._randomness(batch.seed):
            if alone:
                logits = self._call(module, tensors, batch.x[0])
            else:
                logits = torch.vmap(lambda *client: self._call(module, *client))(tensors, batch.x).flatten(0, 1)
        losses = nn.functional.cross_entropy(logits, batch.y.flatten(), reduction="none")
        return tensors, _gradients(losses @ batch.shares.flatten(), leaves, create_graph)

    def _add_clipped(self, total: Tensor, weights: Tensor, batch: Batch, client: int, clip: float) -> None:
        """A plain linear layer's per-sample gradient is output gradient ⊗ input, so it is never built."""
        tensors = self.layout.unpack(weights, client)
        # A module that cannot be vmapped may branch on a sample, and use its layers otherwise than in the probe.
        linears = self._traits.plain_linears if self._can_vmap() else []
        others = [name for name in self.layout.parameters if name.removesuffix(".weight") not in linears]
        step = max(1, _PER_SAMPLE_VALUES // (1 + sum(tensors[name].numel() for name in others)))
        for first in range(0, batch.x.shape[1], step):
            x, y, shares = (part[client, first : first + step] for part in (batch.x, batch.y, batch.shares))
            # Each sample gets its own copy of the other parameters, and its own zeros added to each linear output.
            own = {name: tensors[name].expand(len(x), *tensors[name].shape).detach() for name in others}
            own |= {name: x.new_zeros(len(x), len(tensors[f"{name}.weight"])) for name in linears}
            for leaf in own.values():
                leaf.requires_grad_()
            run = self._map(lambda mine, sample: self._tapped_call(tensors, mine, sample))
            with self._randomness(batch.seed + first):
                logits, inputs = run(own, x)
            found = _gradients(nn.functional.cross_entropy(logits, y, reduction="sum"), own)
            parts = {name: gradient.reshape(len(x), -1).contiguous() for name, gradient in found.items()}
            inputs = {name: value.detach().clone() for name, value in inputs.items()}

            squares = squared_norms(list(parts.values()))
            if linears:  # they come last
                squares[len(others) :] *= squared_norms([inputs[name] for name in linears])
            factors = clip_factors(squares.sum(0), clip, *parts.values(), *inputs.values()) * shares
            for name, part in parts.items():
                if name in linears:
                    self.layout.view(total, f"{name}.weight")[client].addmm_(part.T * factors, inputs[name])
                else:
                    self.layout.view(total, name)[client].add_((factors @ part).view(tensors[name].shape))

    def _tapped_call(self, shared: dict[str, Tensor], own: dict[str, Tensor], x: Tensor) -> tuple[Tensor, dict]:
        """One sample's logits, and the input of each plain linear layer."""
        module, own, inputs = self._own_module().train(), dict(own), {}
        with contextlib.ExitStack() as hooks:
            for name in [name for name in own if name not in shared]:

                def tap(_: Any, seen: Any, output: Tensor, name: str = name, zeros: Tensor = own.pop(name)) -> Tensor:  # noqa: B008
                    if name in inputs:  # its norm would be wrong, and with it the guarantee
                        raise RuntimeError(f"The model ran '{name}' once for test samples, and now runs it twice.")
                    inputs[name] = seen[0][0].clone()
                    return output + zeros

                hooks.enter_context(module.get_submodule(name).register_forward_hook(tap))
            return self._call(module, shared | own, x[None])[0], inputs

    def _map(self, function: Callable[..., Any]) -> Callable[..., Any]:
        if self._can_vmap():
            return torch.vmap(function, randomness="different")

        def loop(own: dict[str, Tensor], x: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
            copies = zip(*(leaf.unbind() for leaf in own.values()), strict=True)
            results = [function(dict(zip(own, mine, strict=True)), one) for mine, one in zip(copies, x, strict=True)]
            logits, inputs = zip(*results, strict=True)
            return torch.stack(logits), {name: torch.stack([seen[name] for seen in inputs]) for name in inputs[0]}

        return loop

    def _can_vmap(self) -> bool:
        """Recurrent layers and branches on values cannot. They run in a loop instead, with the same result."""
        if self._vmaps is None:
            module = copy.deepcopy(self._module).train()
            tensors = self.layout.unpack(self.layout.stack([self.layout.initial.to(self._sample.device)] * 2))
            run = torch.vmap(lambda *one: self._call(module, *one), randomness="different")
            try:
                with self._randomness(0):
                    run(tensors, self._sample.expand(2, 1, *self._sample.shape))
                self._vmaps = True
            except RuntimeError:
                self._vmaps = False
        return self._vmaps

    def _own_module(self) -> nn.Module:
        """A functional call swaps a module's tensors, so each thread has its own. Frozen weights are shared."""
        if not hasattr(self._per_thread, "module"):
            self._per_thread.module = copy.deepcopy(self._module, {id(p): p for p in self._module.parameters()})
        return self._per_thread.module

    def _call(self, module: nn.Module, tensors: dict[str, Tensor], x: Tensor) -> Tensor:
        # Buffers outside the vector, such as counters, start afresh: no client may leave a trace for the next.
        tensors |= {name: value.clone() for name, value in self._module.named_buffers() if name not in tensors}
        return torch.func.functional_call(module, tensors, x)

    def _randomness(self, seed: int) -> contextlib.AbstractContextManager[None]:
        return seeded(seed, self._sample.device) if self._traits.random else contextlib.nullcontext()


def _gradients(loss: Any, leaves: dict[str, Tensor], create_graph: bool = False) -> dict[str, Tensor]:
    found = torch.autograd.grad(loss, list(leaves.values()), create_graph=create_graph, materialize_grads=True)
    return dict(zip(leaves, found, strict=True))
