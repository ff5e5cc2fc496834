"""Samples as feature blocks receive them."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from qlego_core._util.arrays import Array, Floats, Ints

Label = bool | int | float | str

_BATCH_VALUES = 4_000_000


class Samples(Protocol):
    """An array, or something that makes its rows on demand so that large data needn't be held."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: Ints, /) -> Floats: ...


@dataclass(frozen=True, eq=False, kw_only=True)
class Dataset:
    """Finite float32 samples of one kind. `x[rows]` takes an array of row numbers and gives:

    table     (rows, columns), in the file's own units
    image     (rows, 1 or 3, height, width), in the file's own units
    sequence  (rows, length, 4), one-hot over A, C, G, T; N is 0.25 each and padding is all zeros

    `y` indexes the sorted `labels`, and is None for unlabelled data. Samples that share a group
    belong in the same split.
    """

    kind: str
    x: Samples
    y: Ints | None = None
    labels: tuple[Label, ...] = ()
    ids: Array | None = None
    groups: Array | None = None

    def __len__(self) -> int:
        return self.x.shape[0]

    def take(self, rows: Ints) -> Dataset:
        """The given rows, without copying the samples."""
        y, ids, groups = (None if a is None else a[rows] for a in (self.y, self.ids, self.groups))
        return replace(self, x=_Rows(self.x, rows), y=y, ids=ids, groups=groups)

    def batch_size(self, most: int) -> int:
        """How many samples to hold at once: `most`, or fewer where they are large."""
        return max(1, min(most, _BATCH_VALUES // max(1, math.prod(self.x.shape[1:]))))

    def batches(self, size: int = 256) -> Iterator[Floats]:
        """The samples in order, `batch_size(size)` at a time."""
        step = self.batch_size(size)
        for start in range(0, len(self), step):
            rows = np.arange(start, min(start + step, len(self)))
            yield np.ascontiguousarray(self.x[rows], dtype=np.float32)

    @cached_property
    def digest(self) -> str:
        """A hash of the samples, without their labels."""
        digest = hashlib.sha256(f"{self.kind}{self.x.shape}".encode())
        for batch in self.batches():
            digest.update(batch.data)
        return digest.hexdigest()


@dataclass(frozen=True, eq=False)
class _Rows:
    samples: Samples
    rows: Ints

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.rows), *self.samples.shape[1:])

    def __getitem__(self, rows: Ints, /) -> Floats:
        return self.samples[self.rows[rows]]
