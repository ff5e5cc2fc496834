"""From what a flag names, a built-in set or a path, to its pieces."""

from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

import numpy as np

from qlego_core import registry
from qlego_core._util.errors import QlegoError, unknown
from qlego_core.data import folders, named, readers, stacks
from qlego_core.data.given import dataset_piece, given_pieces
from qlego_core.data.labels import labels_from_array
from qlego_core.data.piece import Piece, Wanted
from qlego_core.data.words import SPLIT_NAMES


def load(name: str, seed: int, wanted: Wanted) -> list[Piece]:
    """The pieces of a built-in set or a path, the training split first."""
    is_word = not set(name) & set("./\\~")
    if is_word and name in named.names():
        if Path(name).exists():
            wanted.progress.warn(f"Using the built-in {name!r}. For your own, give ./{name}.")
        return [dataset_piece(named.make(name, seed), name, replace(wanted, labelled=True))]
    if is_word and not (name and Path(name).exists()):
        error = unknown("data set", name, named.names())
        raise QlegoError(
            f"{error} No file or folder has that name "
            f"either.{_nearest(Path(name))}{registry.broken_plugins()}"
        )
    order = [None, *SPLIT_NAMES.values()]
    return sorted(read_path(existing(name), wanted), key=lambda piece: order.index(piece.split))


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


def read_path(path: Path, wanted: Wanted) -> list[Piece]:
    if not path.is_dir():
        return _read_file(path, wanted)
    splits = folders.split_entries(path, wanted.progress)
    pieces = []
    for split, entry in splits.items():
        inner = entry / entry.name  # an archive that was unpacked into a folder of its own name
        entry = inner if inner.is_dir() and len(list(entry.glob("[!._]*"))) == 1 else entry
        found = (
            [folders.read_folder(entry, wanted)] if entry.is_dir() else _read_file(entry, wanted)
        )
        for piece in found:
            names = np.char.add(f"{entry.name}/", piece.ids) if piece.of_files else piece.names
            pieces.append(replace(piece, split=split, names=names))
    return pieces or [folders.read_folder(path, wanted)]


def _read_file(path: Path, wanted: Wanted) -> list[Piece]:
    reader = readers.for_file(path, wanted)
    if not reader.info.one_sample:
        return given_pieces(readers.call(reader, path, wanted), str(path), wanted)
    piece, _ = folders.gathered(reader, [path], str(path), wanted)
    return [replace(piece, names=np.array([path.name]))]


def with_label_file(
    pieces: list[Piece], name: str, wanted: Wanted, *, train: Piece | None = None
) -> list[Piece]:
    """Only for one piece that has no `train` before it may the file's rows go in order."""
    path = existing(name)
    in_order = train is None and len(pieces) == 1
    if not any(reader.info.name == "arrays" for reader in readers.by_ending(path)):
        from qlego_core.data.tabular import labelfile

        table = labelfile.read_label_table(path, wanted)
        train = train or pieces[0]
        return [
            labelfile.labelled_by(piece, table, wanted, in_order=in_order, train=train)
            for piece in pieces
        ]
    if not in_order or Path(pieces[0].source).is_dir():
        raise QlegoError(
            f"{path} has labels without ids, so they can't be matched to {pieces[0].source}. Give "
            "a table with a column of ids and a column of labels."
        )
    y, fields = stacks.label_array(path, wanted)
    labels = labels_from_array(y, str(path), wanted.task)
    stacks.check_length(labels, pieces[0], str(path))
    return [replace(pieces[0], labels=labels, label_fields=fields)]
