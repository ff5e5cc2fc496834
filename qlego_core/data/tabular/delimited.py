"""Text as rows of cells: which mark separates them, and which quotes them."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from qlego_core._util.errors import QlegoError
from qlego_core.data import files
from qlego_core.data.tabular.layout import TOP, Sheet

_QUOTED = re.compile(r'"[^"]*"')
_WORD = re.compile(r'"[^"]*"(?!\S)|\S+')
_VALUE = re.compile(
    r"(?i)[+-]?(\d+([.,]\d+|\.)?|\.\d+)(e[+-]?\d+)?|[ACGTUN]{12,}"
    r"|[\w/\\.-]+\.(jpe?g|png|tiff?|bmp|npy|wav|flac|ogg|mp3|txt)"
)
_PADDING = re.compile(r",[ \t]+")
_PROBED = 2000  # characters, or words, of a line


def read_sheet(path: Path, *, is_prose: bool) -> tuple[Sheet, str]:
    """The cells, and their separator."""
    with files.opening(path), files.open_text(path) as file:
        top = list(islice(filter(str.strip, file), TOP))
        separator, spaced = _separator(top), 0
        if not is_prose and (spaced := _spaced_width(top, separator)):
            separator = " "

        def read(**how: Any) -> Sheet:
            file.seek(0)
            lines = (_spaced(line, spaced) for line in file) if spaced else file
            return Sheet.of(_rows(path, lines, delimiter=separator, **how), str(path))

        if _quotes_singly(top, separator):
            return read(quotechar="'", escapechar="\\"), separator
        try:
            return read(strict=separator == "\t"), separator
        except _BadQuotes:
            if separator != "\t":
                raise
            # Most programs write tab-separated text with no quoting, so a '"' is only a '"'.
            return read(quoting=csv.QUOTE_NONE), separator


class _BadQuotes(QlegoError):
    pass


def _rows(path: Path, lines: Iterable[str], **how: Any) -> Iterator[list[str]]:
    number, row, cause = 0, [""], ""
    try:
        for row in csv.reader(chain(lines, ["\n"]), skipinitialspace=True, **how):
            number += 1
            yield row
    except csv.Error as error:
        number, cause = number + 1, f", or a cell is far too long ({error})"
    if row or cause:  # the empty line that was added lies inside a cell
        raise _BadQuotes(f"{path}, near row {number}: a quotation mark is never closed{cause}.")


def _separator(lines: list[str]) -> str:
    bare = [_QUOTED.sub("", line) for line in lines]
    if all(line.count("\t") == "".join(_PADDING.findall(line)).count("\t") for line in bare):
        bare = [line.replace("\t", "") for line in bare]  # they only line up what follows a comma

    def regular_lines(separator: str) -> int:
        widths = Counter(line.count(separator) for line in bare)
        regular = max((times for marks, times in widths.items() if marks), default=0)
        return regular if regular >= widths[0] / 4 else 0

    # A tie goes against the comma, which may be the decimal mark.
    return max("\t;|,", key=regular_lines)


def _spaced_width(lines: list[str], rival: str) -> int:
    """The number of columns, if they are set apart by spaces and not by `rival`, or else 0."""
    lines = [line.strip() for line in lines if not line.lstrip().startswith("#")]
    split = [_WORD.findall(line) for line in lines]
    width, times = (Counter(map(len, split)).most_common(1) or [(0, 0)])[0]
    regular = [
        (line, words) for line, words in zip(lines, split, strict=True) if len(words) == width
    ]
    words = [word for _, found in regular for word in found[:_PROBED]]
    values = sum(bool(_VALUE.fullmatch(word)) for word in words)
    is_aligned = any("  " in line for line, _ in regular)
    is_sure = 2 * values > len(words) or (values and is_aligned)
    if width < 2 or not (
        (is_sure and 2 * times > len(lines)) or (width > 2 and times == len(lines))
    ):
        return 0
    if rival != "\t":
        marked = (word for word in words if rival in word and word[0] != '"')
        return width * all(map(_VALUE.fullmatch, marked))
    # Tabs are only more space where they pad unevenly, or where no value stands between two.
    cells = [line.split("\t")[:_PROBED] for line, _ in regular]
    is_uneven = len(set(map(len, cells))) > 1 and " " not in "".join(chain(*cells)).strip()
    has_values = any(_VALUE.fullmatch(cell.strip()) for cell in chain(*cells))
    has_tabs = any(len(row) > 1 for row in cells)
    return width * bool(is_uneven or not has_tabs or (is_sure and is_aligned and not has_values))


def _spaced(line: str, width: int) -> str:
    """A comment is dropped, unless it could be the header that numpy.savetxt writes."""
    line = line.strip().replace("\t", " ")
    names = line.lstrip("# ")
    return names if names == line or len(names.split()) == width else ""


def _quotes_singly(lines: list[str], separator: str) -> bool:
    """Whether a cell in single quotes holds the separator or an escape, as Weka writes them."""
    mark = re.escape(separator)
    cell = re.compile(rf"(?<![^{mark} ])'(?:[^'\\\n]|\\.)*'(?=[{mark}\n]|$)")
    text = "\n".join(f" {line.strip()}" for line in lines)
    needed = any(separator in found or "\\" in found for found in cell.findall(text))
    return needed and not {"'", '"'} & set(cell.sub("", text))
