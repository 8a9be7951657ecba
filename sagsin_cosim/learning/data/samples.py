"""The features of a data set as a run holds them."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Samples:
    """Indexing gives new tensors, in the form that the module takes."""

    stored: Tensor

    def __len__(self) -> int:
        return len(self.stored)

    def __getitem__(self, rows: Tensor | slice) -> Tensor:
        """`rows` may have any shape, which then leads the result's."""
        if isinstance(rows, slice):
            rows = torch.arange(*rows.indices(len(self)), device=self.device)
        return self.stored.index_select(0, rows.flatten()).view(rows.shape + self.stored.shape[1:])

    @property
    def device(self) -> torch.device:
        return self.stored.device

    def to(self, device: torch.device) -> "Samples":
        return Samples(self.stored.to(device))
