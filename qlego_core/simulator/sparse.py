"""A sparse matrix for small, frequent products, where scipy's checks cost more than the sums."""

from collections.abc import Iterable

import numpy as np

from qlego_core._util.arrays import Array, Floats
from qlego_core.simulator.kernels.compiling import kernel

_ENTRY = np.dtype([("row", "i8"), ("column", "i8"), ("value", "f8")])


@kernel
def _add_product(entries: Array, matrix: Floats, result: Floats) -> None:
    for index in range(len(entries)):
        entry = entries[index]
        value, source, target = entry.value, matrix[entry.column], result[entry.row]
        for at in range(len(source)):
            target[at] += value * source[at]


class Sparse:
    """`sparse @ matrix` has the dtype of `matrix`.

    After `entries` come `diagonals`: stretches of ones, each as its row, column and length.
    """

    def __init__(
        self,
        shape: tuple[int, int],
        entries: Iterable[tuple[int, int, float]],
        diagonals: Iterable[tuple[int, int, int]] = (),
    ) -> None:
        parts = [np.array(list(entries), _ENTRY)]
        for row, column, length in diagonals:
            parts.append(ones := np.ones(length, _ENTRY))
            ones["row"], ones["column"] = row + np.arange(length), column + np.arange(length)
        self.shape, self.entries = shape, np.concatenate(parts, dtype=_ENTRY)

    def __matmul__(self, matrix: Floats) -> Floats:
        result = np.zeros((self.shape[0], matrix.shape[1]), matrix.dtype)
        _add_product(self.entries, matrix, result)
        return result
