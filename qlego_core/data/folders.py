"""Folders: of splits, of classes, or of files without labels."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import Progress
from qlego_core.data import files
from qlego_core.data.dna.sequences import read_fasta
from qlego_core.data.labels import labels_from_text
from qlego_core.data.piece import Piece, Wanted
from qlego_core.data.words import SPLIT_NAMES, Split, count, fold, quoted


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


def _split_of(path: Path) -> Split | None:
    return SPLIT_NAMES.get(fold(files.stem(path)))


def split_entries(folder: Path, progress: Progress) -> dict[Split, Path]:
    """The folders or files called train, val and test, if the folder is laid out so."""
    entries = _entries(folder)
    subfolders = _subfolders(folder)
    readable = [path for path in entries if files.format_of(path) and not _is_hidden(path)]
    # Beside folders or images, a train.csv is a list of labels.
    has_images = any(files.format_of(path) == "image" for path in readable)
    found: dict[Split, Path] = {}
    for entry in subfolders or ([] if has_images else readable):
        if (split := _split_of(entry)) and found.setdefault(split, entry) != entry:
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
    """Images in a folder a class, or FASTA in a file or a folder a class."""
    skipped: list[Path] = []
    found = _walk(folder, {folder.resolve()}, skipped)
    images = [path for path in found if files.format_of(path) == "image"]
    arrays = [path for path in found if path.suffix.lower() == ".npy"]
    fasta = [path for path in found if files.format_of(path) == "fasta"]
    chosen = max(fasta, images, arrays, key=len)
    if not chosen:
        readable = [path.name for path in found if files.format_of(path)]
        advice = f" To read one of {quoted(readable)}, give its own path." if readable else ""
        raise QlegoError(f"The folder {folder} has no images and no FASTA files.{advice}")
    depth = len(folder.parts)
    nested = [path for path in chosen if len(path.parts) > depth + 1]
    if chosen is not fasta and len({path.parts[depth] for path in nested}) > 1:
        chosen = nested  # beside class folders, a loose image has no class
    elif chosen is not fasta and len(nested) < len(chosen):
        nested = []
    kept = set(chosen)
    _note_skipped(folder, skipped + [path for path in found if path not in kept], wanted.progress)

    if chosen is fasta:
        piece, classes = _fasta_files(folder, fasta)
    else:
        piece, paths = image_piece(folder, chosen, wanted)
        classes = [path.parts[depth] for path in paths] if nested else []
    if not classes or not wanted.labelled:
        return piece
    if empty := sorted({path.name for path in _subfolders(folder)} - set(classes)):
        wanted.progress.warn(f"{folder}: {quoted(empty)} has nothing to read, so is not a class.")
    return replace(piece, labels=labels_from_text(classes, str(folder), wanted.progress))


def image_piece(folder: Path, paths: list[Path], wanted: Wanted) -> tuple[Piece, list[Path]]:
    """The piece, and the files that could be read."""
    from qlego_core.data.images.pixels import read_images

    source = str(folder if len(paths) > 1 else paths[0])
    images = read_images(paths, source, wanted.progress)
    depth = len(folder.parts)
    names = np.array(["/".join(path.parts[depth:]) for path in images.paths])
    return Piece(source=source, kind="image", content=images, names=names), list(images.paths)


def _fasta_files(folder: Path, paths: list[Path]) -> tuple[Piece, list[str]]:
    sequences: list[str] = []
    names, classes = [], []
    for path in paths:
        piece = read_fasta(path)
        assert isinstance(piece.content, list)
        sequences += piece.content
        names.append(piece.ids)
        classes += [files.stem(folder / path.relative_to(folder).parts[0])] * len(piece)
    piece = Piece(
        source=str(folder), kind="sequence", content=sequences, names=np.concatenate(names)
    )
    return piece, classes
