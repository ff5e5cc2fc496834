"""Roles for a Python value: what a reader or a named set returns, or what a caller passes."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from qlego_core._util.arrays import Array
from qlego_core._util.errors import QlegoError
from qlego_core.data.kinds import kind_of
from qlego_core.data.labels import labels_from_array
from qlego_core.data.options import ReadOptions
from qlego_core.data.raw import RawData
from qlego_core.data.readers import calling, choosing, unreadable
from qlego_core.data.roles.arrays import from_named_arrays
from qlego_core.data.roles.paths import from_paths
from qlego_core.data.roles.shapes import from_array, from_table, from_texts
from qlego_core.data.samples import dense
from qlego_core.protocols.dataset import Dataset, as_objects
from qlego_core.registry import Entry
from qlego_core.registry.records import DATA_KINDS


def from_file(reader: Entry, path: Path, options: ReadOptions) -> list[RawData]:
    """A file of many samples: one `RawData`, or one for each of its splits."""
    source = str(path)
    with calling.opened(reader, path, options) as found:
        if isinstance(found, Dataset):
            raw = from_dataset(found, source, options)
            picked = calling.ReaderContext(path, options).use_columns
            return [replace(raw, columns=picked) if reader.info.takes_columns else raw]
        if isinstance(found, np.ndarray):
            return [from_array(found, source, options)]
        if isinstance(found, Mapping):
            return from_named_arrays(found, source, options)
    if not hasattr(found, "columns"):
        raise QlegoError(
            f"The reader of {source} gave a {type(found).__name__}, not a DataFrame, arrays or a "
            "Dataset."
        )
    return [from_table(found, source, options, in_file=True)]


def from_dataset(data: Dataset, source: str, options: ReadOptions) -> RawData:
    if isinstance(data.x, list | tuple | np.ndarray):
        raw = _from_samples(data.x, source, replace(options, kind=data.kind))
    else:  # it makes its samples on demand
        samples = kind_of(data.kind).checked(data.x, lambda row: f"{source}, sample {row}")
        raw = RawData(source=source, kind=data.kind, content=samples)
    labels = None
    if data.y is not None and options.labelled:
        y = np.asarray(data.y)
        is_places = data.labels and y.dtype.kind in "iu"
        labels = labels_from_array(
            np.array(data.labels, object)[y] if is_places else y, source, options.task
        )
    ids, groups = (None if a is None else np.asarray(a) for a in (data.ids, data.groups))
    for name, values in (("y", labels), ("ids", ids), ("groups", groups)):
        if values is not None:
            raw.check_length(values, f"{source}: {name}")
    has_targets = options.task == "regression" and np.asarray(data.y).ndim == 2
    targets = tuple(map(str, data.labels)) if has_targets else ()
    return replace(raw, labels=labels, names=ids, groups=groups, label_columns=targets)


def from_python(x: Any, options: ReadOptions) -> RawData:
    """An array, a DataFrame, strings, paths, or any samples of `options.kind`."""
    if hasattr(x, "columns"):
        return from_table(x, "x", options, in_file=False)
    if _are_paths(x):
        return from_paths([Path(path) for path in x], "x", options, every=True)[0]
    return _from_samples(x, "x", options)


def _are_paths(x: Any) -> bool:
    is_list = isinstance(x, list | tuple) or getattr(x, "ndim", None) == 1
    first = next(iter(x), None) if is_list else None
    # Unlike Path.is_file, this is false for a text that is too long to be a path.
    if isinstance(first, str) and os.path.isfile(first):  # noqa: PTH113
        return bool(choosing.by_ending(Path(first))) or unreadable.is_media(Path(first))
    return isinstance(first, os.PathLike)


def _from_samples(x: Any, source: str, options: ReadOptions) -> RawData:
    if options.kind is None or options.kind in DATA_KINDS:
        return from_array(as_array(x, source), source, options)
    samples = list(x)
    if not samples:
        raise QlegoError(f"{source} has no samples.")
    if options.kind == "text":
        samples = np.ravel(x).tolist() if getattr(x, "shape", ())[1:] == (1,) else samples
        return from_texts(samples, source)
    checked = kind_of(options.kind).checked(as_objects(samples), lambda n: f"{source}, sample {n}")
    return RawData(source=source, kind=options.kind, content=checked)


def as_array(given: Any, name: str) -> Array:
    if hasattr(given, "toarray"):
        return dense(given, name)
    try:
        values = np.asarray(given.detach().cpu() if hasattr(given, "detach") else given)
    except ValueError as error:
        raise QlegoError(f"The rows of {name} differ in shape. Give them all one shape.") from error
    # numpy would turn the numbers and blanks in a list of text into text.
    is_text = values.dtype.kind == "U" and isinstance(given, list | tuple)
    return np.array(given, dtype=object) if is_text else values
