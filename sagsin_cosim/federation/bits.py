"""Small unsigned integers packed end to end, lowest bit first."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray


def packed_bytes(count: int, bits: int) -> int:
    return -(-count * bits // 8)


def pack(values: NDArray[np.uint8], bits: int) -> bytes:
    """`bits` is at most 8, so eight values fill `bits` bytes of one 64-bit word."""
    words = np.zeros(packed_bytes(len(values), 1), "<u8")
    words.view(np.uint8)[: len(values)] = values
    # Close the gap within each pair of values, then each pair of pairs, then between the two halves.
    for lane, width in ("<u2", bits), ("<u4", 2 * bits), ("<u8", 4 * bits):
        lanes = words.view(lane)
        half = 4 * lanes.itemsize
        upper = lanes >> half
        lanes &= (1 << half) - 1
        lanes |= upper << width
    return _leading_bytes(words, bits).tobytes()[: packed_bytes(len(values), bits)]


def unpack(data: bytes, count: int, bits: int) -> NDArray[np.uint8]:
    words = np.zeros(packed_bytes(count, 1), "<u8")
    _leading_bytes(words, bits)[:] = np.frombuffer(data.ljust(len(words) * bits, b"\0"), f"V{bits}")
    for lane, width in ("<u8", 4 * bits), ("<u4", 2 * bits), ("<u2", bits):
        lanes = words.view(lane)
        upper = lanes >> width
        lanes &= (1 << width) - 1
        lanes |= upper << 4 * lanes.itemsize
    return words.view(np.uint8)[:count]


def _leading_bytes(words: NDArray[np.uint64], count: int) -> NDArray[np.void]:
    return np.ndarray(len(words), f"V{count}", words, strides=8)


def touched(ranges: Iterable[tuple[int, int]], first_byte: int, count: int, bits: int) -> NDArray[np.bool_]:
    """Which of `count` values, packed from `first_byte` on, have a bit in one of these byte ranges."""
    mask = np.zeros(count, bool)
    for first, past in ranges:
        mask[max(0, 8 * (first - first_byte) // bits) : max(0, -(-8 * (past - first_byte) // bits))] = True
    return mask
