"""The shapes of the language models that are timed, and random 4-bit weights for them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

BLOCK, HEAD, EPSILON = 32, 64, 1e-5


@dataclass(frozen=True)
class Llama:
    """A model of Llama's architecture whose output layer is its embedding."""

    vocabulary: int
    hidden: int
    inner: int
    layers: int
    heads: int
    kv_heads: int
    positions: int
    rotary_base: float


LLAMAS = {
    "smollm2-135m": Llama(49152, 576, 1536, 30, 9, 3, 8192, 1e5),
    "llama-3.2-1b": Llama(128256, 2048, 8192, 16, 32, 8, 131072, 5e5),
    "tiny": Llama(512, 128, 256, 2, 2, 1, 1024, 1e4),
}


class Weights:
    """Seeded weights that keep activations near 1, so that none overflows or vanishes in f16."""

    def __init__(self) -> None:
        self._random = np.random.default_rng(0)

    def gains(self, size: int) -> NDArray[np.float32]:
        return self._random.uniform(0.8, 1.2, size).astype(np.float32)

    def matrix(self, rows: int, columns: int) -> tuple[NDArray[np.uint8], NDArray[np.float16]]:
        """Packed numbers as [rows, blocks, bytes], and scales as [rows, blocks]."""
        blocks = (rows, columns // BLOCK)
        packed = np.frombuffer(self._random.bytes(rows * columns // 2), np.uint8)
        # Numbers from -8 to 7 spread by 4.6 about -0.5. Scales of either sign cancel that mean.
        scales = self._random.standard_normal(blocks, np.float32) / (4.6 * columns**0.5)
        return packed.reshape(*blocks, BLOCK // 2), scales.astype(np.float16)
