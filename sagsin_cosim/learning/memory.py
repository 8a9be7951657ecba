"""Fresh memory costs a page fault for every 4 kB, which for a large model takes longer than filling it."""

import ctypes

import numpy as np
import torch
from torch import Tensor

# The settings of glibc's mallopt.
_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -2, -3, -4
_KEEPING = {_TRIM_THRESHOLD: 2**31 - 1, _TOP_PAD: 2**26, _MMAP_MAX: 0}
_USUAL = {_TRIM_THRESHOLD: 2**26, _TOP_PAD: 2**17, _MMAP_THRESHOLD: 2**25, _MMAP_MAX: 2**16}  # once it has adapted


def keep_freed_memory() -> None:
    """Each step and job then gets the memory of the last one, which glibc would have given back to the system."""
    for setting in _KEEPING.items():
        ctypes.CDLL(None).mallopt(*setting)


def stop_keeping_freed_memory() -> None:
    for setting in _USUAL.items():
        ctypes.CDLL(None).mallopt(*setting)
    give_back_freed_memory()


def give_back_freed_memory() -> None:
    ctypes.CDLL(None).malloc_trim(0)


def empty_like(model: Tensor, *shape: int) -> Tensor:
    """Float32 on the device of `model`. NumPy asks the system for huge pages, where torch does not."""
    if not model.is_cpu:
        return model.new_empty(shape or model.shape)
    # Torch's kernels may round otherwise where a tensor does not start on a cache line.
    size = int(np.prod(shape or model.shape))
    values = torch.from_numpy(np.empty(size + 16, np.float32))
    first = -values.data_ptr() % 64 // 4
    return torch.from_numpy(values.numpy()[first : first + size]).view(shape or model.shape)
