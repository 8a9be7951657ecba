from collections.abc import Sequence

import numpy as np

class InstructionSet:
    name: str
    def clip_and_noise(self, x: np.ndarray, clip: float, std: float, key: bytes, threads: int, /) -> np.ndarray: ...
    def add_noise(
        self, blocks: list[np.ndarray], stds: Sequence[float], keys: Sequence[bytes], nonces: Sequence[int], /
    ) -> None: ...
    def key_stream(self, key: bytes, nonce: int, group: int, /) -> bytes: ...

instruction_sets: tuple[InstructionSet, ...]  # those that this CPU has, fastest first
