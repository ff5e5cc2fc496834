"""Finding the table among a file's cells: its header and its rows."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from qlego_core._util.arrays import Array, Floats, Ints
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import Progress
from qlego_core.data.labels import meaning
from qlego_core.data.samples import FLOAT32_MAX
from qlego_core.data.tabular import numbers
from qlego_core.data.words import BLANKS, count, name_key, quoted, rows, tidy

Parsed = tuple[Floats, Array, Array]

TEXT = "string[pyarrow]"  # a few bytes a cell, where Python's strings take fifty
TOP = 60  # rows searched for the separator and the header
_DNA = re.compile(r"[ACGTUN]{12,}", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of numbers or of stripped text, indexed by the row numbers that the user sees.

    Without a header, the columns are called '1', '2' and so on. `taken` are those that hold the
    labels, ids or groups.
    """

    source: str
    frame: pd.DataFrame
    has_header: bool = True
    in_file: bool = True
    taken: tuple[str, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.frame.shape)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.frame.columns)

    @cached_property
    def decimal_marks(self) -> set[str]:
        """The decimal marks that the table's numbers are sure to use."""
        top = self.frame.head(1000).select_dtypes(exclude="number")
        return numbers.decimal_marks(pd.Series(top.to_numpy().ravel(), dtype=TEXT))

    def text(self, name: str) -> pd.Series:
        """A column as text, with '' for a blank."""
        cells = self.frame[name].astype(TEXT).fillna("")
        return cells.mask(cells.isin(BLANKS), "")

    def parsed(self, name: str) -> Parsed:
        """A column's numbers, NaN where there is none; which are words; and which are ambiguous."""
        cells = self.frame[name]
        if cells.dtype == TEXT:
            return numbers.parse(cells, self.decimal_marks)
        nothing = np.zeros(len(cells), dtype=bool)
        return cells.to_numpy(dtype=np.float64, na_value=np.nan), nothing, nothing

    def numbers(self, name: str, parsed: Parsed | None = None) -> Floats:
        """A column that must hold numbers or blanks."""
        values, words, ambiguous = parsed or self.parsed(name)
        for bad, cause in (
            (words, "is not a number. Correct it or leave it blank; remove a row of units"),
            (ambiguous, "could have a decimal mark or a thousands mark. Save without the latter"),
            (np.abs(values) > FLOAT32_MAX, "is infinite or too large. Correct or clear it"),
        ):
            if len(found := self.frame.index[bad].tolist()):
                also = f" The same goes for {rows(found[1:])}." if len(found) > 1 else ""
                cell = str(self.frame.at[found[0], name])[:40]
                raise QlegoError(f"{self.where(name, found[0])}: {cell!r} {cause}.{also}")
        return values

    def where(self, name: str, row: int) -> str:
        return f"{self.source}, row {row}, column {name!r}"

    def keep(self, mask: Array) -> Table:
        return replace(self, frame=self.frame[mask])


def table_from_frame(given: object, source: str, *, in_file: bool = False) -> Table:
    """The table of a DataFrame, or of an array of mixed cells."""
    frame = pd.DataFrame(given).infer_objects()
    has_header = not isinstance(frame.columns, pd.RangeIndex)
    names = [tidy(str(name)) for name in frame.columns] if has_header else _numbered(frame)
    _check_names(names, source)
    columns = [
        cells if pd.api.types.is_any_real_numeric_dtype(cells) else stripped(cells)
        for _, cells in frame.reset_index(drop=True).items()
    ]
    frame = pd.DataFrame(dict(zip(names, columns, strict=True)))
    frame.index += int(in_file)  # people count rows from 1, and Python from 0
    return _not_empty(Table(source, frame, has_header, in_file))


def _numbered(frame: pd.DataFrame) -> list[str]:
    return [str(number + 1) for number in range(frame.shape[1])]


def stripped(cells: pd.Series) -> pd.Series:
    return cells.astype(TEXT).fillna("").str.strip()


