"""Samples as feature blocks receive them."""

from __future__ import annotations

import hashlib
import math
import pickle
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from qlego_core._util.arrays import Array, Ints

Label = bool | int | float | str

_BATCH_VALUES = 4_000_000


class SampleArray(Protocol):
    """An array, or something that makes its rows on demand so that large data needn't be held."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: Ints, /) -> Array: ...


@dataclass(frozen=True, eq=False, kw_only=True)
class Dataset:
    """Samples of one kind, with their labels.

    Parameters
    ----------
    kind : str
        "table", "image", "sequence", or a kind that a plugin brings, such as "text".
    x : array or array-like
        `x[rows]` takes an array of row numbers, and gives for each kind:

        - table: finite float32 (rows, columns), in the file's own units
        - image: finite float32 (rows, 1 or 3, height, width), in the file's own units
        - sequence: (rows, length, 4), one-hot over A, C, G, T. N is 0.25 each, padding is zeros.
        - any other: an object array (rows,) of the samples as their reader gave them
    y : array, optional
        Each sample's place in `labels`, or for regression, floats (samples, targets).
    labels : tuple, optional
        The sorted classes, or for regression, the targets' names.
    ids : array, optional
        The samples' names.
    groups : array, optional
        Samples that share a group belong in the same split.

    Examples
    --------
    >>> import numpy as np
    >>> from qlego_core import Dataset
    >>> data = Dataset(kind="table", x=np.eye(3), y=np.array([0, 1, 0]), labels=("a", "b"))
    >>> [len(batch) for batch in data.batches(2)]
    [2, 1]
    """

    kind: str
    x: SampleArray
    y: Array | None = None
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

    def batches(self, size: int = 256) -> Iterator[Array]:
        """The samples in order, `batch_size(size)` at a time, or fewer where they prove large."""
        step = self.batch_size(size)
        if len(self.x.shape) == 1:
            yield from self._object_batches(step)
            return
        for start in range(0, len(self), step):
            rows = np.arange(start, min(start + step, len(self)))
            yield np.ascontiguousarray(self.x[rows], dtype=np.float32)

    @cached_property
    def digest(self) -> str:
        """A hash of the samples, without their labels."""
        digest = hashlib.sha256(f"{self.kind}{self.x.shape}".encode())
        for batch in self.batches():
            digest.update(b"".join(map(fingerprint, batch)) if batch.ndim == 1 else batch.data)
        return digest.hexdigest()

    def _object_batches(self, most: int) -> Iterator[Array]:
        held, values = [], 0
        for row in range(len(self)):
            held.append(self.x[np.array([row])][0])
            values += sum(len(chunk) for chunk in _chunks(held[-1])) // 4
            if len(held) == most or values >= _BATCH_VALUES or row == len(self) - 1:
                yield as_objects(held)
                held, values = [], 0


def as_objects(samples: Sequence[object]) -> Array:
    """One entry a sample, even where the samples are arrays or tuples of one length."""
    return np.fromiter(samples, object, len(samples))


def fingerprint(sample: object) -> bytes:
    digest = hashlib.sha256()
    for chunk in _chunks(sample):
        digest.update(chunk)
    return digest.digest()


def _chunks(sample: object) -> Iterator[bytes]:
    if isinstance(sample, np.ndarray) and sample.dtype != object:
        yield from (f"{sample.dtype}{sample.shape}".encode(), sample.tobytes())
    elif isinstance(sample, tuple | list | np.ndarray):
        yield from (chunk for item in (len(sample), *sample) for chunk in _chunks(item))
    elif isinstance(sample, str | int | float):  # a pickle's bytes can differ for equal values
        yield ascii(str(sample)).encode()
    else:
        yield pickle.dumps(sample)


@dataclass(frozen=True, eq=False)
class _Rows:
    samples: SampleArray
    rows: Ints

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.rows), *self.samples.shape[1:])

    def __getitem__(self, rows: Ints, /) -> Array:
        return self.samples[self.rows[rows]]
