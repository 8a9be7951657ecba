"""Dropout, and attention spelled out. Torch draws a mask ten times slower, from a shared generator."""

import math

import numpy as np
import torch
from torch import Tensor

from sagsin_cosim.learning.engines.graph.program import Pass


def dropout(x: Tensor, p: float, run: Pass) -> Tensor:
    """`p` is below 1."""
    if not p:
        return x
    size = next((size for size in (1, 2) if (p * 256**size).is_integer()), 4)  # bytes for each value
    draws = run.bits.random_raw(math.ceil(x.numel() * size / 8)).view(f"u{size}")[: x.numel()]
    kept = torch.from_numpy((draws >= min(round(p * 256**size), 256**size - 1)).view(np.uint8))
    mask = torch.empty_like(x)
    mask.as_strided((x.numel(),), (1,)).copy_(kept).mul_(1 / (1 - p))
    return x * mask


def attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, p: float, causal: bool, scale: float, run: Pass
) -> Tensor:
    """As `scaled_dot_product_attention`."""
    scores = (query * scale) @ key.mT
    if causal:
        mask = torch.ones(scores.shape[-2:], dtype=torch.bool).tril_()
    if mask is None:
        return dropout(scores.softmax(-1), p, run) @ value
    if mask.dtype == torch.bool:
        mask = torch.where(mask, 0.0, -math.inf)
    blind = (mask == -math.inf).all(-1, keepdim=True)  # a query that may see nothing gets zeros
    return (dropout((scores + mask.masked_fill(blind, 0)).softmax(-1), p, run) @ value).masked_fill(blind, 0)
