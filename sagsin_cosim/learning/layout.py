"""Where each of a module's tensors lies in a flat vector, for one client or for a cohort."""

import itertools

import torch
from torch import Tensor, nn


class Layout:
    """Trainable parameters come first, then the buffers that training changes. Nothing else needs to travel.

    A cohort's models share one flat vector too: every client's first tensor, then every client's second, and so on.
    A layer is then one dense block for a batched product, and arithmetic on whole models is still one operation.
    """

    def __init__(self, module: nn.Module, buffers: list[str]) -> None:
        tensors: dict[str, Tensor] = {name: p for name, p in module.named_parameters() if p.requires_grad}
        self.parameters = list(tensors)
        self.parameter_size = sum(tensor.numel() for tensor in tensors.values())
        self.buffers = buffers
        tensors |= {name: module.get_buffer(name) for name in buffers}
        self._sizes = [tensor.numel() for tensor in tensors.values()]
        *starts, self.size = itertools.accumulate(self._sizes, initial=0)
        # Each tensor keeps the order that it has in memory, such as channels last.
        self._places = {
            name: (start, tuple(tensor.shape), (tensor.numel(), *torch.empty_like(tensor).stride()))
            for (name, tensor), start in zip(tensors.items(), starts, strict=True)
        }
        self.initial = torch.empty(self.size)
        for name, tensor in tensors.items():
            self.view(self.initial, name).copy_(tensor.detach())

    def view(self, weights: Tensor, name: str) -> Tensor:
        """One tensor of every client in `weights`, indexed first by client."""
        start, shape, strides = self._places[name]
        clients = weights.numel() // self.size
        return weights.as_strided((clients, *shape), strides, int(weights.storage_offset()) + clients * start)

    def unpack(self, weights: Tensor, client: int | None = None) -> dict[str, Tensor]:
        """Views of the parameters, and copies of the buffers, which a forward pass may change."""
        tensors = {name: self.view(weights, name) for name in self._places}
        if client is not None:
            tensors = {name: tensor[client] for name, tensor in tensors.items()}
        for name in self.buffers:
            # Noise or compression can take a variance below zero.
            tensors[name] = tensors[name].clamp(min=0) if name.endswith("running_var") else tensors[name].clone()
        return tensors

    def blocks(self, weights: Tensor) -> list[Tensor]:
        """A matrix for each tensor, with a row a client. A client's rows, end to end, are its own vector."""
        clients = weights.numel() // self.size
        blocks = weights.split([clients * size for size in self._sizes])
        return [block.view(clients, size) for block, size in zip(blocks, self._sizes, strict=True)]

    def stack(self, vectors: list[Tensor]) -> Tensor:
        """The weights of a cohort, from each client's vector."""
        return torch.cat(
            [part for parts in zip(*(v.split(self._sizes) for v in vectors), strict=True) for part in parts]
        )
