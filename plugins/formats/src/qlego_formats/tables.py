"""Tables in the formats of spreadsheets and statistics programs, and fastText's labelled lines."""

import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

import pandas as pd

from qlego_core import QlegoError

_LABEL = re.compile(r"(?<!\S)__label__(\S+)")


def read_workbook(path: Path, context: Any) -> pd.DataFrame:
    engine = "openpyxl" if zipfile.is_zipfile(path) else "xlrd"
    if engine == "openpyxl":
        with zipfile.ZipFile(path) as archive:
            context.check_size(sum(member.file_size for member in archive.infolist()))
    # openpyxl warns of styles and extensions that it drops, none of which bear on the values.
    with warnings.catch_warnings(action="ignore"), pd.ExcelFile(path, engine=engine) as book:
        for sheet in getattr(book.book, "worksheets", ()):
            context.check_size(8 * (sheet.max_row or 0) * (sheet.max_column or 0))
        sheets = book.parse(None, header=None, dtype=object, na_filter=False)
    return context.find_table(
        {
            name: ([*map(str, row)] for row in cells.fillna("").to_numpy())
            for name, cells in sheets.items()
        }
    )


def read_stata(path: Path, context: Any) -> pd.DataFrame:
    return pd.read_stata(path)


def read_sas(path: Path, context: Any) -> pd.DataFrame:
    return pd.read_sas(path, encoding="latin-1" if path.suffix.lower() == ".xpt" else "infer")


def read_feather(path: Path, context: Any) -> pd.DataFrame:
    return pd.read_feather(path)


def read_fasttext(path: Path, context: Any) -> pd.DataFrame:
    labels, texts = [], []
    with context.open_text() as file:
        for number, line in enumerate(file, 1):
            if len(found := _LABEL.findall(line)) > 1:
                raise QlegoError(
                    f"{path} is in fastText's format, and line {number} has {len(found)} labels. "
                    "Multi-label data is not supported: keep one label a line."
                )
            if line.strip():
                labels.append("".join(found))
                texts.append(_LABEL.sub("", line).strip().removeprefix(", "))
    frame = pd.DataFrame({"label": labels, "text": texts})
    frame.attrs = {"samples": ("text", "text")}
    return frame
