"""Pieces from Python values: what a reader or a named set returns, or a caller passes."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from qlego_core._util.arrays import Array
from qlego_core._util.errors import QlegoError
from qlego_core.data import readers
from qlego_core.data.dna.sequences import from_one_hot
from qlego_core.data.labels import labels_from_array
from qlego_core.data.piece import Piece, Wanted
from qlego_core.data.samples import array_piece, dense, text_piece
from qlego_core.data.stacks import check_length
from qlego_core.protocols.dataset import Dataset, as_objects
from qlego_core.registry.records import DATA_KINDS


def given_pieces(found: Any, source: str, wanted: Wanted) -> list[Piece]:
    """What a reader returned. The built-in ones may make their pieces themselves."""
    if isinstance(found, Dataset):
        return [dataset_piece(found, source, wanted)]
    pieces = found if isinstance(found, list) and found else [found]
    if isinstance(pieces[0], Piece):
        return pieces
    from qlego_core.data.tabular import tables
    from qlego_core.data.tabular.table import Table, table_from_frame

    if hasattr(found, "columns") and not isinstance(found, Table):
        found = table_from_frame(found, source, in_file=True)
    if not isinstance(found, Table):
        raise QlegoError(
            f"The reader of {source} gave a {type(found).__name__}, not a DataFrame or a Dataset."
        )
    return [tables.table_piece(found, wanted)]


def dataset_piece(data: Dataset, source: str, wanted: Wanted) -> Piece:
    if isinstance(data.x, list | tuple | np.ndarray):
        piece = _samples_piece(data.x, source, replace(wanted, kind=data.kind))
    else:  # it makes its samples on demand
        texts = (
            [t for x in data.batches() for t in from_one_hot(x)] if data.kind == "sequence" else []
        )
        piece = Piece(source=source, kind=data.kind, content=texts or data.x)
    labels = None
    if data.y is not None and wanted.labelled:
        y = np.asarray(data.y)
        is_places = data.labels and y.dtype.kind in "iu"
        labels = labels_from_array(
            np.array(data.labels, object)[y] if is_places else y, source, wanted.task
        )
    ids, groups = (None if a is None else np.asarray(a) for a in (data.ids, data.groups))
    for name, values in (("y", labels), ("ids", ids), ("groups", groups)):
        if values is not None:
            check_length(values, piece, f"{source}: {name}")
    targets = (
        tuple(map(str, data.labels))
        if wanted.task == "regression" and np.asarray(data.y).ndim == 2
        else ()
    )
    return replace(piece, labels=labels, names=ids, groups=groups, label_fields=targets)


def python_piece(x: Any, wanted: Wanted) -> Piece:
    """An array, a DataFrame, strings, paths, or any samples of `wanted.kind`."""
    if hasattr(x, "columns"):
        from qlego_core.data.tabular import tables
        from qlego_core.data.tabular.table import table_from_frame

        return tables.table_piece(table_from_frame(x, "x"), wanted)
    if _are_paths(x):
        from qlego_core.data.folders import files_piece

        return files_piece([Path(path) for path in x], "x", wanted, every=True)[0]
    return _samples_piece(x, "x", wanted)


def _are_paths(x: Any) -> bool:
    is_list = isinstance(x, list | tuple) or getattr(x, "ndim", None) == 1
    first = next(iter(x), None) if is_list else None
    # Unlike Path.is_file, this is false for a text that is too long to be a path.
    is_file = isinstance(first, str) and os.path.isfile(first)  # noqa: PTH113
    return isinstance(first, os.PathLike) or (is_file and bool(readers.by_ending(Path(str(first)))))


def _samples_piece(x: Any, source: str, wanted: Wanted) -> Piece:
    if wanted.kind is None or wanted.kind in DATA_KINDS:
        return array_piece(as_array(x, source), source, wanted)
    samples = list(x)
    if not samples:
        raise QlegoError(f"{source} has no samples.")
    if wanted.kind == "text":
        samples = np.ravel(x).tolist() if getattr(x, "shape", ())[1:] == (1,) else samples
        return text_piece(samples, source)
    return Piece(source=source, kind=wanted.kind, content=as_objects(samples))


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
