"""Numeric arrays as samples: checked once, and made float32 a batch at a time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qlego_core._util import limits
from qlego_core._util.arrays import Array, Floats, Ints
from qlego_core._util.errors import QlegoError
from qlego_core.data.dna.sequences import (
    checked_sequences,
    from_one_hot,
    is_one_hot,
    seem_sequences,
)
from qlego_core.data.piece import Piece, Wanted
from qlego_core.data.words import rows as row_numbers
from qlego_core.protocols.dataset import Samples, as_objects

FLOAT32_MAX = float(np.finfo(np.float32).max)


@dataclass(frozen=True, eq=False)
class Stack:
    """An array of any numeric type, which may be mapped from a file."""

    array: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    def __getitem__(self, rows: Ints, /) -> Floats:
        return np.asarray(self.array[rows], dtype=np.float32)


@dataclass(frozen=True, eq=False)
class _Joined:
    """Several sets of samples of one shape, end to end."""

    pieces: Sequence[Samples]

    @property
    def shape(self) -> tuple[int, ...]:
        return (sum(piece.shape[0] for piece in self.pieces), *self.pieces[0].shape[1:])

    def __getitem__(self, rows: Ints, /) -> Array:
        batch = np.empty((len(rows), *self.shape[1:]), np.float32 if self.shape[1:] else object)
        start = 0
        for piece in self.pieces:
            inside = (rows >= start) & (rows < start + piece.shape[0])
            if inside.any():
                batch[inside] = piece[rows[inside] - start]
            start += piece.shape[0]
        return batch


def end_to_end(samples: Sequence[Samples]) -> Samples:
    return samples[0] if len(samples) == 1 else _Joined(samples)


def array_piece(x: Array, source: str, wanted: Wanted) -> Piece:
    """A table, images or DNA, by the array's shape and type."""
    if not x.ndim or not x.size:
        raise QlegoError(f"{source} has no samples: its shape is {x.shape}.")
    if x.dtype.kind == "S":
        x = np.char.decode(x, "utf-8", "replace")
    if x.dtype.kind == "O" and all(isinstance(value, int | float | np.number) for value in x.flat):
        x = x.astype(np.float64)
    if x.ndim == 1 and isinstance(x[0], str):
        cells = [cell if isinstance(cell, str) else "" for cell in x.tolist()]
        if wanted.kind == "text" or (wanted.kind != "sequence" and not seem_sequences(cells)):
            return text_piece(x.tolist(), source)
        sequences = checked_sequences(cells, lambda row: f"{source}, row {row} (counting from 0)")
        return Piece(source=source, kind="sequence", content=sequences)
    if (x.dtype.kind in "OUT" and x.ndim == 2) or (x.dtype.names and x.ndim == 1):
        from qlego_core.data.tabular import tables
        from qlego_core.data.tabular.table import table_from_frame

        return tables.table_piece(table_from_frame(x, source), wanted)
    _check_numeric(x, source)
    if x.ndim == 3 and wanted.kind != "image":
        for candidate in (x, x.swapaxes(1, 2)):
            if is_one_hot(candidate):
                return Piece(source=source, kind="sequence", content=from_one_hot(candidate))
    if x.ndim > 2:
        x = channels_first(x, source)
    # A model trained on a table with named columns has values for its blanks.
    check_finite(x, source, wanted, allow_nan=bool(wanted.features))
    return Piece(source=source, kind="table" if x.ndim == 2 else "image", content=Stack(x))


def text_piece(texts: list[Any], source: str) -> Piece:
    for row in (n for n, text in enumerate(texts) if not isinstance(text, str)):
        raise QlegoError(
            f"{source}, row {row} (counting from 0) is not a string, as a text must be."
        )
    return Piece(source=source, kind="text", content=as_objects(texts))


def dense(x: Any, source: str) -> Array:
    """A sparse matrix with its zeros filled in."""
    if 4 * math.prod(x.shape) > limits.MAX_DECOMPRESSED_BYTES:
        raise QlegoError(
            f"{source} is sparse, and its {'×'.join(f'{n:,}' for n in x.shape)} values would pass "
            f"the limit of {limits.MAX_DECOMPRESSED_BYTES / 2**30:g} GiB. Reduce its columns "
            "first, with scikit-learn's TruncatedSVD for one."
        )
    return np.asarray((x if x.dtype.kind in "bc" else x.astype(np.float32)).toarray())


def _check_numeric(x: Array, source: str) -> None:
    if x.dtype.kind == "c":
        raise QlegoError(
            f"{source}: Complex data not supported. Give the magnitude, phase or real part."
        )
    if x.dtype.kind not in "biuf":
        raise QlegoError(f"{source} holds {x.dtype} of shape {x.shape}, not numbers or DNA.")
    if not 2 <= x.ndim <= 4:
        raise QlegoError(
            f"{source} has shape {x.shape}. Reshape your data to (samples, columns), "
            "(samples, height, width) or the same with channels."
        )


def channels_first(x: Array, source: str) -> Array:
    """A stack of images as (samples, 1 or 3, height, width)."""
    given = x.shape
    if x.ndim == 3:
        x = x[:, None]
    elif x.shape[3] < x.shape[1]:
        x = np.moveaxis(x, 3, 1)
    check_pixels(x.shape[2], x.shape[3], source)
    if x.shape[1] == 4 and x[:, 3].min() == x[:, 3].max():
        x = x[:, :3]  # an opacity that never varies
    if x.shape[1] not in (1, 3):
        raise QlegoError(
            f"{source} has shape {given}, which gives images {x.shape[1]} channels. Keep 1 or 3 of "
            "them, first or last."
        )
    return x


def check_pixels(height: int, width: int, source: str) -> None:
    if height * width > limits.MAX_PIXELS:
        raise QlegoError(
            f"{source} has {height:,}×{width:,} pixels in one image, and the limit is "
            f"{limits.MAX_PIXELS:,}. Crop it or scale it down."
        )


def too_fine(low: Array, high: Array) -> Array:
    """Whether values that span this range would keep under about 100 levels in float32."""
    with np.errstate(invalid="ignore", over="ignore"):
        step = np.maximum(np.maximum(np.abs(low), np.abs(high)) * 2.0**-23, 1e-38)
        fine: Array = (low < high) & (high - low < 100 * step) & (high < FLOAT32_MAX)
    return fine


def check_finite(x: Array, source: str, wanted: Wanted, *, allow_nan: bool = False) -> None:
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
    if x.ndim == 2:
        low, high = x.min(axis=0).astype(np.float64), x.max(axis=0).astype(np.float64)
    if wanted.kind is None and len(fine := np.flatnonzero(too_fine(low, high))):
        wanted.progress.warn(
            f"{source}: {'column' if x.ndim == 2 else 'image'} {fine[0]} (counting from 0) varies "
            "too finely for 32-bit numbers. Subtract its offset, or change its unit."
        )
