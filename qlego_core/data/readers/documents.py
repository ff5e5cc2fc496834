"""The core's readers of tables: delimited text, JSON and Parquet."""

import json
import re
from pathlib import Path
from typing import Any

import pandas as pd
from pyarrow import parquet

from qlego_core._util.errors import QlegoError
from qlego_core.data import files
from qlego_core.data.readers.calling import ReaderContext
from qlego_core.data.readers.choosing import advice_on_text


def read_text(path: Path, context: ReaderContext) -> pd.DataFrame:
    if advice := advice_on_text(path):
        raise QlegoError(f"{path} {advice}")
    return context.read_table()


def read_lines(path: Path, context: ReaderContext) -> pd.DataFrame:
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
        return pd.DataFrame(records)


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


def read_parquet(path: Path, context: ReaderContext) -> pd.DataFrame:
    with files.opening(path):
        meta = parquet.read_metadata(path)
        stored = sum(meta.row_group(i).total_byte_size for i in range(meta.num_row_groups))
        context.check_size(max(stored, 8 * meta.num_rows * meta.num_columns))
        frame = pd.read_parquet(path)
    return frame if frame.index.name is None else frame.reset_index()
