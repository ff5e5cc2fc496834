"""Numeric arrays as samples: checked once, and made float32 a batch at a time."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qlego_core._util import limits
from qlego_core._util.arrays import Array, Floats, Ints
from qlego_core._util.errors import QlegoError
from qlego_core.data.words import column_name
from qlego_core.data.words import rows as row_numbers
from qlego_core.protocols.dataset import SampleArray

FLOAT32_MAX = float(np.finfo(np.float32).max)
TOO_FINE = "varies too finely for 32-bit numbers. Subtract its offset, or change its unit."

_OFFSET_RATIO = 10_000  # spreads from 0, where float32 keeps about 1,000 levels within one
_OFFSET_ROWS = 1000


@dataclass(frozen=True, eq=False)
class NumericArray:
    """An array of any numeric type, which may be mapped from a file.

    `offsets` are subtracted from a table's columns before they are rounded.
    """

    array: Array
    offsets: tuple[float, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    def __getitem__(self, rows: Ints, /) -> Floats:
        values = self.array[rows] - np.array(self.offsets) if self.offsets else self.array[rows]
        return np.asarray(values, dtype=np.float32)


@dataclass(frozen=True, eq=False)
class _Joined:
    """Several sets of samples of one shape, end to end."""

    parts: Sequence[SampleArray]

    @property
    def shape(self) -> tuple[int, ...]:
        return (sum(part.shape[0] for part in self.parts), *self.parts[0].shape[1:])

    def __getitem__(self, rows: Ints, /) -> Array:
        batch = np.empty((len(rows), *self.shape[1:]), np.float32 if self.shape[1:] else object)
        start = 0
        for part in self.parts:
            inside = (rows >= start) & (rows < start + part.shape[0])
            if inside.any():
                batch[inside] = part[rows[inside] - start]
            start += part.shape[0]
        return batch


def end_to_end(samples: Sequence[SampleArray]) -> SampleArray:
    return samples[0] if len(samples) == 1 else _Joined(samples)


def as_array(given: Any, source: str) -> Array:
    """From nested lists, a tensor, or a sparse matrix, whose zeros are filled in."""
    if hasattr(given, "toarray"):
        if 4 * math.prod(given.shape) > limits.MAX_DECOMPRESSED_BYTES:
            raise QlegoError(
                f"{source} is sparse, and its {'×'.join(f'{n:,}' for n in given.shape)} values "
                f"would pass the limit of {limits.MAX_DECOMPRESSED_BYTES / 2**30:g} GiB. Reduce "
                "its columns first, with scikit-learn's TruncatedSVD for one."
            )
        given = (given if given.dtype.kind in "bc" else given.astype(np.float32)).toarray()
    try:
        values = np.asarray(given.detach().cpu() if hasattr(given, "detach") else given)
    except ValueError as error:
        raise QlegoError(f"The rows of {source} differ in shape. Give them all one.") from error
    # numpy would turn the numbers and blanks in a list of text into text.
    is_text = values.dtype.kind == "U" and isinstance(given, list | tuple)
    return np.array(given, dtype=object) if is_text else values


def check_numeric(x: Array, source: str) -> None:
    if x.dtype.kind == "c":
        raise QlegoError(
            f"{source}: Complex data not supported. Give the magnitude, phase or real part."
        )
    if x.dtype.kind not in "biuf":
        raise QlegoError(f"{source} holds {x.dtype} of shape {x.shape}, not numbers or text.")
    if not 2 <= x.ndim <= 4:
        raise QlegoError(
            f"{source} has shape {x.shape}. Reshape your data to (samples, columns), "
            "(samples, height, width) or the same with channels."
        )


def too_fine(low: Array, high: Array) -> Array:
    """Whether float32 would keep under about 100 levels of values that span this range."""
    with np.errstate(invalid="ignore", over="ignore"):
        step = np.maximum(np.maximum(np.abs(low), np.abs(high)) * 2.0**-23, 1e-38)
        fine: Array = (low < high) & (high - low < 100 * step) & (high < FLOAT32_MAX)
    return fine


def check_finite(x: Array, source: str, *, allow_nan: bool = False) -> None:
    within = tuple(range(1, x.ndim))
    low, high = x.min(axis=within).astype(np.float64), x.max(axis=within).astype(np.float64)
    size = np.maximum(-low, high)
    if len(bad := np.flatnonzero(size > FLOAT32_MAX if allow_nan else ~(size <= FLOAT32_MAX))):
        first = size[bad[0]]
        what = "NaN" if np.isnan(first) else "infinity" if np.isinf(first) else "values over 3e38"
        raise QlegoError(
            f"{source} contains {what}: {row_numbers(bad.tolist())} (counting from 0) can't be "
            "used. Remove those samples, or fill in their values."
        )
    # One flat image among others is no loss, and float32 has nothing more to lose.
    if x.ndim > 2 and x.dtype != np.float32 and too_fine(low, high).mean() > 0.5:
        raise QlegoError(f"{source} {TOO_FINE}")


def column_offsets(columns: Mapping[str, Floats], source: str) -> tuple[float, ...]:
    """What to subtract from each column so that float32 keeps its detail, or () if none needs it.

    Such a column is a frequency of 7.2 GHz that moves by hertz. It is centred later anyway.
    """
    x = np.sort([c[:: 1 + len(c) // _OFFSET_ROWS] for c in columns.values()])  # NaN goes last
    last, every = (np.count_nonzero(~np.isnan(x), axis=1) - 1).clip(0), np.arange(len(x))
    least, low, middle, high, most = (x[every, last * n // 4] for n in range(5))
    is_rounded = (most.clip(-FLOAT32_MAX, FLOAT32_MAX).astype(np.float32) == most) & (most != 0)
    for place in np.flatnonzero(too_fine(0 * least, most - least) & ~is_rounded)[:1]:
        raise QlegoError(f"{source}: {column_name(list(columns)[place])} {TOO_FINE}")
    spread = np.where(high > low, high - low, most - least)
    offsets = np.where((spread > 0) & (np.abs(middle) > _OFFSET_RATIO * spread), middle, 0)
    return tuple(offsets.tolist()) if offsets.any() else ()
