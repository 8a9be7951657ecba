"""Where each of a module's tensors lies in a flat vector, for one client or for a cohort."""

import itertools

import torch
from torch import Tensor


class Layout:
    """Trainable parameters come first, then the other tensors that training changes. Nothing else needs to travel.

    A cohort's models share one flat vector too: every client's first tensor, then every client's second, and so on.
    A layer is then one dense block for a batched product, and arithmetic on whole models is still one operation.
    """

    def __init__(self, named: dict[str, Tensor], parameters: list[str], statistics: list[str]) -> None:
        self.parameters, self.statistics = parameters, statistics
        self.names = parameters + statistics
        self._dtypes = {name: named[name].dtype for name in self.names}
        self.is_float32 = set(self._dtypes.values()) == {torch.float32}
        tensors = {name: as_real(named[name].detach()) for name in self._dtypes}
        self._sizes = [tensor.numel() for tensor in tensors.values()]
        self.parameter_size = sum(self._sizes[: len(parameters)])
        *starts, self.size = itertools.accumulate(self._sizes, initial=0)
        # Each tensor keeps the order that it has in memory, such as channels last.
        self._places = {
            name: (start, tuple(tensor.shape), (tensor.numel(), *torch.empty_like(tensor).stride()))
            for (name, tensor), start in zip(tensors.items(), starts, strict=True)
        }
        self.initial = torch.empty(self.size)
        for name, tensor in tensors.items():
            self.write(self.initial, name, 0, tensor)

    def view(self, weights: Tensor, name: str) -> Tensor:
        """One tensor of every client in `weights`, indexed first by client."""
        start, shape, strides = self._places[name]
        clients = weights.numel() // self.size
        return weights.as_strided((clients, *shape), strides, int(weights.storage_offset()) + clients * start)

    def part(self, weights: Tensor, name: str, client: int) -> Tensor:
        """One tensor of one client: `view(weights, name)[client]`, in one call to torch."""
        start, shape, strides = self._places[name]
        offset = weights.numel() // self.size * start + client * strides[0]
        return weights.as_strided(shape, strides[1:], int(weights.storage_offset()) + offset)

    def write(self, weights: Tensor, name: str, client: int, tensor: Tensor) -> None:
        self.part(weights, name, client).copy_(as_real(tensor.detach()))

    def unpack(self, weights: Tensor, client: int) -> dict[str, Tensor]:
        """One client's tensors, in the module's own types. Float32 parameters are views, and the rest are copies."""
        tensors = {name: self.part(weights, name, client) for name in self._places}
        for name in self.statistics:
            # Noise or compression can take a variance below zero.
            tensors[name] = tensors[name].clamp(min=0) if name.endswith("running_var") else tensors[name].clone()
        return tensors if self.is_float32 else {name: _as(self._dtypes[name], t) for name, t in tensors.items()}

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


def as_real(tensor: Tensor) -> Tensor:
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def _as(dtype: torch.dtype, values: Tensor) -> Tensor:
    if dtype.is_complex:
        return torch.complex(*values.unbind(-1)).to(dtype)
    if dtype == torch.bool:
        return values > 0.5
    return (values if dtype.is_floating_point else values.round()).to(dtype)  # a mean of counts need not be whole
