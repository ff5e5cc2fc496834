"""Numbers as spreadsheets write them, with either decimal mark and grouped thousands."""

import numpy as np
import pandas as pd

from qlego_core._util.arrays import Array, Floats

# Only in a column of numbers do these mean that there is no value.
_NO_VALUE = r"(?i)|na|n/a|n\.a\.|nan|null|none|missing|[-–—.?]+|#[a-z/0]+[!?]?"


def _pattern(decimal: str, thousands: str) -> str:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands}]\d{{3}})+)"
    return rf"[+-]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?"


def _matches(cells: pd.Series, pattern: str) -> Array:
    matches: Array = cells.str.fullmatch(f"(?:{pattern})").to_numpy(dtype=bool)
    return matches


def _plain(cells: pd.Series) -> pd.Series:
    """Without typography, accountants' minus, spaces between thousands, currency or per cent."""
    if not _matches(cells, r"[ -~]*").all():
        cells = cells.str.normalize("NFKC").str.replace("−", "-")
    cells = cells.str.replace(r"^[$€£] ?| ?[%€]$", "", regex=True)
    owed = _matches(cells, r"\([\d.,' ]+\)|[\d.,' ]+-")
    cells = cells.mask(owed, "-" + cells[owed].str.strip("()-"))
    spaced = _matches(cells, r"[+-]?\d{1,3}(?:[ '’]\d{3})+(?:[.,]\d*)?")
    return cells.mask(spaced, cells[spaced].str.replace(r"[ '’]", "", regex=True))


def _readings(cells: pd.Series) -> tuple[Array, Array]:
    """Which cells are numbers if the decimal mark is a point, and which if it is a comma."""
    return _matches(cells, _pattern(".", ",")), _matches(cells, _pattern(",", "."))


def _marks(point: Array, comma: Array) -> set[str]:
    return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}


def decimal_marks(cells: pd.Series) -> set[str]:
    return _marks(*_readings(_plain(cells)))


def parse(cells: pd.Series, table_marks: set[str]) -> tuple[Floats, Array, Array]:
    """The values, NaN where there is none; which cells are words; and which are ambiguous.

    1,234 and 1.234 are settled by the column's other numbers, or else by the table's.
    """
    if "," not in table_marks:
        try:
            quick = cells.mask(cells == "").astype("double[pyarrow]")
        except ValueError:
            pass
        else:
            nothing = np.zeros(len(cells), dtype=bool)
            return quick.to_numpy(dtype=np.float64, na_value=np.nan), nothing, nothing
    cells = _plain(cells)
    point, comma = _readings(cells)
    has_point, has_comma = _matches(cells, r".*\..*"), _matches(cells, ".*,.*")
    either = point & comma & (has_point | has_comma)
    own_marks = _marks(point, comma)
    marks = own_marks or table_marks
    if marks == {","}:
        # A lone 1.234 among 0,5 and 12,25 is as likely a slip as a thousand.
        grouped = not own_marks or (has_point & has_comma & comma).any()
        ambiguous, as_comma = either & has_point & (not grouped), comma
    else:
        ambiguous = either & (marks != {"."}) & (has_comma | ("," in own_marks))
        as_comma = comma & ~point
    digits = cells.str.replace(",", "").mask(
        as_comma, cells.str.replace(".", "", regex=False).str.replace(",", ".")
    )
    is_number = point | comma | _matches(cells, r"(?i)[+-]?inf(?:inity)?")
    values = digits.where(is_number).astype("double[pyarrow]")
    words = ~is_number & ~_matches(cells, _NO_VALUE)
    return values.to_numpy(dtype=np.float64, na_value=np.nan), words, ambiguous
