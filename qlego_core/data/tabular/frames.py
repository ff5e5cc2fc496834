"""A table as a DataFrame of numbers and stripped text, and what its cells hold.

Its index is the rows' numbers as the user sees them. Without a header, its columns are called '1',
'2' and so on. The frame and each of its columns know their `Origin`, for messages.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from qlego_core._util.arrays import Array, Floats, Ints
from qlego_core._util.errors import QlegoError
from qlego_core._util.wording import setting
from qlego_core.data.samples import FLOAT32_MAX
from qlego_core.data.spellings import meaning
from qlego_core.data.tabular import numbers
from qlego_core.data.tabular.numbers import Parsed
from qlego_core.data.words import is_phrase, quoted, rows, tidy

TEXT = pa.large_string()  # a few bytes a cell, where Python's strings take fifty
_PROBED_CELLS = 100_000


@dataclass(frozen=True)
class Origin:
    source: str
    in_file: bool
    has_header: bool
    decimal_marks: str

    def __deepcopy__(self, memo: object) -> Origin:
        return self  # pandas copies a frame's attrs into every column that is looked at


def origin(table: pd.DataFrame | pd.Series) -> Origin:
    found: Origin = table.attrs["origin"]
    return found


def make_frame(
    source: str,
    names: list[str] | None,
    columns: Sequence[Array | pa.Array | pd.Categorical],
    row_numbers: Ints,
    *,
    in_file: bool = True,
) -> pd.DataFrame:
    if not (len(row_numbers) and columns):
        raise QlegoError(f"{source} has no rows of data.")
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise QlegoError(
            f"{source} has more than one column called {quoted(repeated)}. Rename one."
        )
    called = names or [str(place + 1) for place in range(len(columns))]
    held = (pd.arrays.ArrowExtensionArray(c) if isinstance(c, pa.Array) else c for c in columns)
    frame = pd.DataFrame(dict(enumerate(held)), index=row_numbers, copy=False)
    frame.columns = pd.Index(called, dtype=object)
    depth = min(1000, 1 + _PROBED_CELLS // len(columns))
    top = [cells[:depth] for cells in columns if isinstance(cells, pa.Array)]
    marks = numbers.decimal_marks(pa.concat_arrays(top)) if top else ""
    frame.attrs["origin"] = Origin(source, in_file, names is not None, marks)
    return frame


def as_frame(given: object, source: str, *, in_file: bool = False) -> pd.DataFrame:
    """From any DataFrame, a dictionary of columns, or an array of mixed cells."""
    if isinstance(getattr(given, "attrs", {}).get("origin"), Origin):
        return given
    frame = pd.DataFrame(given).infer_objects()
    found = [pair for name, cells in frame.items() for pair in _spread(tidy(str(name)), cells)]
    names = None if isinstance(frame.columns, pd.RangeIndex) else [name for name, _ in found]
    places = np.arange(len(frame)) + in_file  # people count rows from 1, and Python from 0
    columns = [_column(cells, in_file) for _, cells in found]
    return make_frame(source, names, columns, places, in_file=in_file)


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


def _column(cells: pd.Series, in_file: bool) -> Array | pa.Array | pd.Categorical:
    if pd.api.types.is_any_real_numeric_dtype(cells):
        values = np.asarray(cells)
        return values if values.dtype.kind in "iu" else cells.to_numpy(float, na_value=np.nan)
    if in_file and is_categorical(cells):
        return cells.array
    return _as_strings(cells)


def _as_strings(cells: pd.Series) -> pa.Array:
    return pc.utf8_trim_whitespace(pa.array(cells.astype("string").to_numpy(na_value=""), TEXT))


def is_categorical(column: pd.Series) -> bool:
    """Whether its file declares it to hold categories."""
    return isinstance(column.dtype, pd.CategoricalDtype)


def strings(column: pd.Series) -> pa.Array | None:
    """A column's cells as they were typed, or None if it came as numbers."""
    if isinstance(column.dtype, pd.ArrowDtype):
        chunked = column.array.__arrow_array__()
        return chunked.chunk(0) if chunked.num_chunks == 1 else chunked.combine_chunks()
    return _as_strings(column) if is_categorical(column) else None


