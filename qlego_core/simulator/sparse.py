"""A sparse matrix as the kernels read it."""

from collections.abc import Iterable

import numpy as np

from qlego_core._util.arrays import Array

_ENTRY = np.dtype([("row", "i8"), ("column", "i8"), ("value", "f8")])


def sparse(
    entries: Iterable[tuple[int, int, float]], diagonals: Iterable[tuple[int, int, int]]
) -> Array:
    """After `entries` come `diagonals`: stretches of ones, each as its row, column and length."""
    parts = [np.array(list(entries), _ENTRY)]
    for row, column, length in diagonals:
        parts.append(ones := np.ones(length, _ENTRY))
        ones["row"], ones["column"] = row + np.arange(length), column + np.arange(length)
    return np.concatenate(parts, dtype=_ENTRY)
