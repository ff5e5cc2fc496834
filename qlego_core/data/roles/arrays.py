"""Which of a file's named arrays are the samples, the labels and the splits."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from qlego_core._util.arrays import Array
from qlego_core._util.errors import QlegoError
from qlego_core._util.wording import setting
from qlego_core.data import files
from qlego_core.data.kinds import usual_column_names
from qlego_core.data.labels import labels_from_array, plain
from qlego_core.data.raw import RawData, ReadOptions
from qlego_core.data.roles.values import from_array, from_table, times_in
from qlego_core.data.samples import as_array
from qlego_core.data.words import LABEL_NAMES, SPLIT_NAMES, Split, find_name, listed_names, quoted

_ROLE = "[xy]|data|images|features|labels?|targets?"
_IN_SPLIT = re.compile(
    rf"(?i)(|.*[/_ .-]|{_ROLE})({'|'.join(SPLIT_NAMES)})(?:_?set)?(?:[/_ .-](.*)|({_ROLE}))?"
)


def from_named_arrays(
    arrays: Mapping[str, Any], source: str, options: ReadOptions
) -> list[RawData]:
    """One `RawData`, or one for each split where arrays have names such as x_train and test/y."""
    by_split: dict[Split | None, dict[str, Any]] = {}
    for name, array in arrays.items():
        by_split.setdefault(_parted(name)[0], {})[name] = array
    either_end = getattr(arrays, "column_major", False)
    if "train" not in by_split or find_name(_sample_names(), by_split.get(None, ())):
        return [_assigned(arrays, source, options, either_end)]
    return [
        replace(_assigned(own, f"{source} ({split})", options, either_end), split=split)
        for split, own in by_split.items()
        if split is not None
    ]


def _sample_names() -> list[str]:
    return ["x", "images", "data", "features", *usual_column_names()]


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


def _loaded(array: Any, what: str) -> Array:
    if hasattr(array, "toarray"):
        return as_array(array, what)
    files.check_size(what, math.prod(array.shape) * array.dtype.itemsize)
    values = np.asarray(array)
    if values.dtype.kind in "OS":
        return np.array([plain(value) for value in values.flat]).reshape(values.shape)
    return values


def label_array(
    arrays: Mapping[str, Any], source: str, options: ReadOptions
) -> tuple[Array, tuple[str, ...]]:
    """The labels in a file of their own, and their name there."""
    name = _find(options.label_names, arrays)
    if name is None and (len(arrays) != 1 or options.label_names != LABEL_NAMES):
        raise QlegoError(
            f"{source} has the arrays {quoted(arrays, 12)}. Name the one that holds the labels "
            f"with {setting('label_column')}."
        )
    return _loaded(arrays[name or next(iter(arrays))], source), (name,) if name else ()


def _assigned(
    arrays: Mapping[str, Any], source: str, options: ReadOptions, either_end: bool
) -> RawData:
    """`either_end` is whether samples may run along the last axis, as in a column-major format."""

    def find(*names: str) -> str | None:
        return _find(names, arrays)

    def load(name: str) -> Array:
        return _loaded(arrays[name], f"{source}: {name!r}")

    fields = options.label_columns(arrays) or tuple(filter(None, [find(*options.label_names)]))
    label = next(iter(fields), None)
    group = find(options.group_column) if options.group_column else find("group", "groups")
    id_ = find("id", "ids", "name", "names")
    time = find(options.named_time) if options.named_time else None
    dropped = {name: find(name) for name in listed_names(options.drop_columns or "", arrays)}
    taken = (*fields, group, time, id_, *dropped.values())
    if columns := _columns(arrays, taken, label, options):
        short = _shortened(columns)
        table = {short[name]: load(name) for name in columns}
        if fields:
            options = replace(options, label_names=(",".join(short[name] for name in fields),))
        options = replace(options, group_column=short.get(group or ""))
        return from_table(table, source, options, in_file=True)
    given = options.text_column or options.use_columns
    chosen = given and find(given)
    samples = chosen or _samples_name(source, arrays, taken)
    x = load(samples)
    if x.dtype.names and x.ndim == 1 and label is None:
        table = {name: _loaded(x[name], source) for name in x.dtype.names}
        return from_table(table, source, options, in_file=True)
    if x.ndim == 2 and label is None and "".join(options.label_names[:1]).isdigit():
        return from_table(x, source, options, in_file=True)
    y, has_labels = None, options.labelled
    if label is not None and (has_labels or either_end):
        y = np.column_stack(list(map(load, fields))) if len(fields) > 1 else load(label)
    if label is not None and (dims := getattr(arrays[label], "dims", None)):
        # netCDF names its axes, and the one that the labels run along may come anywhere.
        x_dims = arrays[samples].dims
        x = np.moveaxis(x, x_dims.index(dims[0]), 0) if dims[0] in x_dims else x
    if either_end:
        x, y = _samples_first(x, y)
    is_text = bool(chosen and options.text_column)
    raw = from_array(x, source, replace(options, kind="text") if is_text else options)
    names = load(id_) if id_ is not None and arrays[id_].shape == (len(raw),) else None
    if unused := [name for name in arrays if name not in (samples, *taken)]:
        options.progress.note(f"{source}: read the samples from {samples!r}, not {quoted(unused)}.")
    return replace(
        raw,
        labels=labels_from_array(y, source, options.task) if has_labels and y is not None else None,
        groups=None if group is None else load(group).ravel(),
        times={time: times_in(load(time), f"{source}: {time!r}")} if time else {},
        text_column=samples if raw.kind == "text" else None,
        names=names,
        label_choices=tuple(arrays),
        columns=(*arrays, *(name for name in (given, *dropped) if name and find(name))),
        label_columns=fields,
    )


def _columns(
    arrays: Mapping[str, Any],
    taken: tuple[str | None, ...],
    label: str | None,
    options: ReadOptions,
) -> list[str]:
    """The columns of a table that is saved as a vector for each, if the file is one."""
    if any(len(array.shape or ()) > 1 for array in arrays.values()):
        return []
    key = label or _find(options.features, arrays)
    columns = [name for name in arrays if key and arrays[name].shape == arrays[key].shape != ()]
    others = [arrays[name].dtype.kind for name in columns if name not in taken]
    return columns if set(others) & set("biuf") else []


def _shortened(names: list[str]) -> dict[str, str]:
    """Without their struct, group or split, where that leaves them distinct."""
    short = {name: _parted(name)[1].rpartition("/")[2] for name in names}
    return short if len(set(short.values())) == len(names) else {name: name for name in names}


def _samples_first(x: Array, y: Array | None) -> tuple[Array, Array | None]:
    """Samples run along whichever end matches the labels, and images mostly along the last."""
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
    if (named := _find(_sample_names(), candidates)) is not None:
        return named
    numeric = [name for name in candidates if len(arrays[name].shape) > 1] or candidates
    if len(numeric) == 1:
        return numeric[0]
    found = ", ".join(f"{name!r} {array.shape}" for name, array in list(arrays.items())[:12])
    raise QlegoError(
        f"{source} doesn't say which array holds the samples: it has {found or 'none'}. Name it "
        f"with {setting('use_columns')}, or call the samples 'x' and the labels 'y'."
    )
