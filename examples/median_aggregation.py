"""An aggregation rule: each coordinate's median, which a few wild clients cannot move, with server momentum.

From this folder: sagsin aggregation._target_=median_aggregation.MedianWithMomentum +aggregation.momentum=0.3
"""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from sagsin_cosim.federation.aggregation import Contribution


@dataclass
class MedianWithMomentum:
    momentum: float = 0.5

    def combine(self, contributions: Iterable[Contribution], state: dict[str, Tensor]) -> Tensor:
        changes = [
            each.change if each.delivered is None else each.change.where(each.delivered, torch.nan)
            for each in contributions
        ]
        median = torch.stack(changes).nanmedian(dim=0).values.nan_to_num()
        # Kept in `state`, not on `self`, so that a resume restores it.
        state["velocity"] = median + self.momentum * state.get("velocity", 0.0)
        return state["velocity"]
