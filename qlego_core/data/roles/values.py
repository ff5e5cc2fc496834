"""Roles for one Python value: an array, a DataFrame, a `Dataset`, or a list of samples or paths."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from qlego_core._util.arrays import Array, Floats
from qlego_core._util.errors import QlegoError
from qlego_core.data.images import channels_first
from qlego_core.data.kinds import SampleKind, kind_of, plugin_kinds
from qlego_core.data.labels import labels_from_array
from qlego_core.data.raw import RawData, ReadOptions
from qlego_core.data.readers import choosing
from qlego_core.data.roles.samplefiles import from_paths
from qlego_core.data.samples import NumericArray, as_array, check_finite, check_numeric
from qlego_core.data.tabular.codes import has_codes
from qlego_core.protocols.dataset import Dataset, as_objects
from qlego_core.registry.records import DATA_KINDS


def from_python(x: Any, options: ReadOptions) -> RawData:
    """What a caller gives to `fit` or `predict`."""
    if hasattr(x, "columns"):
        return from_table(x, "x", options, in_file=False)
    first = next(iter(x), None) if isinstance(x, Sequence) or getattr(x, "ndim", 0) == 1 else None
    # Unlike Path.is_file, this is false for a text that is too long to be a path.
    is_file = isinstance(first, str) and os.path.isfile(first)  # noqa: PTH113
    if isinstance(first, os.PathLike) or (is_file and choosing.is_known(Path(str(first)))):
        return from_paths([Path(path) for path in x], "x", options, every=True)[0]
    return _from_samples(x, "x", options)


def from_dataset(data: Dataset, source: str, options: ReadOptions) -> RawData:
    if isinstance(data.x, list | tuple | np.ndarray):
        raw = _from_samples(data.x, source, replace(options, kind=data.kind))
    else:  # it makes its samples on demand
        raw = _of_kind(kind_of(data.kind), data.x, source)
    y, ids, groups = (None if a is None else np.asarray(a) for a in (data.y, data.ids, data.groups))
    if y is None or not options.labelled:
        return replace(raw, names=ids, groups=groups)
    targets = tuple(map(str, data.labels)) if options.task == "regression" and y.ndim == 2 else ()
    y = np.array(data.labels, object)[y] if data.labels and y.dtype.kind in "iu" else y
    labels = labels_from_array(y, source, options.task)
    return replace(raw, labels=labels, names=ids, groups=groups, label_columns=targets)


def _from_samples(x: Any, source: str, options: ReadOptions) -> RawData:
    if options.kind is None or options.kind in DATA_KINDS:
        return from_array(as_array(x, source), source, options)
    is_column = options.kind == "text" and getattr(x, "shape", ())[1:] == (1,)
    if not (samples := np.ravel(x).tolist() if is_column else list(x)):
        raise QlegoError(f"{source} has no samples.")
    return _of_kind(kind_of(options.kind), as_objects(samples), source)


def from_array(x: Array, source: str, options: ReadOptions) -> RawData:
    """A table, images, texts or a plugin's kind, by the array's shape and type."""
    if not x.ndim or not x.size:
        raise QlegoError(f"{source} has no samples: its shape is {x.shape}.")
    if x.dtype.kind == "S":
        x = np.char.decode(x, "utf-8", "replace")
    if x.dtype.kind == "O" and all(isinstance(value, int | float | np.number) for value in x.flat):
        x = x.astype(np.float64)
    if x.ndim > 1 and (wanted := kind_of(options.kind or options.wanted or "table")).takes_numbers:
        return _of_kind(wanted, x, source)
    kinds = [] if options.kind in ("text", "image") else plugin_kinds().values()
    if x.ndim == 1 and isinstance(x[0], str):
        cells = as_objects([cell if isinstance(cell, str) else "" for cell in x.tolist()])
        if kind := next((k for k in kinds if k.name == options.kind or k.holds(cells, None)), None):
            return _of_kind(kind, cells, source)
        return _of_kind(kind_of("text"), as_objects(x.tolist()), source)
    is_mixed = (x.dtype.kind in "OUT" and x.ndim == 2) or (x.dtype.names and x.ndim == 1)
    if is_mixed or (x.ndim == 2 and options.kind is None and has_codes(options.missing)):
        return from_table(x, source, options, in_file=False)
    check_numeric(x, source)
    if x.ndim > 2:
        if kind := next((k for k in kinds if k.holds(x, None)), None):
            return _of_kind(kind, x, source)
        x = channels_first(x, source)
    # A model trained on a table with named columns has values for its blanks.
    check_finite(x, source, allow_nan=bool(options.features))
    return RawData(source=source, kind="table" if x.ndim == 2 else "image", content=NumericArray(x))


def _of_kind(kind: SampleKind, x: Any, source: str) -> RawData:
    def where(row: int) -> str:
        return f"{source}, row {row} (counting from 0)"

    if kind.name == "text" and isinstance(x, np.ndarray):
        for row in (row for row, text in enumerate(x) if not isinstance(text, str)):
            raise QlegoError(f"{where(row)} is not a string, as a text must be.")
    return RawData(source=source, kind=kind.name, content=kind.checked(x, where))


def from_table(given: Any, source: str, options: ReadOptions, *, in_file: bool) -> RawData:
    from qlego_core.data.roles import tables  # which imports pandas

    return tables.from_table(given, source, options, in_file=in_file)


def times_in(values: Array, what: str) -> Floats:
    """Numbers as they are, and dates as seconds since 1970."""
    from qlego_core.data.tabular import dates, frames

    return dates.times_of(frames.as_frame({"time": values.ravel()}, what)["time"])
