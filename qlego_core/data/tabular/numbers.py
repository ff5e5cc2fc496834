"""Numbers as spreadsheets write them, with either decimal mark and grouped thousands."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from qlego_core._util.arrays import Array, Floats
from qlego_core.data.words import BLANKS

_BLANKS = pc.SetLookupOptions(pa.array(BLANKS, pa.large_string()))
_NULL = pa.scalar(None, pa.large_string())
# Only in a column of numbers do these mean that there is no value.
_NO_VALUE = r"(?i)|na|n/a|n\.a\.|nan|null|none|missing|[-–—.?]+|#[a-z/0]+[!?]?"


def _pattern(decimal: str, thousands: str) -> str:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands}]\d{{3}})+)"
    return rf"[+-]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?"


def _matches(cells: pa.Array, pattern: str) -> Array:
    return np.asarray(pc.match_substring_regex(cells, f"^(?:{pattern})$"))


def _has(cells: pa.Array, mark: str) -> Array:
    return np.asarray(pc.match_substring(cells, mark))


def without_blanks(cells: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(cells, options=_BLANKS), _NULL, cells)


def _floats(cells: pa.Array) -> Floats:
    return np.asarray(cells.cast(pa.float64()))


def _plain(cells: pa.Array) -> pa.Array:
    """Without typography, accountants' minus, spaces between thousands, currency or per cent."""
    if not pc.all(pc.string_is_ascii(cells)).as_py():
        cells = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "−", "-")
    cells = pc.replace_substring_regex(cells, r"^[$€£] ?| ?[%€]$", "")
    cells = pc.replace_substring_regex(cells, r"^(?:\(([\d.,' ]+)\)|([\d.,' ]+)-)$", r"-\1\2")
    spaced = _matches(cells, r"[+-]?\d{1,3}(?:[ '’]\d{3})+(?:[.,]\d*)?")
    return pc.if_else(spaced, pc.replace_substring_regex(cells, "[ '’]", ""), cells)


def _readings(cells: pa.Array) -> tuple[Array, Array]:
    """Which cells are numbers if the decimal mark is a point, and which if it is a comma."""
    return _matches(cells, _pattern(".", ",")), _matches(cells, _pattern(",", "."))


def _marks(point: Array, comma: Array) -> set[str]:
    return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}


def decimal_marks(cells: pa.Array) -> set[str]:
    return _marks(*_readings(_plain(cells)))


def parse(cells: pa.Array, table_marks: set[str]) -> tuple[Floats, Array, Array]:
    """The values, NaN where there is none; which cells are words; and which are ambiguous.

    1,234 and 1.234 are settled by the column's other numbers, or else by the table's.
    """
    nothing = np.zeros(len(cells), dtype=bool)
    with suppress(pa.ArrowInvalid):
        if "," not in table_marks:
            with suppress(pa.ArrowInvalid):  # most columns have no blanks to look for
                return _floats(cells), nothing, nothing
            return _floats(without_blanks(cells)), nothing, nothing
        if "." not in table_marks and not _has(cells, ".").any():
            return _floats(pc.replace_substring(without_blanks(cells), ",", ".")), nothing, nothing
    cells = _plain(cells)
    point, comma = _readings(cells)
    has_point, has_comma = _has(cells, "."), _has(cells, ",")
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
    swapped = pc.replace_substring(pc.replace_substring(cells, ".", ""), ",", ".")
    digits = pc.if_else(as_comma, swapped, pc.replace_substring(cells, ",", ""))
    is_number = point | comma | _matches(cells, r"(?i)[+-]?inf(?:inity)?")
    words = ~is_number & ~_matches(cells, _NO_VALUE)
    return _floats(pc.if_else(is_number, digits, _NULL)), words, ambiguous
