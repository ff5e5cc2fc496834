"""How a folder is laid out: which of its entries are splits, samples, labels or strays."""

from collections.abc import Iterable
from pathlib import Path

from qlego_core import registry
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import Progress
from qlego_core.data import files
from qlego_core.data.raw import ReadOptions
from qlego_core.data.readers import choosing
from qlego_core.data.roles.samplefiles import warn_of_unread
from qlego_core.data.words import SPLIT_NAMES, Split, count, fold, quoted, split_in
from qlego_core.registry import Entry

# As Roboflow and Hugging Face export them, and as people write them.
_LABEL_FILES = ("_classes.csv", "metadata.csv", "metadata.jsonl", "labels.csv")


def splits_of(folder: Path, progress: Progress) -> dict[Split, Path]:
    """The folders or files called train, val and test, if the folder is laid out so."""
    entries = _entries(folder)
    readable = [path for path in entries if choosing.by_ending(path) and not _is_hidden(path)]
    # Beside folders or samples, a train.csv is a list of labels.
    has_samples = any(all(r.info.one_sample for r in choosing.by_ending(p)) for p in readable)
    found: dict[Split, Path] = {}
    for split, entry in _named_as_splits(_subfolders(folder) or ([] if has_samples else readable)):
        if found.setdefault(split, entry) != entry:
            raise QlegoError(f"{found[split]} and {entry} are both the {split} split. Keep one.")
    # Beside car/ and truck/, a train/ that holds no class folders is a class.
    if len(found) < 2 and not any(map(_subfolders, found.values())):
        return {}
    _note_skipped(folder, [entry for entry in entries if entry not in found.values()], progress)
    return {split: _unwrapped(entry) for split, entry in found.items()}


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
    return None not in (found := set(splits)) and found > {"train"}


def _unwrapped(entry: Path) -> Path:
    """An archive is often unpacked into a folder of its own name."""
    inner = entry / entry.name
    return inner if inner.is_dir() and len(list(entry.glob("[!._]*"))) == 1 else entry


def samples_in(folder: Path, options: ReadOptions) -> tuple[Entry, list[Path], Path | None]:
    """The reader of the folder's samples, their files, and the folder's own label file."""
    skipped: list[Path] = []
    found = _walk(folder, {folder.resolve()}, skipped)
    reader, chosen = choosing.for_samples(found, options.kind)
    if reader is None:
        raise _no_samples(folder, found)
    depth = len(folder.parts)
    nested = [path for path in chosen if path.parent != folder]
    if reader.info.one_sample and len({path.parts[depth] for path in nested}) > 1:
        chosen = nested  # beside class folders, a loose file has no class
    lists = [folder / name for name in _LABEL_FILES if nested != chosen and folder / name in found]
    others = sorted(set(found).difference(chosen, lists[:1]))
    # Media that lie where the samples do are samples too, unless they are another form of one.
    depths, stems = {len(p.parts) for p in chosen}, {p.with_suffix("") for p in chosen}
    media = (path for path in others if choosing.is_media(path) and len(path.parts) in depths)
    lost = [path for path in media if path.with_suffix("") not in stems]
    warn_of_unread(lost, str(folder), options.progress)
    _note_skipped(folder, skipped + sorted(set(others) - set(lost)), options.progress)
    return reader, chosen, lists[0] if lists else None


def review_classes(folder: Path, classes: set[str], progress: Progress) -> None:
    if empty := sorted({path.name for path in _subfolders(folder)} - classes):
        progress.warn(f"{folder}: {quoted(empty)} has nothing to read, so is not a class.")
    if _are_splits(split_in(name)[0] for name in classes):
        progress.warn(
            f"{folder}: {quoted(sorted(classes))} are read as classes. If they are splits, call "
            "them train and test."
        )


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir()) if folder.is_dir() else []
    except OSError as error:
        raise QlegoError(f"The folder {folder} can't be read: {error.strerror}.") from error


def _is_hidden(path: Path) -> bool:
    return path.name.startswith(".") or path.name in ("__MACOSX", "__pycache__", "@eaDir")


def _subfolders(folder: Path) -> list[Path]:
    return [path for path in _entries(folder) if path.is_dir() and not _is_hidden(path)]


def _walk(folder: Path, above: set[Path], skipped: list[Path]) -> list[Path]:
    """Every file below the folder. A link back to a folder `above` is skipped."""
    found = []
    for entry in _entries(folder):
        if _is_hidden(entry) or (entry.is_dir() and entry.resolve() in above):
            skipped.append(entry)
        else:
            found += _walk(entry, above | {entry.resolve()}, skipped) if entry.is_dir() else [entry]
    return found


def _note_skipped(folder: Path, skipped: list[Path], progress: Progress) -> None:
    if skipped:
        names = quoted(path.relative_to(folder).as_posix() for path in skipped)
        progress.note(f"{folder}: skipped {count(len(skipped), 'hidden or stray item')}: {names}.")


def _no_samples(folder: Path, found: list[Path]) -> QlegoError:
    advice = ""
    if readable := [path.name for path in found if choosing.by_ending(path)]:
        advice = f" To read one of {quoted(readable)}, give its own path."
    elif found:
        advice = f" A file's ending says what it holds, and {found[0].name!r} has no known one."
    known = (f" {path.name} {text}" for path in found if (text := choosing.advice(path)))
    return QlegoError(
        f"The folder {folder} has no images and no other samples."
        + next(known, f"{advice}{registry.missing_kinds()}{registry.broken_plugins()}")
    )
