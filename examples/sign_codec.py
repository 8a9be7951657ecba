"""A codec: one bit a value and one scale, with error feedback.

From this folder: sagsin codec._target_=sign_codec.Sign
"""

import numpy as np

from sagsin_cosim.federation.codecs import Vector


class Sign:
    error_feedback = True

    def size_bytes(self, length: int) -> int:
        return 4 + (length + 7) // 8

    def encode(self, vector: Vector, rng: np.random.Generator) -> bytes:
        return np.abs(vector).mean(dtype="<f4").tobytes() + np.packbits(vector > 0).tobytes()

    def decode(self, data: bytes, length: int) -> Vector:
        (scale,) = np.frombuffer(data[:4], "<f4")
        positive = np.unpackbits(np.frombuffer(data[4:], np.uint8), count=length)
        return np.where(positive, scale, -scale)
