"""The features of a data set as a run holds them."""

from dataclasses import dataclass

import torch
from torch import Tensor

from sagsin_cosim.learning.data.features import Features


@dataclass(frozen=True)
class Samples:
    """Indexing gives new tensors, in the form that the module takes."""

    stored: Tensor  # bytes, for images
    dtype: torch.dtype | None = None  # of what indexing gives, if not that of `stored`
    scaling: tuple[Tensor, Tensor] | None = None  # the `shift` and `scale` of `Features`

    @staticmethod
    def of(features: Features, dtype: torch.dtype) -> "Samples":
        stored = torch.from_numpy(features.values)
        if features.shift is None:
            return Samples(stored, dtype)
        return Samples(stored, dtype, (torch.from_numpy(features.shift), torch.from_numpy(features.scale)))

    def __len__(self) -> int:
        return len(self.stored)

    def __getitem__(self, rows: Tensor | slice) -> Tensor:
        """`rows` may have any shape, which then leads the result's."""
        if isinstance(rows, slice):
            rows = torch.arange(*rows.indices(len(self)), device=self.device)
        flat = rows.flatten()
        x = self.stored.index_select(0, flat)
        if self.scaling:
            shift, scale = self.scaling
            if shift.shape[0] > 1:
                shift, scale = shift.index_select(0, flat), scale.index_select(0, flat)
            x = x.float().sub_(shift).div_(scale)
        if self.dtype not in (None, x.dtype):
            x = x.to(self.dtype)
        return x.view(rows.shape + x.shape[1:])

    @property
    def device(self) -> torch.device:
        return self.stored.device

    def to(self, device: torch.device) -> "Samples":
        scaling = self.scaling and (self.scaling[0].to(device), self.scaling[1].to(device))
        return Samples(self.stored.to(device), self.dtype, scaling)
