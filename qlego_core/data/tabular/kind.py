"""Tables as a kind of data. Those that are arrays of numbers never import pandas."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import SILENT, Progress
from qlego_core.data.kinds import Kind
from qlego_core.data.piece import Piece
from qlego_core.data.samples import Stack, end_to_end
from qlego_core.data.schema import Schema
from qlego_core.data.words import count
from qlego_core.protocols.dataset import Samples

if TYPE_CHECKING:
    import pandas as pd


class Tables(Kind):
    noun = "a table"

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


def matched_columns(piece: Piece, is_text: Mapping[str, bool], progress: Progress) -> pd.DataFrame:
    """A piece as the named columns of the training data."""
    from qlego_core.data.tabular import columns, grid

    Tables("table").check(piece)
    table = piece.content
    if isinstance(table, Stack):
        _check_width(piece, table.shape[1], len(is_text))
        table = grid.table_from_frame(table.array.astype(np.float64), piece.source)
    assert isinstance(table, grid.Table)
    return columns.match_features(table, is_text, progress)


def _numbers(piece: Piece, shape: tuple[int, ...]) -> Samples:
    """Rows for a model that was trained on an array, so has no names or values for blanks."""
    Tables("table").check(piece)
    if isinstance(piece.content, Stack):
        _check_width(piece, piece.content.shape[1], shape[0])
        return piece.content
    from qlego_core.data.tabular import columns, grid

    table = piece.content
    assert isinstance(table, grid.Table)
    names = [name for name in table.names if name not in table.taken]
    if len(table.names) == shape[0] and piece.labels is None:
        names = list(table.names)
    _check_width(piece, len(names), shape[0])
    frame = columns.match_features(table, dict.fromkeys(names, False), SILENT)
    for row, column in np.argwhere(columns.blanks(frame))[:1]:
        raise QlegoError(
            f"{table.where(names[column], frame.index[row])} is blank or NaN, and the training "
            "data was an array, with no values for blanks. Fill it in."
        )
    return Stack(frame.to_numpy())


def _check_width(piece: Piece, found: int, expected: int) -> None:
    if found != expected:
        raise QlegoError(
            f"{piece.source} has {count(found, 'feature')}, but the training data has "
            f"{expected:,}. Give the same columns, in the same order."
        )
