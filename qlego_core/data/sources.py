"""From what a flag names, a built-in set, a file or a folder, to its samples."""

from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

import numpy as np

from qlego_core import registry
from qlego_core._util.errors import QlegoError, unknown
from qlego_core.data import files, folders, named
from qlego_core.data.labels import labels_from_array, labels_from_text
from qlego_core.data.matching import joined
from qlego_core.data.raw import RawData, ReadOptions
from qlego_core.data.readers import calling, choosing
from qlego_core.data.roles import arrays, values
from qlego_core.data.roles.samplefiles import from_files
from qlego_core.data.words import SPLIT_NAMES, listed_names
from qlego_core.protocols.dataset import Dataset
from qlego_core.registry import Entry


def load(name: str, seed: int, options: ReadOptions) -> list[RawData]:
    """The samples of a built-in set or a path, the training split first."""
    is_word = not set(name) & set("./\\~")
    if is_word and name in named.names():
        if Path(name).exists():
            options.progress.warn(f"Using the built-in {name!r}. For your own, give ./{name}.")
        return [values.from_dataset(named.make(name, seed), name, replace(options, labelled=True))]
    if is_word and not (name and Path(name).exists()):
        named.check_plugin(name)
        raise QlegoError(
            f"{unknown('data set', name, named.names())} No file or folder has that name "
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
    """One `RawData`, or one for each split that the file or folder has."""
    raws = []
    for split, entry in folders.splits_of(path, options.progress).items():
        for raw in _read_entry(entry, options):
            names = np.char.add(f"{entry.name}/", raw.ids) if raw.of_files else raw.names
            raws.append(replace(raw, split=split, names=names))
    return raws or _read_entry(path, options)


def _read_entry(path: Path, options: ReadOptions) -> list[RawData]:
    if path.is_dir():
        return [_read_folder(path, options)]
    reader = choosing.for_file(path, options)
    if not reader.info.one_sample:
        return _read_file(reader, path, options)
    raw, _ = from_files(reader, [path], str(path), options)
    return [replace(raw, names=np.array([path.name]))]


def _read_file(reader: Entry, path: Path, options: ReadOptions) -> list[RawData]:
    """A file of many samples, by whichever form its reader gives."""
    source = str(path)
    with calling.opened(reader, path, options) as found:
        if isinstance(found, Dataset):
            raw = values.from_dataset(found, source, options)
            picked = tuple(listed_names(options.use_columns or "", ()))
            return [replace(raw, columns=picked) if reader.info.takes_columns else raw]
        if isinstance(found, np.ndarray):
            return [values.from_array(found, source, options)]
        if isinstance(found, Mapping):
            return arrays.from_named_arrays(found, source, options)
    if not hasattr(found, "columns"):
        given = type(found).__name__
        raise QlegoError(f"The reader of {source} gave a {given}, not a table, arrays or Dataset.")
    return [values.from_table(found, source, options, in_file=True)]


def _read_folder(folder: Path, options: ReadOptions) -> RawData:
    """A folder for each class, or where a file holds many samples, a file for each."""
    reader, paths, label_file = folders.samples_in(folder, options)
    depth = len(folder.parts)
    if reader.info.one_sample:
        raw, rows = from_files(reader, paths, str(folder if paths[1:] else paths[0]), options)
        names = [paths[row].parts[depth:] for row in rows]
        raw = replace(raw, names=np.array(["/".join(name) for name in names]))
        classes = [name[0] for name in names if name[1:]]
    else:
        raws = [raw for path in paths for raw in _read_file(reader, path, options)]
        kind, ids = raws[0].kind, np.concatenate([raw.ids for raw in raws])
        content = joined(raws, kind, raws[0].content.shape[1:], options.progress)
        raw = RawData(source=str(folder), kind=kind, content=content, names=ids)
        stems = [files.stem(folder / path.parts[depth]) for path in paths]
        classes = [stem for stem, part in zip(stems, raws, strict=True) for _ in range(len(part))]
    if label_file and options.labelled and raw.of_files:
        options.progress.note(f"{folder}: the labels are in {label_file.name}.")
        return with_label_file([raw], label_file, options, in_order=False)[0]
    if len(classes) < len(raw) or not options.labelled:
        return raw
    folders.review_classes(folder, set(classes), options.progress)
    return replace(raw, labels=labels_from_text(classes))


def with_label_file(
    raws: list[RawData],
    path: Path,
    options: ReadOptions,
    *,
    in_order: bool,
    train: RawData | None = None,
) -> list[RawData]:
    """`in_order` allows the file's rows to be taken as the samples', where no ids are shared."""
    source = str(path)
    with calling.opened(choosing.for_labels(path), path, options) as y:
        y, names = arrays.label_array(y, source, options) if isinstance(y, Mapping) else (y, ())
    if not isinstance(y, np.ndarray):
        from qlego_core.data.roles.labelfile import labelled_by  # which imports pandas

        return [labelled_by(raw, y, source, options, in_order, train or raws[0]) for raw in raws]
    if not in_order or Path(raws[0].source).is_dir():
        raise QlegoError(
            f"{path} has labels without ids, so they can't be matched to {raws[0].source}. Give "
            "a table with a column of ids and a column of labels."
        )
    labels = labels_from_array(y, source, options.task)
    return [replace(raws[0], labels=labels, label_columns=names)]
