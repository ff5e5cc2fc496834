"""The random draws that a diagram is made of."""

import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.floating]


class Chance:
    """numpy promises that RandomState's streams stay as they are. Generator's may change."""

    def __init__(self) -> None:
        self._random = np.random.RandomState(0)

    def restart(self, *key: int) -> "Chance":
        self._random.seed(key)
        return self

    def of(self, probability: float) -> bool:
        return self._random.random_sample() < probability

    def between(self, low: float, high: float) -> float:
        return low + (high - low) * self._random.random_sample()

    def scale(self, low: float, high: float) -> float:
        """Uniform in the logarithm."""
        return float(low * (high / low) ** self._random.random_sample())

    def normal(self, spread: float) -> float:
        return spread * self._random.standard_normal()

    def angle(self) -> float:
        return self.between(0, 2 * np.pi)

    def sign(self) -> int:
        return 1 if self.of(0.5) else -1

    def uniforms(self, *shape: int) -> Image:
        return self._random.random_sample(shape).astype(np.float32)

    def normals(self, *shape: int) -> Image:
        return self._random.standard_normal(shape).astype(np.float32)

    def waits(self, *shape: int) -> Image:
        return self._random.standard_exponential(shape).astype(np.float32)
