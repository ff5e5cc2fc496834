"""Delimited text as rows of cells. CleverCSV finds the dialect, and `csv` parses by it.

Of CleverCSV, DuckDB and the sniffer that pandas uses, CleverCSV reads the most of the forms that
the manual lists. It always finds some delimiter, even in lines of prose, so it is offered only
those that make a table of the sample.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import clevercsv

from qlego_core._util.errors import QlegoError
from qlego_core.data import files
from qlego_core.data.readers.layout import TOP, Grid
from qlego_core.data.words import is_phrase

_DELIMITERS = "\t;|, "  # A tie goes to the earlier, since a comma may be the decimal mark.
_LINE, _SAMPLE = 10_000, 30_000  # characters
_SPLIT = re.compile(r"\S *\t\s*\S|\d  +[\d-]")


@dataclass(frozen=True)
class _Dialect:
    """With no delimiter, each line is one cell. `width` is the usual number of cells."""

    delimiter: str = ""
    quote: str = '"'
    width: int = 1

    def rows(self, lines: Iterable[str], *, strict: bool = False) -> Iterator[list[str]]:
        how: dict[str, Any] = (
            {"quotechar": self.quote} if self.quote else {"quoting": csv.QUOTE_NONE}
        )
        return csv.reader(
            map(self._spaced, lines) if self.delimiter == " " else lines,
            delimiter=self.delimiter or "\t",
            escapechar="\\" if self.quote == "'" else None,
            skipinitialspace=True,
            strict=strict,
            **how,
        )

    def _spaced(self, line: str) -> str:
        """A comment is dropped, unless it could be the header that numpy.savetxt writes."""
        line = line.strip().replace("\t", " ")
        names = line.lstrip("# ")
        return names if names == line or len(names.split()) == self.width else ""


def split_lines(lines: Sequence[str]) -> list[list[str]]:
    """Split lines of delimited text into cells, in the dialect that they prove to have.

    Parameters
    ----------
    lines : sequence of str
        Their cells are set apart by commas, semicolons, tabs, bars or runs of spaces.

    Returns
    -------
    list of list of str
        Each row's cells.

    Examples
    --------
    >>> from qlego_core import split_lines
    >>> split_lines(["0,5;1,25", "2,5;3"])
    [['0,5', '1,25'], ['2,5', '3']]
    """
    return list(_find_dialect(lines, _DELIMITERS).rows(lines))


def read_grid(path: Path, *, spaces: bool) -> tuple[Grid, str]:
    """The file's cells, and their delimiter. `spaces` is whether they may be one."""
    with files.opening(path), files.open_text(path) as file:

        def read(dialect: _Dialect) -> Grid:
            file.seek(0)
            return Grid.of(_checked_rows(path, file, dialect), str(path))

        dialect = _find_dialect(file, _DELIMITERS if spaces else _DELIMITERS[:-1])
        try:
            return read(dialect), dialect.delimiter
        except _UnclosedQuote:
            if dialect.delimiter not in ("\t", ""):
                raise
        except _MergedRows:
            pass
        # Most programs write tab-separated text with no quoting, so a '"' is only a '"'.
        return read(replace(dialect, quote="")), dialect.delimiter


def _find_dialect(lines: Iterable[str], delimiters: str) -> _Dialect:
    sample, size = [], 0
    for line in islice((line for line in lines if line.strip() and line[0] != "#"), TOP):
        sample.append(line[:_LINE].rstrip("\r\n") + "\n")
        if (size := size + len(sample[-1])) > _SAMPLE:
            break
    text = re.sub(" +", " ", "".join(sample)).replace("\0", "")
    other_quote = "" if '"' in text else "'"
    widths: dict[str, int] = {}
    for delimiter in delimiters:
        is_padding = delimiter == " " and "\t" in text and "\t" not in widths
        ways = [_Dialect(delimiter, quote) for quote in ('"', other_quote)]
        fits = (_width(sample, way, is_alone=not widths) for way in ways)
        if (delimiter in text or is_padding) and (width := next(filter(None, fits), 0)):
            widths[delimiter] = width
    # With nothing to choose, a folder of a thousand scans is spared a minute.
    if len(widths) < 2 and not (widths and "'" in text):
        return next((_Dialect(each, '"', width) for each, width in widths.items()), _Dialect())
    found = clevercsv.Detector().detect(text, delimiters=list(widths), method="consistency")
    delimiter = found.delimiter if found and found.delimiter in widths else next(iter(widths))
    quote = "'" if found and found.quotechar == other_quote == "'" else '"'
    return _Dialect(delimiter, quote, widths[delimiter])


