"""Sends torch's float32 matrix products to the faster of its two CPU libraries.

The default, MKL, uses half the vector width on AMD's AVX-512 CPUs, and oneDNN all of it. torch hands batched float32
products to oneDNN only when they are allowed to round to bfloat16; its other ways there are slower than MKL. oneDNN
takes up that offer only on AMX hardware, which these CPUs lack, so the arithmetic stays float32. That is checked before
it is relied on.
"""

import contextlib
import functools

import torch

from sagsin_cosim.learning.process import precision

_PRODUCTS = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]


def fast_products() -> contextlib.AbstractContextManager[None]:
    """The setting belongs to the whole process: hold it inside `standard_settings`."""
    return precision(_PRODUCTS, "bf16") if _onednn_is_faster_and_exact() else contextlib.nullcontext()


@functools.cache
def _onednn_is_faster_and_exact() -> bool:
    cpu = torch.cpu.get_capabilities()
    if "AMD" not in cpu.get("cpu_name", "") or not cpu.get("avx512_f") or cpu.get("amx_bf16"):
        return False
    needs_every_bit = torch.full((2, 256, 256), 1 + 2**-23)
    with precision(_PRODUCTS, "bf16"):
        return torch.equal(needs_every_bit @ torch.eye(256).repeat(2, 1, 1), needs_every_bit)
