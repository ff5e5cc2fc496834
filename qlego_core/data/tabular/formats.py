"""The readers of tables' files."""

import csv
import re
import warnings
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from qlego_core._util.arrays import Ints
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import Progress
from qlego_core.data import files
from qlego_core.data.piece import Wanted
from qlego_core.data.tabular.grid import (
    TEXT,
    TOP,
    Table,
    find_table,
    has_name,
    stripped,
    table_from_frame,
)
from qlego_core.data.words import ID_NAMES, SEQUENCE_NAMES, name_key, quoted

_CHUNK_CELLS = 1_000_000


def read_text(path: Path, wanted: Wanted) -> Table:
    with files.opening(path):
        cells, widths = _read_text(path)
    return find_table(str(path), cells, widths, _header_keys(wanted), wanted.progress)


def read_excel(path: Path, wanted: Wanted) -> Table:
    keys = _header_keys(wanted)
    with files.opening(path):
        cells = _read_excel(path, keys, wanted.progress)
    return find_table(str(path), cells, None, keys, wanted.progress)


def read_lines(path: Path, wanted: Wanted) -> Table:
    with files.opening(path), files.open_text(path) as file:
        frame = pd.read_json(file, lines=True, dtype=False, convert_dates=False, precise_float=True)
    return table_from_frame(frame, str(path), in_file=True)


def read_parquet(path: Path, wanted: Wanted) -> Table:
    with files.opening(path):
        return table_from_frame(_read_parquet(path), str(path), in_file=True)


def _header_keys(wanted: Wanted) -> set[str]:
    """The names that mark a row as the header."""
    given = [*wanted.label_names, wanted.group_name, wanted.text_column, wanted.use, wanted.drop]
    listed = [name for names in filter(None, given) for name in (names, *names.split(","))]
    names = [*listed, *wanted.features, *SEQUENCE_NAMES, *ID_NAMES]
    # A column's number, as a flag gives it for a table without a header, marks no row as one.
    return {name_key(name) for name in names if not name.strip().isdigit()}


def _read_parquet(path: Path) -> pd.DataFrame:
    from pyarrow import parquet

    meta = parquet.read_metadata(path)
    stored = sum(meta.row_group(i).total_byte_size for i in range(meta.num_row_groups))
    files.check_size(path, max(stored, 8 * meta.num_rows * meta.num_columns))
    frame = pd.read_parquet(path)
    return frame if frame.index.name is None else frame.reset_index()


def _read_excel(path: Path, keys: set[str], progress: Progress) -> pd.DataFrame:
    files.check_archive(path)
    # openpyxl warns of styles and extensions that it drops, none of which bear on the values.
    with warnings.catch_warnings(action="ignore"), pd.ExcelFile(path, engine="openpyxl") as book:
        for sheet in book.book.worksheets:
            files.check_size(path, 8 * (sheet.max_row or 0) * (sheet.max_column or 0))
        sheets = book.parse(None, header=None, dtype=object, na_filter=False)
    sheets = {name: sheet.apply(stripped) for name, sheet in sheets.items() if sheet.size}
    if not sheets:
        raise QlegoError(f"{path} has no cells with values.")

    def promise(name: str) -> tuple[bool, int]:
        return has_name(sheets[name].head(TOP).to_numpy().ravel(), keys), sheets[name].size

    best = max(sheets, key=promise)
    if others := [name for name in sheets if name != best]:
        tell = progress.warn if any(promise(name)[0] for name in others) else progress.note
        tell(f"{path}: read the sheet {best!r} and skipped {quoted(others)}.")
    return sheets[best]


def _read_text(path: Path) -> tuple[pd.DataFrame, Ints]:
    """Every cell, and each row's number of fields, which pandas doesn't tell."""
    with files.open_text(path) as file:
        separator = _separator(list(islice(filter(str.strip, file), TOP)))
        file.seek(0)
        widths: list[int] = []
        try:
            widths.extend(map(len, csv.reader(file, delimiter=separator, skipinitialspace=True)))
            file.seek(0)
            width = max([1, *widths])
            files.check_size(path, 4 * width * len(widths))
            chunks = pd.read_csv(
                file,
                sep=separator,
                names=range(width),
                dtype=TEXT,
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                low_memory=False,
                chunksize=max(1000, _CHUNK_CELLS // width),
            )
            cells = pd.concat(chunks)
        except (csv.Error, pd.errors.ParserError) as error:
            raise QlegoError(
                f"{path}, near row {max(1, len(widths))}: a quotation mark is never closed, or a "
                f"cell is far too long ({str(error).strip()})."
            ) from error
    return cells.apply(stripped), np.array(widths)


def _separator(lines: list[str]) -> str:
    def regular_lines(separator: str) -> int:
        widths = Counter(re.sub(r'"[^"]*"', "", line).count(separator) for line in lines)
        regular = max((times for marks, times in widths.items() if marks), default=0)
        return regular if regular >= widths[0] / 4 else 0

    # A tie goes against the comma, which may be the decimal mark.
    return max("\t;|,", key=regular_lines)