def _width(sample: list[str], dialect: _Dialect, *, is_alone: bool) -> int:
    """The number of columns that the dialect gives, or 0 if it doesn't make a table."""
    rows = list(dialect.rows(sample))
    widths = Counter(map(len, rows[len(rows) // 2 :]))  # past any title
    width, times = (widths.most_common(1) or [(0, 0)])[0]
    # Uneven rows below a header are a table with a fault to report. Lines cut short are uneven.
    narrowest = min(map(len, rows), default=0)
    has_names = narrowest > 1 and dialect.delimiter != " " and not any(map(is_phrase, rows[0]))
    if width < 2 or not (3 * times >= 2 * widths.total() or has_names or narrowest > 100):
        return 0
    if dialect.delimiter == " ":
        cells = [cell for row in rows for cell in row]
        words = sum(bool(re.fullmatch(r"\W*[^\W\d][^.]{,10}\W*", cell)) for cell in cells)
        is_even = is_alone and width > 2 and all(len(row) == width for row in rows)
        return width if 2 * words < len(cells) or is_even else 0
    if dialect.delimiter == "\t" and len(set(map(len, rows))) > 1 and " " not in "".join(sample):
        # Tabs that pad unevenly are only more space.
        return 0 if len({len(line.split()) for line in sample}) == 1 else width
    # A tab, or a number beside a run of spaces, within a cell of every row is the real delimiter.
    is_split = all(any(map(_SPLIT.search, row)) for row in rows)
    return 0 if is_split else width


class _UnclosedQuote(QlegoError):
    pass


class _MergedRows(QlegoError):
    pass


def _checked_rows(path: Path, lines: Iterable[str], dialect: _Dialect) -> Iterator[list[str]]:
    number, row, cause = 0, [""], ""
    above: list[list[str]] = []
    can_merge = dialect.delimiter or files.ending(path) != ".csv"  # else one column of long texts
    try:
        for row in dialect.rows(chain(lines, ["\n"]), strict=dialect.delimiter in ("\t", "")):
            number += 1
            if can_merge and "\n" in "".join(row) and _is_merged(row, above, dialect):
                raise _MergedRows(f"{path}, row {number}: stray quotation marks join several rows.")
            above = [*above[-TOP:], row] if number < 1000 else above
            yield row
    except csv.Error as error:
        number, cause = number + 1, f", or a cell is far too long ({error})"
    if row or cause:  # the empty line that was added lies inside a cell
        raise _UnclosedQuote(f"{path}, near row {number}: a quotation mark is never closed{cause}.")


def _is_merged(row: list[str], above: list[list[str]], dialect: _Dialect) -> bool:
    """Whether a quoted cell of several lines is really whole rows, between two stray quotes.

    Text seldom holds tabs, but a comma on every line proves nothing. There, each line must also
    have a number, or a value from the rows above, in some column.
    """
    if not dialect.delimiter:
        return True
    lines = dialect.delimiter.join(row).split("\n")
    split = [line.split(dialect.delimiter) for line in lines if line]
    if len(split) < 2 or any(len(cells) != len(row) for cells in split):
        return False
    return dialect.delimiter == "\t" or any(
        all(cell.isdigit() or any(cell in seen[n : n + 1] for seen in above) for cell in column)
        for n, column in enumerate(zip(*split, strict=True))
    )
