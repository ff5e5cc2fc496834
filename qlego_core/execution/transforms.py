"""One 2×2 matrix applied to every bit of an index, as two small matrix products."""

from functools import lru_cache

import numpy as np

from qlego_core._util.arrays import Array, Floats

Square = tuple[tuple[float, float], tuple[float, float]]

HALF_WALSH: Square = ((0.5, 0.5), (0.5, -0.5))
"""From the means of Z strings to probabilities, and from angles by outcome to angles by word."""


def on_every_bit(matrix: Square, values: Array) -> Array:
    """The Kronecker power of `matrix` times the last axis of `values`."""
    bits = values.shape[-1].bit_length() - 1
    high, low = _power(matrix, bits // 2), _power(matrix, bits - bits // 2)
    grid = values.reshape(*values.shape[:-1], len(high), len(low))
    transformed: Array = (high @ grid @ low.T).reshape(values.shape)
    return transformed


@lru_cache(maxsize=32)
def _power(matrix: Square, bits: int) -> Floats:
    power: Floats = np.ones((1, 1))
    for _ in range(bits):
        power = np.kron(power, matrix)
    return power
