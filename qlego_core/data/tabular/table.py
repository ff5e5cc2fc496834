"""A table, as an array for each column: a DataFrame is too slow with 20,000 columns of text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from qlego_core._util.arrays import Array, Floats, Ints
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import Progress
from qlego_core._util.wording import setting
from qlego_core.data.samples import FLOAT32_MAX
from qlego_core.data.tabular import numbers
from qlego_core.data.words import quoted, rows, tidy

Parsed = tuple[Floats, Array, Array]

TEXT = pa.large_string()  # a few bytes a cell, where Python's strings take fifty
_PROBED_CELLS = 100_000


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of numbers (numpy's) or of stripped text (Arrow's), and the rows' numbers as the
    user sees them.

    Without a header, the columns are called '1', '2' and so on. `taken` are those that hold the
    labels, ids or groups, and `is_chosen` is whether the user named the others. `usual_label` is
    where the file's format keeps its class, and `dates` and `nominal` are what it declares so.
    """

    source: str
    columns: Mapping[str, Array | pa.Array]
    rows: Ints
    has_header: bool = True
    in_file: bool = True
    taken: frozenset[str | None] = frozenset()
    is_chosen: bool = False
    usual_label: str | None = None
    dates: frozenset[str] = frozenset()
    nominal: frozenset[str] = frozenset()

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.rows), len(self.columns)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(self.columns)

    @property
    def free(self) -> list[str]:
        return [name for name in self.names if name not in self.taken]

    @cached_property
    def decimal_marks(self) -> set[str]:
        """The decimal marks that the table's numbers are sure to use."""
        depth = min(1000, 1 + _PROBED_CELLS // len(self.columns))
        top = [cells[:depth] for cells in self.columns.values() if isinstance(cells, pa.Array)]
        return numbers.decimal_marks(pa.concat_arrays(top))

    def top(self, name: str, depth: int) -> list[str]:
        """The first cells of a column of text, as they are."""
        cells = self.columns[name]
        return cells[:depth].to_pylist() if isinstance(cells, pa.Array) else []

    def text(self, name: str, *, as_is: bool = False) -> Array:
        """A column as strings, with '' for a blank."""
        cells = self.columns[name]
        if isinstance(cells, np.ndarray):
            return np.where(np.isnan(cells), "", cells.astype(str)).astype(object)
        cells = cells if as_is else numbers.without_blanks(cells).fill_null("")
        found: Array = cells.to_numpy(zero_copy_only=False)
        return found

    def distinct(self, name: str) -> int:
        return len(pc.unique(self.columns[name]))

    def parsed(self, name: str) -> Parsed:
        """A column's numbers, NaN where there is none; which are words; and which are ambiguous."""
        cells = self.columns[name]
        if isinstance(cells, pa.Array):
            return numbers.parse(cells, self.decimal_marks)
        nothing = np.zeros(len(cells), dtype=bool)
        return cells.astype(np.float64), nothing, nothing

    def numbers(self, name: str, parsed: Parsed | None = None, advice: str = "") -> Floats:
        """A column that must hold numbers or blanks."""
        values, words, ambiguous = parsed or self.parsed(name)
        for bad, cause in (
            (words, "is not a number. Correct it or leave it blank; remove a row of units"),
            (ambiguous, "could have a decimal mark or a thousands mark. Save without the latter"),
            (np.abs(values) > FLOAT32_MAX, "is infinite or too large. Correct or clear it"),
        ):
            if bad.any():
                first, *others = self.rows[bad].tolist()
                also = f" The same goes for {rows(others)}." if others else ""
                cell = self.text(name)[bad][0][:40]
                raise QlegoError(f"{self.where(name, first)}: {cell!r} {cause}.{also}{advice}")
        return values

    def where(self, name: str, row: int) -> str:
        return f"{self.source}, row {row}, column {name!r}"

    def take(self, places: Ints) -> Table:
        columns = {name: cells.take(places) for name, cells in self.columns.items()}
        return replace(self, columns=columns, rows=self.rows[places])

    def tell(self, progress: Progress, text: str) -> None:
        """Say that a column isn't used. Python shows no notes, so there it is a warning."""
        (progress.note if self.in_file else progress.warn)(f"{self.source}: {text}")

    def way_out(self, name: str) -> str:
        how = f"give {setting('drop_columns', name)}" if self.in_file else "drop it first"
        return f" To leave the column out, {how}."


def table_of(
    source: str, names: list[str] | None, columns: list[Array | pa.Array], places: Ints
) -> Table:
    if not (len(places) and columns):
        raise QlegoError(f"{source} has no rows of data.")
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise QlegoError(
            f"{source} has more than one column called {quoted(repeated)}. Rename one."
        )
    called = names or [str(place + 1) for place in range(len(columns))]
    return Table(source, dict(zip(called, columns, strict=True)), places, names is not None)


def table_from_frame(given: object, source: str, *, in_file: bool = False) -> Table:
    """The table of a DataFrame, of a dictionary of columns, or of an array of mixed cells."""
    frame = pd.DataFrame(given).infer_objects()
    has_header = not isinstance(frame.columns, pd.RangeIndex)
    places = np.arange(len(frame)) + in_file  # people count rows from 1, and Python from 0
    found = [pair for name, cells in frame.items() for pair in _spread(tidy(str(name)), cells)]
    names = [name for name, _ in found] if has_header else None
    columns = [_column(cells) for _, cells in found]
    return replace(table_of(source, names, columns, places), in_file=in_file)


def _spread(name: str, cells: pd.Series) -> list[tuple[str, pd.Series]]:
    """Lists of one value as that value, and lists of as many numbers as a column for each."""
    if cells.dtype != object or not all(isinstance(cell, list | np.ndarray) for cell in cells):
        return [(name, cells)]
    if set(map(len, cells)) == {1}:
        return [(name, cells.str[0].infer_objects())]
    with suppress(ValueError):  # lists of unequal lengths
        values = np.array(cells.tolist())
        if values.ndim == 2 and values.size and values.dtype.kind in "iuf":
            return [(f"{name}[{n}]", pd.Series(column)) for n, column in enumerate(values.T)]
    return [(name, cells)]


def _column(cells: pd.Series) -> Array | pa.Array:
    if pd.api.types.is_any_real_numeric_dtype(cells):
        values = np.asarray(cells)
        return values if values.dtype.kind in "iu" else cells.to_numpy(float, na_value=np.nan)
    return pc.utf8_trim_whitespace(pa.array(cells.astype("string").to_numpy(na_value=""), TEXT))
