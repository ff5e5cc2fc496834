"""Folders: of splits, of classes, or of files without labels."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from qlego_core import registry
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import Progress
from qlego_core.data import files
from qlego_core.data.labels import labels_from_text
from qlego_core.data.matching import joined
from qlego_core.data.options import ReadOptions
from qlego_core.data.raw import RawData
from qlego_core.data.readers import calling, choosing, unreadable
from qlego_core.data.roles.given import from_file
from qlego_core.data.roles.paths import from_files, warn_of_unread
from qlego_core.data.words import SPLIT_NAMES, Split, count, fold, quoted, split_in
from qlego_core.registry import Entry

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
    readable = [path for path in entries if choosing.by_ending(path) and not _is_hidden(path)]
    # Beside folders or samples, a train.csv is a list of labels.
    has_samples = any(all(r.info.one_sample for r in choosing.by_ending(p)) for p in readable)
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


def read_folder(folder: Path, options: ReadOptions) -> RawData:
    """A folder for each class, or where a file holds many samples, a file for each."""
    skipped: list[Path] = []
    found = _walk(folder, {folder.resolve()}, skipped)
    reader, chosen = choosing.for_samples(found, options.kind)
    if reader is None:
        raise _no_samples(folder, found)
    depth = len(folder.parts)
    nested = [path for path in chosen if len(path.parts) > depth + 1]
    if reader.info.one_sample and len({path.parts[depth] for path in nested}) > 1:
        chosen = nested  # beside class folders, a loose file has no class
    elif len(nested) < len(chosen):
        nested = []
    lists = [] if nested else [folder / name for name in _LABEL_FILES if folder / name in found]
    kept = {*chosen, *lists[:1]}
    others = [path for path in found if path not in kept]
    if lost := _lost_samples(others, chosen):
        warn_of_unread(lost, str(folder), options)
    _note_skipped(folder, skipped + sorted(set(others) - set(lost)), options.progress)

    if reader.info.one_sample:
        source = str(folder if len(chosen) > 1 else chosen[0])
        raw, rows = from_files(reader, chosen, source, options)
        names = [chosen[row].parts[depth:] for row in rows]
        raw = replace(raw, names=np.array(["/".join(name) for name in names]))
        classes = [name[0] for name in names] if nested else []
    else:
        raw, classes = _class_files(folder, reader, chosen, options)
    if lists and options.labelled and raw.of_files:
        from qlego_core.data.roles.labelfile import labelled_by

        options.progress.note(f"{folder}: the labels are in {lists[0].name}.")
        table = calling.call(choosing.for_labels(lists[0]), lists[0], options)
        return labelled_by(raw, table, str(lists[0]), options, in_order=False)
    if not classes or not options.labelled:
        return raw
    if empty := sorted({path.name for path in _subfolders(folder)} - set(classes)):
        options.progress.warn(f"{folder}: {quoted(empty)} has nothing to read, so is not a class.")
    if _are_splits(splits := [split_in(name)[0] for name in set(classes)]) and all(splits):
        options.progress.warn(
            f"{folder}: {quoted(sorted(set(classes)))} are read as classes. If they are splits, "
            "call them train and test."
        )
    return replace(raw, labels=labels_from_text(classes))


def _no_samples(folder: Path, found: list[Path]) -> QlegoError:
    if readable := [path.name for path in found if choosing.by_ending(path)]:
        advice = f" To read one of {quoted(readable)}, give its own path."
    else:
        advice = (
            f" A file's ending says what it holds, and {found[0].name!r} has no known one."
            if found
            else ""
        )
    known = (f" {path.name} {text}" for path in found if (text := unreadable.advice(path)))
    return QlegoError(
        f"The folder {folder} has no images and no other samples."
        + (next(known, "") or f"{advice}{registry.missing_kinds()}{registry.broken_plugins()}")
    )


def _lost_samples(others: list[Path], chosen: list[Path]) -> list[Path]:
    """The media that lie where the samples do, and aren't another form of one of them."""
    depths = {len(path.parts) for path in chosen}
    stems = {path.with_suffix("") for path in chosen}
    return [
        path
        for path in others
        if unreadable.is_media(path)
        and len(path.parts) in depths
        and path.with_suffix("") not in stems
    ]


def _class_files(
    folder: Path, reader: Entry, paths: list[Path], options: ReadOptions
) -> tuple[RawData, list[str]]:
    raws, classes = [], []
    for path in paths:
        (raw,) = from_file(reader, path, options)
        raws.append(raw)
        classes += [files.stem(folder / path.relative_to(folder).parts[0])] * len(raw)
    kind = raws[0].kind
    content = joined(raws, kind, raws[0].content.shape[1:], options.progress)
    names = np.concatenate([raw.ids for raw in raws])
    return RawData(source=str(folder), kind=kind, content=content, names=names), classes