def find_table(
    source: str, cells: pd.DataFrame, widths: Ints | None, keys: set[str], progress: Progress
) -> Table:
    cells.index = pd.RangeIndex(1, len(cells) + 1)
    filled = (cells != "").to_numpy(dtype=bool)
    if not filled.any():
        raise QlegoError(f"{source} has no cells with values.")
    cells = cells[filled.any(axis=1)]
    start = _first_row(cells.head(TOP).to_numpy(), keys)
    if start:
        progress.note(f"{source}: skipped {rows(cells.index[:start].tolist())}, above the table.")
    cells = cells.iloc[start:]
    if widths is not None:
        cells = _regular_rows(source, cells, widths[cells.index - 1], progress)
    cells = cells.loc[:, filled[cells.index - 1].any(axis=0)]
    if not _is_header(cells, keys):
        progress.note(f"{source} has no header, so its columns are called 1, 2 and so on.")
        return Table(source, cells.set_axis(_numbered(cells), axis=1), has_header=False)
    # numpy.savetxt starts its header with "# ", and pandas leaves its index column unnamed.
    names = [tidy(name).removeprefix("# ") for name in cells.iloc[0]]
    names[0] = names[0] or "Unnamed: 0"
    if unnamed := [place + 1 for place, name in enumerate(names) if not name]:
        progress.warn(
            f"{source}: skipped column {quoted(unnamed)}, with values but no name in the header "
            f"(row {cells.index[0]})."
        )
    _check_names([name for name in names if name], source)
    frame = cells.iloc[1:].set_axis(names, axis=1)
    return _not_empty(Table(source, frame.loc[:, [bool(name) for name in names]]))


def has_name(cells: Iterable[str], keys: set[str]) -> bool:
    return any(name_key(cell) in keys for cell in cells)


def _first_row(top: Array, keys: set[str]) -> int:
    """Where the table starts: titles and export details above it fill fewer of its columns."""
    filled = top != ""
    used = filled[len(top) // 2 :].mean(axis=0) >= 0.5
    counts = filled[:, used].sum(axis=1)
    # One cell is a title, unless it follows the blank that pandas gives its index column.
    enough = (counts >= min(2, used.sum())) | ~filled[:, used.argmax()]
    full = np.flatnonzero(enough & (counts >= max(1, used.sum() - 1))).tolist() or [0]
    # A name is one that stands once in its column: "Y" can be a header, or the answer yes.
    for row in sorted(full, key=lambda row: -counts[row] - (not filled[row, used.argmax()])):
        once = (top == top[row]).sum(axis=0) == 1
        if has_name(top[row, once], keys) and once[filled[row]].mean() > 0.5:
            return int(row)
    return int(full[0])


def _regular_rows(
    source: str, cells: pd.DataFrame, widths: Ints, progress: Progress
) -> pd.DataFrame:
    """Refuse a row with too few or too many fields, since its values may be in wrong columns."""
    last = int(np.flatnonzero(cells.iloc[0] != "")[-1]) + 1
    remark = cells[0].str.match("#|```" if last > 1 else "```").to_numpy(dtype=bool)
    remark = remark & (widths < max(2, last))
    spills = (cells.iloc[:, widths[0] :] != "").to_numpy(dtype=bool).any(axis=1)
    if len(odd := np.flatnonzero(((widths < last) | spills) & ~remark)):
        raise QlegoError(
            f"{source}, row {cells.index[odd[0]]} has {count(widths[odd[0]], 'field')}, but row "
            f"{cells.index[0]} has {widths[0]}. Give every column a name and every row all of its "
            "fields, and put quotation marks around a value that contains the separator."
        )
    if remark.any():
        progress.note(f"{source}: skipped comments in {rows(cells.index[remark].tolist())}.")
    return cells[~remark]


def _is_header(cells: pd.DataFrame, keys: set[str]) -> bool:
    """Whether the first row is names. Names can be numbers, such as a spectrum's wavelengths."""
    top = cells.head(2000).to_numpy()
    first = top[0].tolist()
    if len(first) > 2 and first == [str(number) for number in range(len(first))]:
        return True
    is_data = []
    for name, below in zip(first, top[1:].T, strict=True):
        seen = set(below)
        if not isinstance(meaning(name), str) or _DNA.fullmatch(name) or (name and name in seen):
            is_data.append(True)
        elif not name or name_key(name) in keys or len(seen) < len(below) or _all_numbers(below):
            return True
    return not is_data


def _all_numbers(cells: Array) -> bool:
    return not any(isinstance(meaning(cell), str) for cell in cells[:20])


def _check_names(names: list[str], source: str) -> None:
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise QlegoError(
            f"{source} has more than one column called {quoted(repeated)}. Rename one."
        )


def _not_empty(table: Table) -> Table:
    if not table.frame.size:
        raise QlegoError(f"{table.source} has no rows of data.")
    return table
