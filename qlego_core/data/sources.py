"""From what a flag names, a built-in set or a path, to its samples."""

from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np

from qlego_core import registry
from qlego_core._util.errors import QlegoError, unknown
from qlego_core.data import folders, named
from qlego_core.data.labels import labels_from_array
from qlego_core.data.options import ReadOptions
from qlego_core.data.raw import RawData
from qlego_core.data.readers import calling, choosing
from qlego_core.data.roles.arrays import label_array
from qlego_core.data.roles.given import from_dataset, from_file
from qlego_core.data.roles.paths import from_files
from qlego_core.data.words import SPLIT_NAMES


def load(name: str, seed: int, options: ReadOptions) -> list[RawData]:
    """The samples of a built-in set or a path, the training split first."""
    is_word = not set(name) & set("./\\~")
    if is_word and name in named.names():
        if Path(name).exists():
            options.progress.warn(f"Using the built-in {name!r}. For your own, give ./{name}.")
        return [from_dataset(named.make(name, seed), name, replace(options, labelled=True))]
    if is_word and not (name and Path(name).exists()):
        named.check_plugin(name)
        error = unknown("data set", name, named.names())
        raise QlegoError(
            f"{error} No file or folder has that name "
            f"either.{_nearest(Path(name))}{registry.broken_plugins()}"
        )
    order = [None, *SPLIT_NAMES.values()]
    return sorted(read_path(existing(name), options), key=lambda raw: order.index(raw.split))


def existing(name: str) -> Path:
    try:
        path = Path(name).expanduser()
        if path.exists():
            return path
    except (OSError, RuntimeError, ValueError) as error:
        raise QlegoError(f"The path {name!r} can't be used: {error}.") from error
    raise QlegoError(f"There is no file or folder {name!r}.{_nearest(path)}")


def _nearest(path: Path) -> str:
    others = [other.name for other in path.parent.glob("[!.]*")]
    near = get_close_matches(path.name, others, n=1, cutoff=0.7)
    return f" Did you mean {str(path.parent / near[0])!r}?" if near else ""


def read_path(path: Path, options: ReadOptions) -> list[RawData]:
    if not path.is_dir():
        return _read_file(path, options)
    splits = folders.split_entries(path, options.progress)
    raws = []
    for split, entry in splits.items():
        inner = entry / entry.name  # an archive that was unpacked into a folder of its own name
        entry = inner if inner.is_dir() and len(list(entry.glob("[!._]*"))) == 1 else entry
        found = (
            [folders.read_folder(entry, options)] if entry.is_dir() else _read_file(entry, options)
        )
        for raw in found:
            names = np.char.add(f"{entry.name}/", raw.ids) if raw.of_files else raw.names
            raws.append(replace(raw, split=split, names=names))
    return raws or [folders.read_folder(path, options)]


def _read_file(path: Path, options: ReadOptions) -> list[RawData]:
    reader = choosing.for_file(path, options)
    if not reader.info.one_sample:
        return from_file(reader, path, options)
    raw, _ = from_files(reader, [path], str(path), options)
    return [replace(raw, names=np.array([path.name]))]


def with_label_file(
    raws: list[RawData], name: str, options: ReadOptions, *, train: RawData | None = None
) -> list[RawData]:
    """The file's rows may go in order only where there is one split, with no `train` before it."""
    path = existing(name)
    in_order = train is None and len(raws) == 1
    with calling.opened(choosing.for_labels(path), path, options) as found:
        y, names = (
            label_array(found, str(path), options) if isinstance(found, Mapping) else (found, ())
        )
    if not isinstance(y, np.ndarray):
        from qlego_core.data.roles.labelfile import labelled_by

        how: dict[str, Any] = {"in_order": in_order, "train": train or raws[0]}
        return [labelled_by(raw, y, str(path), options, **how) for raw in raws]
    if not in_order or Path(raws[0].source).is_dir():
        raise QlegoError(
            f"{path} has labels without ids, so they can't be matched to {raws[0].source}. Give "
            "a table with a column of ids and a column of labels."
        )
    labels = labels_from_array(y, str(path), options.task)
    raws[0].check_length(labels, str(path))
    return [replace(raws[0], labels=labels, label_columns=names)]
