"""Files of named arrays: .npy, .npz, HDF5 and netCDF."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from qlego_core._util.arrays import Array
from qlego_core._util.errors import QlegoError
from qlego_core._util.wording import setting
from qlego_core.data import files
from qlego_core.data.labels import labels_from_array, plain
from qlego_core.data.piece import Piece, Wanted
from qlego_core.data.samples import array_piece
from qlego_core.data.words import (
    SEQUENCE_NAMES,
    SPLIT_NAMES,
    Split,
    count,
    find_name,
    listed_names,
    quoted,
)

_SAMPLE_NAMES = ("x", "images", "data", "features", *SEQUENCE_NAMES)


def load_npy(path: Path) -> Array:
    """Mapped, so that only the rows in use are in memory."""
    with files.opening(path):
        return _unpickled(path, lambda: np.lib.format.open_memmap(path, mode="r"))


def _unpickled(path: Path, load: Callable[[], Any]) -> Array:
    try:
        return np.asarray(load())
    except ValueError as error:
        # The last is how the start of a plain pickle shows in numpy's message.
        if not re.search(r"(?i)object|pickle|got b.\\x80", str(error)):
            raise
        raise QlegoError(
            f"{path} holds pickled Python objects, which could run code when loaded, so it is "
            "refused. Save plain arrays: x.astype(float) for numbers, y.astype(str) for text."
        ) from error


def read_stack(path: Path, wanted: Wanted) -> list[Piece]:
    """One piece, or one for each split where arrays have names such as x_train and test/y."""
    if files.ending(path) == ".npy":
        return [array_piece(load_npy(path), str(path), wanted)]
    with files.opening(path), _named_arrays(path) as arrays:
        by_split: dict[Split | None, dict[str, str]] = {}
        for name in arrays:
            words = re.split(r"[/_]", name)
            split = next((SPLIT_NAMES[w] for w in map(str.lower, words) if w in SPLIT_NAMES), None)
            short = "_".join(w for w in words if w.lower() not in SPLIT_NAMES)
            by_split.setdefault(split, {})[short if split else name] = name
        if "train" not in by_split or find_name(_SAMPLE_NAMES, by_split.get(None, ())):
            return [_piece(path, str(path), arrays, wanted)]
        return [
            replace(
                _piece(path, f"{path} ({split})", {k: arrays[v] for k, v in names.items()}, wanted),
                split=split,
            )
            for split, names in by_split.items()
            if split is not None
        ]


@contextmanager
def _named_arrays(path: Path) -> Iterator[Mapping[str, Any]]:
    """The file's arrays, each with a `shape` and a `dtype`, and unread where the format allows."""
    if files.ending(path) == ".npz":
        files.check_archive(path)
        with np.load(path, allow_pickle=False) as archive:
            yield {name: _unpickled(path, partial(archive.get, name)) for name in archive}
    elif files.ending(path) in (".nc", ".nc4"):
        import xarray

        with xarray.open_dataset(path, decode_times=False, decode_timedelta=False) as dataset:
            # Coordinates called x and y are the axes of the images, not samples and labels.
            names = [
                str(n) for n in dataset.variables if n not in dataset.dims or n not in ("x", "y")
            ]
            yield {name: dataset[name].variable for name in names}
    else:
        import h5py

        with h5py.File(path, "r") as file:
            members: list[str] = []
            file.visit(members.append)
            found = {name: file[name] for name in members if isinstance(file[name], h5py.Dataset)}
            yield {name: array for name, array in found.items() if not array.is_scale}


def _piece(path: Path, source: str, arrays: Mapping[str, Any], wanted: Wanted) -> Piece:
    def find(*names: str) -> str | None:
        leaves = {name.rpartition("/")[2]: name for name in arrays}
        return find_name(names, arrays) or leaves.get(find_name(names, leaves) or "")

    def load(name: str) -> Array:
        files.check_size(path, math.prod(arrays[name].shape) * arrays[name].dtype.itemsize)
        values = np.asarray(arrays[name])
        if values.dtype.kind in "OS":
            return np.array([plain(value) for value in values.flat]).reshape(values.shape)
        return values

    fields = wanted.label_columns(arrays) or tuple(filter(None, [find(*wanted.label_names)]))
    label = next(iter(fields), None)
    group = find(wanted.group_name) if wanted.group_name else find("group", "groups")
    id_ = find("id", "ids", "name", "names")
    taken = (*fields, group, id_, *listed_names(wanted.drop or "", arrays).values())
    chosen = (wanted.text_column or wanted.use) and find(wanted.text_column or wanted.use or "")
    samples = chosen or _samples_name(source, arrays, taken)
    x = load(samples)
    if label is not None and (dims := getattr(arrays[label], "dims", None)):
        # netCDF names its axes, and the one that the labels run along may come anywhere.
        x_dims = arrays[samples].dims
        x = np.moveaxis(x, x_dims.index(dims[0]), 0) if dims[0] in x_dims else x
    is_text = bool(chosen and wanted.text_column)
    piece = array_piece(x, source, replace(wanted, kind="text") if is_text else wanted)
    piece = replace(piece, text_field=samples if piece.kind == "text" else None)
    labels = None
    if label and wanted.labelled:
        y = np.column_stack(list(map(load, fields))) if len(fields) > 1 else load(label)
        labels = labels_from_array(y, source, wanted.task)
    groups = None if group is None else load(group).ravel()
    for name, values in ((label, labels), (group, groups)):
        if values is not None:
            check_length(values, piece, f"{source}: {name!r}")
    names = load(id_) if id_ is not None and arrays[id_].shape == (len(piece),) else None
    if unused := [name for name in arrays if name not in (samples, *taken)]:
        wanted.progress.note(f"{source}: read the samples from {samples!r}, not {quoted(unused)}.")
    return replace(
        piece,
        labels=labels,
        groups=groups,
        names=names,
        fields=tuple(arrays),
        columns=tuple(arrays),
        label_fields=fields,
    )


def _samples_name(source: str, arrays: Mapping[str, Any], taken: tuple[str | None, ...]) -> str:
    candidates = [
        name
        for name, array in arrays.items()
        if name not in taken and len(array.shape or ()) >= (1 if array.dtype.kind in "OSUV" else 2)
    ]
    if (named := find_name(_SAMPLE_NAMES, candidates)) is not None:
        return named
    numeric = [name for name in candidates if len(arrays[name].shape) > 1] or candidates
    if len(numeric) == 1:
        return numeric[0]
    found = ", ".join(f"{name!r} {array.shape}" for name, array in list(arrays.items())[:12])
    raise QlegoError(
        f"{source} doesn't say which array holds the samples: it has {found or 'none'}. Name it "
        f"with {setting('use_columns')}, or call the samples 'x' and the labels 'y'."
    )


def check_length(values: Array, piece: Piece, what: str) -> None:
    if len(values) != len(piece):
        raise QlegoError(
            f"{what} has {count(len(values), 'value')}, but {piece.source} has "
            f"{count(len(piece), 'sample')}. Give one for each, with samples along the first axis."
        )
