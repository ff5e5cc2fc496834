"""Tables as a kind of data. Those that are arrays of numbers never import pandas."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from qlego_core import registry
from qlego_core._util.arrays import Floats
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import SILENT, Progress
from qlego_core.data.kinds import Kind
from qlego_core.data.piece import Piece, Wanted
from qlego_core.data.samplefiles import SampleFiles, readable
from qlego_core.data.samples import Stack, check_finite, end_to_end
from qlego_core.data.schema import Column, Schema
from qlego_core.data.words import count
from qlego_core.protocols.dataset import Dataset, Samples

if TYPE_CHECKING:
    from qlego_core.data.tabular.columns import Frame

_COLUMNS_SHOWN = 5


class Tables(Kind):
    noun = "a table"

    def default_feature(self, shape: tuple[int, ...], qubits: int) -> str:
        # Columns that already fit have nothing to gain from being mixed.
        return registry.first_installed(
            "feature", ["raw"] if shape[0] <= qubits else ["pca", "raw"]
        )

    def shown(self, sample: Floats, schema: Schema) -> dict[str, str]:
        """The first columns, as the model got them."""
        unnamed = (Column(name=f"x{n}", fill=0) for n in range(min(len(sample), _COLUMNS_SHOWN)))
        cells, start = {}, 0
        for column in schema.columns[:_COLUMNS_SHOWN] or unnamed:
            values = sample[start : start + len(column.categories or [None])]
            start += len(values)
            if column.categories is None:
                cells[column.name] = f"{values[0]:z.6g}"
            else:
                cells[column.name] = column.categories[values.argmax()] if values.any() else ""
        return cells

    def gathered(
        self, found: SampleFiles, source: str, progress: Progress
    ) -> tuple[Samples, list[int]]:
        rows = dict(readable(found, found.read, "row", progress))
        if len({np.size(row) for row in rows.values()}) > 1:
            raise QlegoError(f"The files of {source} differ in their number of values.")
        x = np.array([np.ravel(row) for row in rows.values()], dtype=np.float64)
        check_finite(x, source, Wanted(progress=progress))
        return Stack(x), list(rows)

    def sketch(self, data: Dataset) -> Floats:
        return np.concatenate([*data.batches()])

    def describe(self, shape: tuple[int, ...]) -> str:
        return f"{count(shape[0], 'row')} of {count(shape[1], 'feature')}"

    def joined(
        self, pieces: Sequence[Piece], shape: tuple[int, ...], progress: Progress
    ) -> Samples:
        return end_to_end([_numbers(piece, shape) for piece in pieces])

    def like(self, pieces: Sequence[Piece], schema: Schema, progress: Progress) -> Samples:
        if not schema.columns:
            return super().like(pieces, schema, progress)
        from qlego_core.data.tabular import columns

        is_text = {column.name: column.categories is not None for column in schema.columns}
        frame = columns.join([matched_columns(piece, is_text, progress) for piece in pieces])
        return columns.encode(frame, schema.columns, progress)


def matched_columns(piece: Piece, is_text: Mapping[str, bool], progress: Progress) -> Frame:
    """A piece as the named columns of the training data."""
    from qlego_core.data.tabular import columns
    from qlego_core.data.tabular.table import Table, table_from_frame

    Tables("table").check(piece)
    table = piece.content
    if isinstance(table, Stack):
        _check_width(piece, table.shape[1], len(is_text))
        table = table_from_frame(table.array.astype(np.float64), piece.source)
    assert isinstance(table, Table)
    return columns.match_features(table, is_text, progress)


def _numbers(piece: Piece, shape: tuple[int, ...]) -> Samples:
    """Rows for a model that was trained on an array, so has no names or values for blanks."""
    Tables("table").check(piece)
    if isinstance(piece.content, Stack):
        _check_width(piece, piece.content.shape[1], shape[0])
        return piece.content
    from qlego_core.data.tabular import columns
    from qlego_core.data.tabular.table import Table

    table = piece.content
    assert isinstance(table, Table)
    names = table.free
    if len(table.names) == shape[0] and piece.labels is None:
        names = list(table.names)
    _check_width(piece, len(names), shape[0])
    frame = columns.match_features(table, dict.fromkeys(names, False), SILENT)
    for row, column in np.argwhere(columns.blanks(frame))[:1]:
        raise QlegoError(
            f"{table.where(names[column], table.rows[row])} is blank or NaN, and the training "
            "data was an array, with no values for blanks. Fill it in."
        )
    return Stack(np.column_stack(list(frame.values())))


def _check_width(piece: Piece, found: int, expected: int) -> None:
    if found != expected:
        raise QlegoError(
            f"{piece.source} has {count(found, 'feature')}, but the training data has "
            f"{expected:,}. Give the same columns, in the same order."
        )
