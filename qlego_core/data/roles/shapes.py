"""What one array holds, by its shape and type: a table, images, texts or a plugin's kind."""

from typing import Any

import numpy as np

from qlego_core._util.arrays import Array
from qlego_core._util.errors import QlegoError
from qlego_core.data.kinds import plugin_kinds
from qlego_core.data.options import ReadOptions
from qlego_core.data.raw import RawData
from qlego_core.data.samples import NumericArray, channels_first, check_finite, check_numeric
from qlego_core.data.tabular.codes import has_codes
from qlego_core.protocols.dataset import as_objects


def from_array(x: Array, source: str, options: ReadOptions) -> RawData:
    if not x.ndim or not x.size:
        raise QlegoError(f"{source} has no samples: its shape is {x.shape}.")
    if x.dtype.kind == "S":
        x = np.char.decode(x, "utf-8", "replace")
    if x.dtype.kind == "O" and all(isinstance(value, int | float | np.number) for value in x.flat):
        x = x.astype(np.float64)
    if x.ndim == 1 and isinstance(x[0], str):
        cells = as_objects([cell if isinstance(cell, str) else "" for cell in x.tolist()])
        return _of_a_plugin(cells, source, options) or from_texts(x.tolist(), source)
    is_mixed = (x.dtype.kind in "OUT" and x.ndim == 2) or (x.dtype.names and x.ndim == 1)
    if is_mixed or (x.ndim == 2 and options.kind is None and has_codes(options.missing)):
        return from_table(x, source, options, in_file=False)
    check_numeric(x, source)
    if x.ndim > 2:
        if found := _of_a_plugin(x, source, options):
            return found
        x = channels_first(x, source)
    # A model trained on a table with named columns has values for its blanks.
    check_finite(x, source, options, allow_nan=bool(options.features))
    return RawData(source=source, kind="table" if x.ndim == 2 else "image", content=NumericArray(x))


def _of_a_plugin(x: Array, source: str, options: ReadOptions) -> RawData | None:
    if options.kind in ("text", "image"):
        return None
    for name, kind in plugin_kinds().items():
        if (name == options.kind and x.ndim == 1) or kind.holds(x, None):
            samples = kind.checked(x, lambda row: f"{source}, row {row} (counting from 0)")
            return RawData(source=source, kind=name, content=samples)
    return None


def from_texts(texts: list[Any], source: str) -> RawData:
    for row in (n for n, text in enumerate(texts) if not isinstance(text, str)):
        raise QlegoError(
            f"{source}, row {row} (counting from 0) is not a string, as a text must be."
        )
    return RawData(source=source, kind="text", content=as_objects(texts))


def from_table(given: Any, source: str, options: ReadOptions, *, in_file: bool) -> RawData:
    from qlego_core.data.roles import tables  # which imports pandas

    return tables.from_table(given, source, options, in_file=in_file)