def top_words(column: pd.Series, depth: int = 200) -> list[str]:
    """The first cells of a column, unless they are plain numbers or blanks."""
    cells = strings(column)
    if cells is None or numbers.plain_floats(cells[:depth]) is not None:
        return []
    found: list[str] = cells[:depth].to_pylist()
    return found


def text(column: pd.Series, *, as_is: bool = False) -> Array:
    """A column as strings, with '' for a blank. `as_is` keeps words such as NA."""
    if (cells := strings(column)) is None:
        values = column.to_numpy()
        return np.where(np.isnan(values), "", values.astype(str)).astype(object)
    cells = cells if as_is else numbers.without_blanks(cells).fill_null("")
    found: Array = cells.to_numpy(zero_copy_only=False)
    return found


def without_codes(column: pd.Series, codes: Sequence[str]) -> Array:
    """The same, with a blank in place of each of these codes for a missing value."""
    cells, meant = text(column), set(map(meaning, codes))
    blank = [cell for cell in set(cells) if meaning(cell) in meant] if codes else []
    return np.where(np.isin(cells, blank), "", cells) if blank else cells


def is_prose(column: pd.Series) -> bool:
    """Whether its cells are mostly several words, and seldom repeat."""
    cells = text(column)
    top = cells[:: max(1, len(cells) // 200)].tolist()
    is_nested = top[0].startswith(("{'", "b'"))  # an object or a file's bytes, printed
    is_varied = 2 * len(set(cells)) > len(cells)
    return not is_nested and is_varied and 2 * sum(map(is_phrase, top)) > len(top)


def parsed(column: pd.Series, codes: Sequence[str] = (), unit: str | None = None) -> Parsed:
    """A column as numbers. Cells that hold one of `codes`, or its number, are blank."""
    if (cells := strings(column)) is None:
        found = Parsed.plain(column.to_numpy(np.float64))
    else:
        if codes:
            cells = pc.if_else(pc.is_in(cells, pa.array(codes, TEXT)), pa.scalar("", TEXT), cells)
        found = numbers.parse(cells, origin(column).decimal_marks, unit)
    if not codes:
        return found
    is_code = np.isin(found.values, pd.to_numeric(list(codes), errors="coerce"))
    return replace(found, values=np.where(is_code, np.nan, found.values))


def checked_numbers(column: pd.Series, found: Parsed, advice: str = "") -> Floats:
    """The values of a column that must hold numbers or blanks, in one unit."""
    if len(found.units) > 1:
        raise QlegoError(
            f"{origin(column).source}: the column {column.name!r} mixes the units "
            f"{quoted(found.units)}. Convert it to one.{way_out(column)}"
        )
    unit = f" in {found.units[0]}" if found.units else ""
    for bad, cause in (
        (found.words, f"is not a number{unit}. Correct it, or leave it blank"),
        (found.ambiguous, "could have a decimal mark or a thousands mark. Save without the latter"),
        (np.abs(found.values) > FLOAT32_MAX, "is infinite or too large. Correct or clear it"),
    ):
        if bad.any():
            first, *others = column.index[bad].tolist()
            also = f" The same goes for {rows(others)}." if others else ""
            cell = text(column)[bad][0][:40]
            raise QlegoError(f"{where(column, first)}: {cell!r} {cause}.{also}{advice}")
    return found.values


def where(column: pd.Series, row: int) -> str:
    return f"{origin(column).source}, row {row}, column {column.name!r}"


def way_out(column: pd.Series) -> str:
    flag = setting("drop_columns", column.name)
    how = f"give {flag}" if origin(column).in_file else "drop it first"
    return f" To leave the column out, {how}."
