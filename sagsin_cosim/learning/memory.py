"""Fresh memory costs a page fault for every 4 kB, which for a large model takes longer than filling it."""

import ctypes
import math
import weakref

import numpy as np
import torch
from torch import Tensor

# The settings of glibc's mallopt.
_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -2, -3, -4
_KEEPING = {_TRIM_THRESHOLD: 2**31 - 1, _TOP_PAD: 2**26, _MMAP_MAX: 0}
_USUAL = {_TRIM_THRESHOLD: 2**26, _TOP_PAD: 2**17, _MMAP_THRESHOLD: 2**25, _MMAP_MAX: 2**16}  # once it has adapted

# Glibc would keep the most that each thread ever had of these, so they are shared. It is None between runs.
_SHARED_VALUES = 2**22
_freed: dict[int, list[np.ndarray]] | None = None


def keep_freed_memory() -> None:
    """Each step and job then gets the memory of the last one, which glibc would have given back to the system."""
    global _freed
    _freed = {}
    for setting in _KEEPING.items():
        ctypes.CDLL(None).mallopt(*setting)


def stop_keeping_freed_memory() -> None:
    global _freed
    _freed = None
    for setting in _USUAL.items():
        ctypes.CDLL(None).mallopt(*setting)
    give_back_freed_memory()


def give_back_freed_memory() -> None:
    for blocks in list((_freed or {}).values()):
        blocks.clear()
    ctypes.CDLL(None).malloc_trim(0)


def empty_like(model: Tensor, *shape: int) -> Tensor:
    """Float32 on the device of `model`. NumPy asks the system for huge pages, where torch does not."""
    if not model.is_cpu:
        return model.new_empty(shape or model.shape)
    size = math.prod(shape or model.shape)
    blocks = _freed.setdefault(size, []) if _freed is not None and size >= _SHARED_VALUES else []
    try:
        block = blocks.pop()
    except IndexError:
        block = np.empty(size + 16, np.float32)
    first = -block.ctypes.data % 64 // 4  # torch's kernels may round otherwise off a cache line's start
    values = block[first : first + size]
    weakref.finalize(values, blocks.append, block)  # torch holds `values` for as long as any view lives
    return torch.from_numpy(values).view(shape or model.shape)
