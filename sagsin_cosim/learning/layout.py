"""Where each of a module's tensors lies in a flat vector."""

import itertools

import torch
from torch import Tensor, nn


class Layout:
    """Trainable parameters first, then the buffers that training changes. Nothing else needs to travel."""

    def __init__(self, module: nn.Module, buffers: list[str]) -> None:
        tensors: dict[str, Tensor] = {name: p for name, p in module.named_parameters() if p.requires_grad}
        self.parameters = list(tensors)
        self.parameter_size = sum(tensor.numel() for tensor in tensors.values())
        self.buffers = buffers
        tensors |= {name: module.get_buffer(name) for name in buffers}
        self._shapes = {name: tensor.shape for name, tensor in tensors.items()}
        *starts, self.size = itertools.accumulate((tensor.numel() for tensor in tensors.values()), initial=0)
        self.starts = dict(zip(tensors, starts, strict=True))
        self.initial = torch.cat([tensor.detach().flatten() for tensor in tensors.values()])

    def view(self, vectors: Tensor, name: str) -> Tensor:
        """One tensor of a vector, or of each row of a matrix."""
        shape = self._shapes[name]
        return vectors.narrow(-1, self.starts[name], shape.numel()).view(vectors.shape[:-1] + shape)

    def unpack(self, vectors: Tensor) -> dict[str, Tensor]:
        """Views of the parameters, and copies of the buffers, which a forward pass may change."""
        tensors = {name: self.view(vectors, name) for name in self.parameters}
        for name in self.buffers:
            # Noise or compression can take a variance below zero.
            view = self.view(vectors, name)
            tensors[name] = view.clamp(min=0) if name.endswith("running_var") else view.clone()
        return tensors

    def stack(self, vectors: list[Tensor]) -> Tensor:
        """A row a vector, padded with zeros so that each row starts on a cache line."""
        rows = vectors[0].new_empty(len(vectors), -(-self.size // 16) * 16)
        rows[:, self.size :] = 0
        for row, vector in zip(rows, vectors, strict=True):
            row[: self.size] = vector
        return rows
