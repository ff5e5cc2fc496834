"""Folders: of splits, of classes, or of files without labels."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from qlego_core import registry
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import Progress
from qlego_core.data import files, readers
from qlego_core.data.given import given_pieces
from qlego_core.data.kinds import kind_of
from qlego_core.data.labels import labels_from_text
from qlego_core.data.piece import Piece, Wanted
from qlego_core.data.samplefiles import SampleFiles
from qlego_core.data.words import SPLIT_NAMES, Split, count, fold, quoted, split_in
from qlego_core.registry import DataEntry

# As Roboflow and Hugging Face export them, and as people write them.
_LABEL_FILES = ("_classes.csv", "metadata.csv", "metadata.jsonl", "labels.csv")


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError as error:
        raise QlegoError(f"The folder {folder} can't be read: {error.strerror}.") from error


def _is_hidden(path: Path) -> bool:
    return path.name.startswith(".") or path.name in ("__MACOSX", "__pycache__", "@eaDir")


def _note_skipped(folder: Path, skipped: list[Path], progress: Progress) -> None:
    if skipped:
        names = quoted(path.relative_to(folder).as_posix() for path in skipped)
        progress.note(f"{folder}: skipped {count(len(skipped), 'hidden or stray item')}: {names}.")


def _named_as_splits(entries: list[Path]) -> list[tuple[Split, Path]]:
    """Names such as train_images count only beside their like, since bullet_train is a class."""
    plain = [(s, path) for path in entries if (s := SPLIT_NAMES.get(fold(files.stem(path))))]
    alike: dict[str, list[tuple[Split, Path]]] = {}
    for path in entries:
        split, rest = split_in(files.stem(path))
        if split is not None:
            alike.setdefault(rest, []).append((split, path))
    sets = [found for found in alike.values() if _are_splits(split for split, _ in found)]
    return sets[0] if len(sets) == 1 and len(plain) < 2 else plain


def _are_splits(splits: Iterable[Split | None]) -> bool:
    return set(splits) - {None} > {"train"}


def split_entries(folder: Path, progress: Progress) -> dict[Split, Path]:
    """The folders or files called train, val and test, if the folder is laid out so."""
    entries = _entries(folder)
    subfolders = _subfolders(folder)
    readable = [path for path in entries if readers.by_ending(path) and not _is_hidden(path)]
    # Beside folders or samples, a train.csv is a list of labels.
    has_samples = any(all(r.info.one_sample for r in readers.by_ending(p)) for p in readable)
    found: dict[Split, Path] = {}
    for split, entry in _named_as_splits(subfolders or ([] if has_samples else readable)):
        if found.setdefault(split, entry) != entry:
            raise QlegoError(f"{found[split]} and {entry} are both the {split} split. Keep one.")
    # Beside car/ and truck/, a train/ that holds no class folders is a class.
    if len(found) < 2 and not any(path.is_dir() and _subfolders(path) for path in found.values()):
        return {}
    _note_skipped(folder, [entry for entry in entries if entry not in found.values()], progress)
    return found


def _subfolders(folder: Path) -> list[Path]:
    return [path for path in _entries(folder) if path.is_dir() and not _is_hidden(path)]


def _walk(folder: Path, seen: set[Path], skipped: list[Path]) -> list[Path]:
    found = []
    for entry in _entries(folder):
        if _is_hidden(entry):
            skipped.append(entry)
        elif not entry.is_dir():
            found.append(entry)
        elif (real := entry.resolve()) in seen:  # a link back to a folder above
            skipped.append(entry)
        else:
            found += _walk(entry, seen | {real}, skipped)
    return found


def read_folder(folder: Path, wanted: Wanted) -> Piece:
    """A folder for each class, or where a file holds many samples, as FASTA does, a file."""
    skipped: list[Path] = []
    found = _walk(folder, {folder.resolve()}, skipped)
    reader, chosen = readers.sample_files(found, wanted.kind)
    if reader is None:
        readable = [path.name for path in found if readers.by_ending(path)]
        advice = f" To read one of {quoted(readable)}, give its own path." if readable else ""
        if found and not readable:
            advice = f" A file's ending says what it holds, and {found[0].name!r} has no known one."
        raise QlegoError(
            f"The folder {folder} has no images, no FASTA files and no other samples.{advice}"
            f"{registry.missing_kinds()}{registry.broken_plugins()}"
        )
    depth = len(folder.parts)
    nested = [path for path in chosen if len(path.parts) > depth + 1]
    if reader.info.one_sample and len({path.parts[depth] for path in nested}) > 1:
        chosen = nested  # beside class folders, a loose file has no class
    elif len(nested) < len(chosen):
        nested = []
    lists = [] if nested else [folder / name for name in _LABEL_FILES if folder / name in found]
    kept = {*chosen, *lists[:1]}
    _note_skipped(folder, skipped + [path for path in found if path not in kept], wanted.progress)

    if reader.info.one_sample:
        source = str(folder if len(chosen) > 1 else chosen[0])
        piece, rows = gathered(reader, chosen, source, wanted)
        names = [chosen[row].parts[depth:] for row in rows]
        piece = replace(piece, names=np.array(["/".join(name) for name in names]))
        classes = [name[0] for name in names] if nested else []
    else:
        piece, classes = _class_files(folder, reader, chosen, wanted)
    if lists and wanted.labelled and piece.of_files:
        from qlego_core.data.tabular.labelfile import labelled_by, read_label_table

        wanted.progress.note(f"{folder}: the labels are in {lists[0].name}.")
        return labelled_by(piece, read_label_table(lists[0], wanted), wanted, in_order=False)
    if not classes or not wanted.labelled:
        return piece
    if empty := sorted({path.name for path in _subfolders(folder)} - set(classes)):
        wanted.progress.warn(f"{folder}: {quoted(empty)} has nothing to read, so is not a class.")
    if _are_splits(splits := [split_in(name)[0] for name in set(classes)]) and all(splits):
        wanted.progress.warn(
            f"{folder}: {quoted(sorted(set(classes)))} are read as classes. If they are splits, "
            "call them train and test."
        )
    return replace(piece, labels=labels_from_text(classes, str(folder), wanted.progress))


def gathered(
    reader: DataEntry, paths: list[Path], source: str, wanted: Wanted
) -> tuple[Piece, list[int]]:
    """The samples of files that hold one each, and which of them could be read."""
    kind = kind_of(reader.info.kind)
    content, rows = kind.gathered(SampleFiles(reader, paths), source, wanted.progress)
    return Piece(source=source, kind=kind.name, content=content, of_files=True), rows


def files_piece(
    paths: list[Path], source: str, wanted: Wanted, *, every: bool
) -> tuple[Piece, list[int]]:
    """The same, of files that are listed. `every` is for a caller who can't have any left out."""
    reader, chosen = readers.sample_files(paths, wanted.kind)
    if reader is None or not reader.info.one_sample:
        raise QlegoError(
            f"{source}: {paths[0]} is not a file of one sample.{registry.missing_kinds()}"
        )
    taken = set(chosen)
    places = [place for place, path in enumerate(paths) if path in taken]
    if others := [str(path) for path in paths if path not in taken]:
        wanted.progress.warn(f"{source}: skipped {quoted(others)}, unlike the other files.")
    piece, rows = gathered(reader, chosen, source, wanted)
    kept = [places[row] for row in rows]
    if every and (lost := sorted(set(range(len(paths))) - set(kept))):
        raise QlegoError(
            f"{source}: {quoted(str(paths[place]) for place in lost)} can't be read. Mend those "
            "files, or leave them out."
        )
    return piece, kept


def _class_files(
    folder: Path, reader: DataEntry, paths: list[Path], wanted: Wanted
) -> tuple[Piece, list[str]]:
    pieces, classes = [], []
    for path in paths:
        (piece,) = given_pieces(readers.call(reader, path, wanted), str(path), wanted)
        pieces.append(piece)
        classes += [files.stem(folder / path.relative_to(folder).parts[0])] * len(piece)
    kind, first = kind_of(pieces[0].kind), pieces[0].content
    content = (
        [text for piece in pieces for text in piece.content]  # type: ignore[union-attr]
        if isinstance(first, list)
        else kind.joined(pieces, first.shape[1:], wanted.progress)
    )
    names = np.concatenate([piece.ids for piece in pieces])
    return Piece(source=str(folder), kind=kind.name, content=content, names=names), classes
