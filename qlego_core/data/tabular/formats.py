"""The readers of tables' files."""

import json
import re
import warnings
from dataclasses import replace
from pathlib import Path

import pandas as pd

from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import Progress
from qlego_core.data import files
from qlego_core.data.piece import Wanted
from qlego_core.data.tabular.delimited import read_sheet
from qlego_core.data.tabular.layout import TOP, Sheet, find_table, has_name
from qlego_core.data.tabular.table import Table, table_from_frame
from qlego_core.data.words import ID_NAMES, SEQUENCE_NAMES, name_key, quoted

# liac-arff would refuse dates and ranges, and cut an integer's fraction, which Weka keeps.
_ATTRIBUTE = re.compile(
    r"""(?i)^\s*@attribute\s+('.*?'|".*?"|[^\s{]+)\s*(date.*|integer.*|real.*)?"""
)


def read_text(path: Path, wanted: Wanted) -> Table:
    sheet, separator = read_sheet(path, is_prose=wanted.kind == "text")
    return find_table(str(path), sheet, separator, _header_keys(wanted), wanted.progress)


def read_excel(path: Path, wanted: Wanted) -> Table:
    keys = _header_keys(wanted)
    with files.opening(path):
        sheet = _read_excel(path, keys, wanted.progress)
    return find_table(str(path), sheet, None, keys, wanted.progress)


def read_arff(path: Path, wanted: Wanted) -> Table:
    import arff

    def declared(found: re.Match[str]) -> str:
        kind = "" if not found[2] else "string" if found[2][0] in "dD" else "numeric"
        return f"@attribute {found[1]} {kind}"

    with files.opening(path), files.open_text(path) as file:
        try:
            found = arff.load(_ATTRIBUTE.sub(declared, line.strip()) for line in file)
        except arff.ArffException as error:
            # Its own str() fails on a line that holds a per cent sign.
            cause = str(error.message).replace("%d", str(error.line))[:200]
            is_type = isinstance(error, arff.BadAttributeType)
            advice = " Flatten a relational attribute first." if is_type else ""
            raise QlegoError(f"{path} can't be read as ARFF: {cause}{advice}") from error
    frame = pd.DataFrame(found["data"], columns=[name for name, _ in found["attributes"]])
    table = table_from_frame(frame, str(path), in_file=True)
    is_class = isinstance(found["attributes"][-1][1], list) or wanted.task == "regression"
    return replace(table, usual_label=table.names[-1] if is_class else None)


def read_lines(path: Path, wanted: Wanted) -> Table:
    """A JSON object a line, or one array of them."""
    with files.opening(path), files.open_text(path) as file:
        text = file.read()
        is_array = re.match(r"\s*\[\s*{", text)
        records = []
        for number, line in enumerate([text] if is_array else text.split("\n")):
            try:
                records += [json.loads(line)] if line.strip() else []
            except json.JSONDecodeError as error:
                raise QlegoError(
                    f"{path}, line {number + error.lineno} is not JSON ({error.msg}). Give one "
                    "object a line, or one array of objects."
                ) from None
        return table_from_frame(records[0] if is_array else records, str(path), in_file=True)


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
