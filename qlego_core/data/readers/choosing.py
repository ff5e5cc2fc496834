"""Which reader takes a file."""

import re
from collections.abc import Callable
from pathlib import Path

from qlego_core import registry
from qlego_core._util.errors import QlegoError
from qlego_core._util.wording import setting
from qlego_core.data import files
from qlego_core.data.options import ReadOptions
from qlego_core.data.readers import unreadable
from qlego_core.registry import Entry
from qlego_core.registry.records import ReaderInfo

# Endings that many formats have, and those that they are read as unless a plugin takes the file.
_READ_AS = dict.fromkeys(
    (
        "",
        ".data",
        ".dat",
        ".asc",
        ".train",
        ".valid",
        ".test",
        ".trn",
        ".tra",
        ".tst",
        ".tes",
        ".t",
    ),
    "any.txt",
) | {".json": "any.jsonl"}


def installed() -> list[Entry]:
    return registry.data_entries(ReaderInfo)


def by_ending(path: Path) -> list[Entry]:
    name = path.name.lower()
    return [reader for reader in installed() if name.endswith(tuple(reader.info.endings))]


def choose(path: Path, suits: Callable[[ReaderInfo], bool], name: str = "") -> Entry | None:
    """The reader that knows the file by its contents, or else the one that takes its ending."""
    suited = [reader for reader in by_ending(Path(name or path)) if suits(reader.info)]
    found = [reader for reader in suited if reader.info.claims and _claims(reader, path)]
    found = found or [reader for reader in suited if not reader.info.claims]
    if len(found) > 1:
        raise QlegoError(
            f"The readers {' and '.join(map(str, found))} both claim {path}. Uninstall one of "
            "them, or save the file with another ending."
        )
    return found[0] if found else None


def _claims(reader: Entry, path: Path) -> bool:
    if reader.reason:
        return False
    claims = reader.load(reader.info.claims)
    try:
        return bool(claims(path))
    except Exception:  # a file that it can't even look into is not in its format
        return False


def read_as(path: Path) -> str:
    """A name with the ending of the file's likely format, if its own ending says nothing."""
    ending = files.ending(path)
    # What follows the last dot of kddcup.data_10_percent or of counts.2024 is no format's ending.
    is_ending = re.fullmatch(r"\.\d?[a-z][a-z\d]*", ending) or by_ending(path)
    return "" if unreadable.advice(path) else _READ_AS.get(ending if is_ending else "", "")


def for_file(path: Path, options: ReadOptions) -> Entry:
    """The reader of a file that is given alone."""
    whole = choose(path, _holds_many) or choose(path, _holds_many, read_as(path))
    # A .txt or a .csv is one sample only for a model that was trained on such files, or where it
    # can't be a table, having one line.
    if options.kind and not options.labelled and (not options.text_column or _is_one_line(path)):
        name = read_as(path) if options.kind == "text" else ""
        one = choose(path, lambda info: info.one_sample and info.kind == options.kind, name)
        if one and (one.info.claims or not whole or whole.info.kind == "table"):
            return one
    if found := whole or choose(path, lambda info: info.one_sample):
        return found
    if advice := unreadable.advice(path):
        raise QlegoError(f"{path} {advice}")
    endings = [e for reader in installed() for e in reader.info.endings if not e.endswith(".gz")]
    raise QlegoError(
        f"{path} is not a kind of file that qlego reads. Save it with one of these endings: "
        f"{' '.join(dict.fromkeys(endings))}. Tables in plain text may also end in .gz."
        f"{registry.missing_kinds()}{registry.broken_plugins()}"
    )


def for_labels(path: Path) -> Entry:
    """The reader of a label file: of a table or of arrays, and of plain text if none is known."""

    def suits(info: ReaderInfo) -> bool:
        return not info.one_sample and info.kind in ("table", None)

    if found := choose(path, suits) or choose(path, suits, read_as(path)):
        return found
    if advice := unreadable.advice(path):
        raise QlegoError(f"{path} {advice}")
    if by_ending(path) or not (found := choose(path, suits, "any.csv")):
        raise QlegoError(f"{setting('labels')} takes a file of arrays or a table, not {path}.")
    return found


def for_samples(paths: list[Path], kind: str | None) -> tuple[Entry | None, list[Path]]:
    """The reader of most of these files, and the files that it takes.

    Where two have about as many, the earlier wins, so that images beat their captions. Files with
    no ending are texts where they outnumber the rest, and so a README never is one.
    """
    plain = {path for path in paths if read_as(path) == "any.txt" and not by_ending(path)}
    plain = plain if 2 * len(plain) > len(paths) else set()
    claimed: dict[int, list[Path]] = {}
    for path in paths:
        if reader := choose(path, _holds_samples, "any.txt" if path in plain else ""):
            claimed.setdefault(id(reader), []).append(path)
    found = [(reader, claimed[id(reader)]) for reader in installed() if id(reader) in claimed]
    found = [(reader, taken) for reader, taken in found if reader.info.kind == kind] or found
    most = max((len(taken) for _, taken in found), default=0)
    return next((pair for pair in found if 2 * len(pair[1]) > most), (None, []))


def _is_one_line(path: Path) -> bool:
    with files.opening(path), path.open("rb") as file:
        return len(file.read(2**20).strip().splitlines()) == 1


def _holds_many(info: ReaderInfo) -> bool:
    return not info.one_sample


def _holds_samples(info: ReaderInfo) -> bool:
    """In a folder, a table or a stack of arrays is something else, such as the labels."""
    return info.one_sample or info.kind not in ("table", None)
