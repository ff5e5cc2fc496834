"""DNA held at one byte a base, and made one-hot a batch at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

BASES = "ACGT"
_UNKNOWN, _PADDING = 4, 5
_VECTORS = np.vstack([np.eye(4), np.full(4, 0.25), np.zeros(4)]).astype(np.float32)
_CODES = bytes(
    BASES.index(base) if (base := chr(byte).upper().replace("U", "T")) in set(BASES) else _UNKNOWN
    for byte in range(256)
)


class OneHotSequences:
    """Samples of shape (length, 4). Case is ignored, U is T, and any other letter is N.

    Sequences are padded on the right to `length`, or to the longest if that is more. The padding
    isn't stored, so one long sequence among many short ones costs only itself.
    """

    def __init__(self, sequences: Sequence[str], length: int | None = None) -> None:
        self._lengths = np.fromiter(map(len, sequences), np.int64, len(sequences))
        self._starts = np.cumsum(self._lengths) - self._lengths
        codes = "".join(sequences).encode("ascii", "replace").translate(_CODES)
        self._codes = np.frombuffer(codes + bytes([_PADDING]), np.uint8)
        self._length = max(length or 0, int(self._lengths.max(initial=0)))

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self._lengths), self._length, len(BASES))

    def __getitem__(self, rows: NDArray[Any], /) -> NDArray[np.float32]:
        offsets = np.arange(self._length)
        inside = offsets < self._lengths[rows, None]
        positions = np.where(inside, self._starts[rows, None] + offsets, -1)
        return _VECTORS.take(self._codes[positions], axis=0)
