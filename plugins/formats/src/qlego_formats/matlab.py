"""MATLAB's files, from version 4 to 7.3."""

import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from pymatreader import read_mat

from qlego_core import QlegoError


class _Variables(dict[str, Any]):
    column_major = True  # so samples may run along the last axis


def read(path: Path, context: Any) -> dict[str, Any]:
    with path.open("rb") as file:
        if b"\0" not in file.read(128):
            raise QlegoError(
                f"{path} is text, as Octave and save -ascii write it. Save it with -v7, or if it "
                "is one matrix, end its name in .txt."
            )
    with warnings.catch_warnings(record=True, action="always") as said:
        found = read_mat(path, ignore_fields=["#subsystem#"])
    if any(re.search("Complex objects|string variables", str(each.message)) for each in said or ()):
        context.progress.warn(
            f"{path} holds a table, a string or categorical array, or another object that only "
            "MATLAB can read. If you need it, save it with writetable, table2array or cellstr."
        )
    return _Variables(_members(found))


def _members(struct: Mapping[str, Any], within: str = "") -> Iterator[tuple[str, Any]]:
    """A struct's fields are named as HDF5's groups are, and a cell array is stacked."""
    for name, value in sorted(struct.items()):
        if isinstance(value, dict):
            yield from _members(value, f"{within}{name}/")
        elif not name.startswith("__"):
            with suppress(ValueError):  # cells of unequal shapes
                array = value if hasattr(value, "toarray") else np.asarray(value)
                if array.ndim and array.dtype.kind in "biufcU":
                    yield within + name, np.char.rstrip(array) if array.dtype.kind == "U" else array
