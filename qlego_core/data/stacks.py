"""Which of a file's named arrays are the samples, the labels and the splits."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from qlego_core._util.arrays import Array
from qlego_core._util.errors import QlegoError
from qlego_core._util.wording import setting
from qlego_core.data import files
from qlego_core.data.arrayfiles import load_npy, named_arrays
from qlego_core.data.labels import labels_from_array, plain
from qlego_core.data.piece import Piece, Wanted
from qlego_core.data.samples import array_piece, dense
from qlego_core.data.words import (
    LABEL_NAMES,
    SEQUENCE_NAMES,
    SPLIT_NAMES,
    Split,
    count,
    find_name,
    listed_names,
    quoted,
)

_SAMPLE_NAMES = ("x", "images", "data", "features", *SEQUENCE_NAMES)
_ROLE = "[xy]|data|images|features|labels?|targets?"
_IN_SPLIT = re.compile(
    rf"(?i)(|.*[/_ .-]|{_ROLE})({'|'.join(SPLIT_NAMES)})(?:_?set)?(?:[/_ .-](.*)|({_ROLE}))?"
)


def read_stack(path: Path, wanted: Wanted) -> list[Piece]:
    """One piece, or one for each split where arrays have names such as x_train and test/y."""
    if files.ending(path) == ".npy":
        return [array_piece(load_npy(path), str(path), wanted)]
    with files.opening(path), named_arrays(path, wanted.progress) as arrays:
        by_split: dict[Split | None, dict[str, Any]] = {}
        for name, array in arrays.items():
            by_split.setdefault(_parted(name)[0], {})[name] = array
        if "train" not in by_split or find_name(_SAMPLE_NAMES, by_split.get(None, ())):
            return [_piece(path, str(path), arrays, wanted)]
        return [
            replace(_piece(path, f"{path} ({split})", own, wanted), split=split)
            for split, own in by_split.items()
            if split is not None
        ]


def _parted(name: str) -> tuple[Split | None, str]:
    """The split in a name such as train_set_x or YTest, and the rest of it."""
    if not (found := _IN_SPLIT.fullmatch(name)):
        return None, name.removeprefix("set_")
    rest = found[1] + (found[3] or found[4] or "")
    return SPLIT_NAMES.get(found[2].lower()), rest.rstrip("/_ .-") or "x"


def _find(wanted: Iterable[str], names: Iterable[str]) -> str | None:
    """By its whole name, or else without its split, or else without its group too."""
    short = {_parted(name)[1]: name for name in names}
    leaves = {key.rpartition("/")[2]: name for key, name in short.items()}
    rests = [_parted(name)[1] for name in wanted]
    loose = (table.get(find_name(rests, table) or "") for table in (short, leaves))
    return find_name(wanted, names) or next(filter(None, loose), None)


def _loaded(array: Any, path: Path, what: str) -> Array:
    if hasattr(array, "toarray"):
        return dense(array, what)
    files.check_size(path, math.prod(array.shape) * array.dtype.itemsize)
    values = np.asarray(array)
    if values.dtype.kind in "OS":
        return np.array([plain(value) for value in values.flat]).reshape(values.shape)
    return values


def label_array(path: Path, wanted: Wanted) -> tuple[Array, tuple[str, ...]]:
    """The labels in a file of their own, and their name there."""
    if files.ending(path) == ".npy":
        return load_npy(path), ()
    with files.opening(path), named_arrays(path, wanted.progress) as arrays:
        name = _find(wanted.label_names, arrays)
        if name is None and (len(arrays) != 1 or wanted.label_names != LABEL_NAMES):
            raise QlegoError(
                f"{path} has the arrays {quoted(arrays, 12)}. Name the one that holds the labels "
                f"with {setting('label_column')}."
            )
        return _loaded(arrays[name or next(iter(arrays))], path, str(path)), (name,) if name else ()


def _piece(path: Path, source: str, arrays: Mapping[str, Any], wanted: Wanted) -> Piece:
    def find(*names: str) -> str | None:
        return _find(names, arrays)

    def load(name: str) -> Array:
        return _loaded(arrays[name], path, f"{source}: {name!r}")

    fields = wanted.label_columns(arrays) or tuple(filter(None, [find(*wanted.label_names)]))
    label = next(iter(fields), None)
    group = find(wanted.group_name) if wanted.group_name else find("group", "groups")
    id_ = find("id", "ids", "name", "names")
    dropped = {name: find(name) for name in listed_names(wanted.drop or "", arrays)}
    taken = (*fields, group, id_, *dropped.values())
    if columns := _columns(arrays, taken, label, wanted):
        short = _shortened(columns)
        table = {short[name]: load(name) for name in columns}
        if fields:
            wanted = replace(wanted, label_names=(",".join(short[name] for name in fields),))
        return _table_piece(table, source, wanted, short.get(group or ""))
    given = wanted.text_column or wanted.use
    chosen = given and find(given)
    samples = chosen or _samples_name(source, arrays, taken)
    x = load(samples)
    if x.dtype.names and x.ndim == 1 and label is None:
        table = {name: _loaded(x[name], path, source) for name in x.dtype.names}
        return _table_piece(table, source, wanted, wanted.group_name)
    if x.ndim == 2 and label is None and "".join(wanted.label_names[:1]).isdigit():
        return _table_piece(x, source, wanted, wanted.group_name)
    y = None
    if label is not None and (wanted.labelled or files.ending(path) == ".mat"):
        y = np.column_stack(list(map(load, fields))) if len(fields) > 1 else load(label)
    if label is not None and (dims := getattr(arrays[label], "dims", None)):
        # netCDF names its axes, and the one that the labels run along may come anywhere.
        x_dims = arrays[samples].dims
        x = np.moveaxis(x, x_dims.index(dims[0]), 0) if dims[0] in x_dims else x
    if files.ending(path) == ".mat":
        x, y = _samples_first(x, y)
    is_text = bool(chosen and wanted.text_column)
    piece = array_piece(x, source, replace(wanted, kind="text") if is_text else wanted)
    piece = replace(piece, text_field=samples if piece.kind == "text" else None)
    labels = (
        labels_from_array(y, source, wanted.task) if wanted.labelled and y is not None else None
    )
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
        columns=(*arrays, *(name for name in (given, *dropped) if name and find(name))),
        label_fields=fields,
    )


def _columns(
    arrays: Mapping[str, Any], taken: tuple[str | None, ...], label: str | None, wanted: Wanted
) -> list[str]:
    """The columns of a table that is saved as a vector for each, if the file is one."""
    if any(len(array.shape or ()) > 1 for array in arrays.values()):
        return []
    key = label or _find(wanted.features, arrays)
    columns = [name for name in arrays if key and arrays[name].shape == arrays[key].shape != ()]
    others = [arrays[name].dtype.kind for name in columns if name not in taken]
    return columns if set(others) & set("biuf") else []


def _shortened(names: list[str]) -> dict[str, str]:
    """Without their struct, group or split, where that leaves them distinct."""
    short = {name: _parted(name)[1].rpartition("/")[2] for name in names}
    return short if len(set(short.values())) == len(names) else {name: name for name in names}


def _table_piece(given: Any, source: str, wanted: Wanted, group: str | None) -> Piece:
    from qlego_core.data.tabular.table import table_from_frame
    from qlego_core.data.tabular.tables import table_piece

    table = table_from_frame(given, source, in_file=True)
    return table_piece(table, replace(wanted, group_name=group))


def _samples_first(x: Array, y: Array | None) -> tuple[Array, Array | None]:
    """MATLAB's users keep samples along either end, and images mostly along the last."""
    turned = np.moveaxis(x, -1, 0)
    if y is None:
        return (turned if x.ndim > 2 and x.shape[0] == x.shape[1] != x.shape[-1] else x), y
    ways = product([y, y.T], [turned, x] if x.ndim > 2 else [x, turned])
    return next(((a, b) for b, a in ways if len(a) == len(b)), (x, y))


def _samples_name(source: str, arrays: Mapping[str, Any], taken: tuple[str | None, ...]) -> str:
    candidates = [
        name
        for name, array in arrays.items()
        if name not in taken and len(array.shape or ()) >= (1 if array.dtype.kind in "OSUV" else 2)
    ]
    if (named := _find(_SAMPLE_NAMES, candidates)) is not None:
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
