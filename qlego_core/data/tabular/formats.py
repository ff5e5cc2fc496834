"""The readers of tables' files."""

import json
import re
import warnings
from pathlib import Path
from typing import Any

import pandas as pd

from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import Progress
from qlego_core.data import files
from qlego_core.data.piece import Wanted
from qlego_core.data.tabular.delimited import read_sheet
from qlego_core.data.tabular.layout import TOP, Sheet, find_table, has_name
from qlego_core.data.tabular.table import Table, table_from_frame
from qlego_core.data.words import ID_NAMES, SEQUENCE_NAMES, name_key, quoted


def read_text(path: Path, wanted: Wanted) -> Table:
    sheet, separator = read_sheet(path, is_prose=wanted.kind == "text")
    return find_table(str(path), sheet, separator, _header_keys(wanted), wanted.progress)


def read_excel(path: Path, wanted: Wanted) -> Table:
    keys = _header_keys(wanted)
    with files.opening(path):
        sheet = _read_excel(path, keys, wanted.progress)
    return find_table(str(path), sheet, None, keys, wanted.progress)


def read_lines(path: Path, wanted: Wanted) -> Table:
    """A JSON object a line, or one document."""
    with files.opening(path), files.open_text(path) as file:
        text = file.read()
        is_document = re.match(r"\s*(\[\s*{|{\s*\n)", text)
        records = []
        for number, line in enumerate([text] if is_document else text.split("\n")):
            try:
                records += [json.loads(line)] if line.strip() else []
            except json.JSONDecodeError as error:
                raise QlegoError(
                    f"{path}, line {number + error.lineno} is not JSON ({error.msg}). Give one "
                    "object a line, or one array of objects."
                ) from None
        if is_document or (len(records) == 1 and files.ending(path) == ".json"):
            records = _rows_of(records[0])
        return table_from_frame(records, str(path), in_file=True)


def _rows_of(document: Any) -> Any:
    """An array of objects, alone or inside an object, or any layout of pandas' to_json."""
    if not isinstance(document, dict):
        return document
    if {"columns", "data"} <= document.keys():
        return pd.DataFrame(document["data"], columns=document["columns"])
    lists = [value for value in document.values() if value and isinstance(value, list)]
    if len(records := [value for value in lists if isinstance(value[0], dict)]) == 1:
        return records[0]
    if not all(isinstance(value, dict | list) for value in document.values()):
        return [document]
    return list(document.values()) if all(map(str.isdigit, document)) else document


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


def _read_excel(path: Path, keys: set[str], progress: Progress) -> Sheet:
    files.check_archive(path)
    # openpyxl warns of styles and extensions that it drops, none of which bear on the values.
    with warnings.catch_warnings(action="ignore"), pd.ExcelFile(path, engine="openpyxl") as book:
        for sheet in book.book.worksheets:
            files.check_size(path, 8 * (sheet.max_row or 0) * (sheet.max_column or 0))
        frames = book.parse(None, header=None, dtype=object, na_filter=False)
    sheets = {
        name: Sheet.of(([*map(str, row)] for row in frame.fillna("").to_numpy()), str(path))
        for name, frame in frames.items()
        if frame.size
    }
    if not sheets:
        raise QlegoError(f"{path} has no cells with values.")

    def promise(name: str) -> tuple[bool, int]:
        sheet = sheets[name]
        return has_name(sheet[sheet.at[:TOP]].ravel(), keys), sheet.at.size

    best = max(sheets, key=promise)
    if others := [name for name in sheets if name != best]:
        tell = progress.warn if any(promise(name)[0] for name in others) else progress.note
        tell(f"{path}: read the sheet {best!r} and skipped {quoted(others)}.")
    return sheets[best]
