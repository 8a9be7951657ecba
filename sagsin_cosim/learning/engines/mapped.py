"""Clients, and the samples of one client, side by side under vmap."""

import contextlib
import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from sagsin_cosim.learning.engines.backprop import DEVICE_VALUES, Backprop, Batch, gradients_of
from sagsin_cosim.learning.engines.gradients import FlatGradient, Gradient, clip_factors, squared_norms

# A cohort saves the time that calls take. On a CPU that matters only for small steps, and larger ones leave the cache.
_CPU_STEP_FLOPS, _DEVICE_STEP_FLOPS = 5e7, 5e10
_PER_SAMPLE_VALUES = 2**24  # of per-sample gradients held at once


class MappedBackprop(Backprop):
    """Where vmap refuses a batch, as it may at a size that was not probed, the plain way gives the same result."""

    maps_clients = maps_samples = True  # each is kept only if it gives what the plain way does

    @property
    def way(self) -> str:
        return "vmap" if self.cohort_size(self._traits.batch_samples) > 1 else super().way

    def cohort_size(self, batch_samples: int) -> int:
        flops = self._traits.flops * batch_samples
        count = min(32, _CPU_STEP_FLOPS // flops) if self._sample.is_cpu else _DEVICE_STEP_FLOPS // flops
        # A cohort works through all its weights at each step, even a table of which it reads a few rows.
        count = min(int(count), DEVICE_VALUES // self.layout.size // (32 if self._traits.embeds else 1))
        return max(count, 1) if self.maps_clients and self.task.separable else 1

    def gradient(self, weights: Tensor, batch: Batch, clip: float = math.inf) -> Gradient:
        if clip == math.inf and self._worth_mapping(batch):
            with contextlib.suppress(RuntimeError, IndexError):
                total = self.mapped_gradient(weights, batch)
                for client in self._padded(batch):
                    self._put_gradient(total, weights, batch, client)
                return FlatGradient(self.layout, total, self._traits.unused)
        return super().gradient(weights, batch, clip)

    def hessian_product(self, weights: Tensor, batch: Batch, vectors: Tensor) -> Gradient:
        if self._worth_mapping(batch):
            with contextlib.suppress(RuntimeError, IndexError):
                leaves, gradients = self._differentiate(weights, batch, create_graph=True)
                along = sum((gradient * self.layout.view(vectors, name)).sum() for name, gradient in gradients.items())
                total = self._flat(weights, gradients_of(along, leaves))
                for client in self._padded(batch):
                    self._put_hessian_product(total, weights, batch, client, vectors)
                return FlatGradient(self.layout, total)
        return super().hessian_product(weights, batch, vectors)

    def mapped_gradient(self, weights: Tensor, batch: Batch) -> Tensor:
        return self._flat(weights, self._differentiate(weights, batch)[1])

    def _worth_mapping(self, batch: Batch) -> bool:
        return self.maps_clients and len(batch.x) - len(self._padded(batch)) > 1

    def _padded(self, batch: Batch) -> list[int]:
        """The clients to take again alone, as a module that is not simple may notice padding."""
        return [] if self._traits.simple else np.flatnonzero(~batch.real.all(1)).tolist()

    def _flat(self, weights: Tensor, tensors: dict[str, Tensor]) -> Tensor:
        total = torch.zeros_like(weights)
        for name, tensor in tensors.items():
            self.layout.view(total, name).copy_(tensor)
        return total

    def _differentiate(
        self, weights: Tensor, batch: Batch, create_graph: bool = False
    ) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        # `.data` has its own version counter, which writes to other parts of `weights` leave alone.
        leaves = {name: self.layout.view(weights, name).data.requires_grad_() for name in self.layout.parameters}
        logits = torch.vmap(self._call)(leaves, batch.x)
        return leaves, gradients_of(self.weighted_loss(logits, batch.y, batch.shares), leaves, create_graph)

    def _put_clipped(self, total: Tensor, weights: Tensor, batch: Batch, client: int, clip: float) -> Collection[str]:
        if self.maps_samples:
            with contextlib.suppress(RuntimeError, IndexError):
                self.add_mapped_clipped(total, weights, batch, client, clip)
                return [name for name in self.layout.parameters if name not in self._traits.unused]
        return super()._put_clipped(total, weights, batch, client, clip)

    def add_mapped_clipped(self, total: Tensor, weights: Tensor, batch: Batch, client: int, clip: float) -> None:
        """A plain linear layer's per-sample gradient is output gradient ⊗ input, so it is never built."""
        tensors, linears = self.layout.unpack(weights, client), self._traits.plain_linears
        others = [name for name in self.layout.parameters if name not in {f"{layer}.weight" for layer in linears}]
        step = max(1, _PER_SAMPLE_VALUES // (1 + sum(tensors[name].numel() for name in others)))
        for first in range(0, batch.x.shape[1], step):
            x, y, shares = (part[client, first : first + step] for part in (batch.x, batch.y, batch.shares))
            # Each sample gets its own copy of the other parameters, and its own zeros added to each linear output.
            own = {name: tensors[name].expand(len(x), *tensors[name].shape).detach() for name in others}
            own |= {name: weights.new_zeros(len(x), len(tensors[f"{name}.weight"])) for name in linears}
            for leaf in own.values():
                leaf.requires_grad_()
            run = torch.vmap(lambda mine, sample: self._tapped_call(tensors, mine, sample), randomness="different")
            with self._randomness(batch.seed + first):
                logits, inputs = run(own, x)
            found = gradients_of(self.summed_loss(logits, y, batch.seed + first), own)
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
        module, own, inputs = self._mapped_module(), dict(own), {}
        with contextlib.ExitStack() as hooks:
            for name in self._traits.plain_linears:

                def tap(_: Any, seen: Any, output: Tensor, name: str = name, zeros: Tensor = own.pop(name)) -> Tensor:  # noqa: B008
                    if name in inputs or seen[0].shape[:-1] != (1,):  # its norm would be wrong, and so the guarantee
                        raise RuntimeError(f"'{name}' sees more than one row of a sample.")
                    inputs[name] = seen[0][0].clone()
                    return output + zeros

                hooks.enter_context(module.get_submodule(name).register_forward_hook(tap))
            return self._call(shared | own, x[None]).reshape(-1), inputs

    def _call(self, tensors: dict[str, Tensor], x: Tensor) -> Tensor:
        tensors = tensors | {name: buffer.clone() for name, buffer in self._local_buffers.items()}
        with _OwnTables() if self._traits.embeds else contextlib.nullcontext():
            return torch.func.functional_call(self._mapped_module(), tensors, x if self._traits.simple else x.clone())

    def _mapped_module(self) -> nn.Module:
        """A functional call swaps a module's tensors, so each thread has its own."""
        if not hasattr(self._per_thread, "mapped"):
            self._per_thread.mapped = self._copy()
            self._per_thread.mapped.train()
        return self._per_thread.mapped


class _OwnTables(TorchFunctionMode):
    """vmap joins embedding tables end to end, which loses their padding rows and lets an id run into the next one."""

    def __torch_function__(self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function is not nn.functional.embedding:
            return function(*args, **kwargs)
        if kwargs["max_norm"] is not None or kwargs["scale_grad_by_freq"]:
            raise RuntimeError("This embedding depends on which ids its batch holds.")
        ids, table = args
        checked = function(ids, torch.arange(len(table), device=ids.device)[:, None]).squeeze(-1)
        rows = function(checked, table)
        if kwargs["padding_idx"] is None:
            return rows
        return torch.where((ids == kwargs["padding_idx"] % len(table)).unsqueeze(-1), rows.detach(), rows)
