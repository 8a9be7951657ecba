"""Sends torch's float32 matrix products to the faster of its two CPU libraries.

The default, MKL, uses half the vector width on AMD's AVX-512 CPUs, and oneDNN all of it. torch hands float32 products
to oneDNN only when they are allowed to round to bfloat16. oneDNN takes up that offer only on AMX hardware, which these
CPUs lack, so the arithmetic stays float32. That is checked before it is relied on.
"""

import contextlib
import functools
import threading
from collections.abc import Iterator

import torch

_SETTING = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
_lock = threading.RLock()
_users = 0
_before = "none"


@contextlib.contextmanager
def fast_products() -> Iterator[None]:
    """The setting belongs to the whole process, so it is put back when its last user leaves."""
    with _through_onednn() if _onednn_is_faster_and_exact() else contextlib.nullcontext():
        yield


@contextlib.contextmanager
def _through_onednn() -> Iterator[None]:
    global _users, _before
    with _lock:
        if not _users:
            _before, _SETTING.fp32_precision = _SETTING.fp32_precision, "bf16"
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _SETTING.fp32_precision = _before


@functools.cache
def _onednn_is_faster_and_exact() -> bool:
    cpu = torch.cpu.get_capabilities()
    if "AMD" not in cpu.get("cpu_name", "") or not cpu.get("avx512_f") or cpu.get("amx_bf16"):
        return False
    needs_every_bit = torch.full((2, 256, 256), 1 + 2**-23)
    with _through_onednn():
        return torch.equal(needs_every_bit @ torch.eye(256).repeat(2, 1, 1), needs_every_bit)
