"""Which reader takes a file, and what to tell a user whose file none takes."""

import re
from collections.abc import Callable
from pathlib import Path

from qlego_core import registry
from qlego_core._util.errors import QlegoError
from qlego_core._util.wording import setting
from qlego_core.data import files
from qlego_core.data.raw import ReadOptions
from qlego_core.data.records import PICTURES
from qlego_core.registry import Entry
from qlego_core.registry.records import ReaderInfo

# Endings that many formats have, and those that they are read as unless a plugin takes the file.
_PLAIN_TEXT = ".data .dat .asc .train .valid .test .trn .tra .tst .tes .t"
_READ_AS = dict.fromkeys(["", *_PLAIN_TEXT.split()], "any.txt") | {".json": "any.jsonl"}
# The endings that each first-party plugin reads.
_PLUGINS = {
    "dna": ".fa .fasta .fna .fas .seq",
    "formats": ".xlsx .xlsm .xls .arff .h5 .hdf5 .nc .nc4 .mat .dta .sas7bdat .xpt .feather "
    ".libsvm .svm .svmlight -ubyte",
    "series": ".ts",
    "transformers": ".wav .flac .ogg .oga .opus .mp3 .aif .aiff .au",
}
# How a text file starts, if it is no table but is in a format that one of them reads.
_STARTS = {
    "dna": re.compile(r"(?i)([;#].*\n|\s)*>.*\s+[ACGTUN]{8}"),
    "formats": re.compile(r"(?i)(%.*\n|\s)*@relation\s|__label__|[+-]?[\d.]+( +\d+:[-+\d.e]+){2}"),
}

_MEDIA = {
    ".m4a .aac .wma .amr .caf .weba .mka .ac3 .sph": "is audio in a format that isn't read. "
    "Convert it to WAV or FLAC, with `ffmpeg -i IN OUT.wav` for one.",
    ".mp4 .webm .mov .mkv .avi .3gp .m4v .mpg .wmv": "is a video container. Extract its sound as "
    "WAV, with `ffmpeg -i IN OUT.wav` for one, or its frames as PNG.",
    ".heic .heif .avif .jp2 .jxl .svg .psd .exr .tga .dng .cr2 .nef .arw .dcm .nii .fits": "is an "
    "image in a format that isn't read. Convert it to PNG or TIFF, with ImageMagick for one.",
}
_OTHERS = {
    ".zip .tar .tgz .7z .rar .bz2 .xz .zst": "is an archive. Unpack it first.",
    ".ods .numbers .xlsb": "is a spreadsheet in a format that isn't read. Save it as CSV or .xlsx.",
    ".sav .zsav .por": "is an SPSS file. Export it as CSV.",
    ".rds .rda .rdata": "is an R file. Save its table with write.csv.",
    ".pkl .pickle .joblib .pt .pth": "is a pickle, which could run code when loaded. Save its "
    "arrays with numpy.savez, or its table with to_csv.",
    ".pdf .doc .docx .odt .rtf": "is a document. Save its text as .txt, or its table as CSV.",
}


def by_ending(path: Path) -> list[Entry]:
    name = path.name.lower()
    return [r for r in registry.data_entries(ReaderInfo) if name.endswith(tuple(r.info.endings))]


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
    return "" if advice(path) else _READ_AS.get(ending if is_ending else "", "")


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
    if why := advice(path):
        raise QlegoError(f"{path} {why}")
    every = (ending for each in registry.data_entries(ReaderInfo) for ending in each.info.endings)
    endings = [ending for ending in every if not ending.endswith(".gz")]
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
    if why := advice(path):
        raise QlegoError(f"{path} {why}")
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
    found = [(r, claimed[id(r)]) for r in registry.data_entries(ReaderInfo) if id(r) in claimed]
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


def _has_ending(path: Path, endings: str) -> bool:
    return path.name.lower().removesuffix(".gz").endswith(tuple(endings.split()))


def _needs(plugin: str) -> str | None:
    if any(entry.provider == f"qlego-learn-{plugin}" for entry in registry.entries().data):
        return None
    return f"takes a plugin to read. {registry.install_hint(plugin)}{registry.broken_plugins()}"


def is_media(path: Path) -> bool:
    return _has_ending(path, " ".join([*_MEDIA, _PLUGINS["transformers"], PICTURES]))


def is_known(path: Path) -> bool:
    return bool(by_ending(path)) or is_media(path)


def advice(path: Path) -> str | None:
    """What the file is and what to do with it, to follow its name, if its ending is known."""
    found = [_needs(plugin) for plugin, endings in _PLUGINS.items() if _has_ending(path, endings)]
    found += [text for endings, text in (_MEDIA | _OTHERS).items() if _has_ending(path, endings)]
    return next(iter(found), None)


def advice_on_text(path: Path) -> str | None:
    """The same, of a text file whose first line shows that it is no table."""
    with files.opening(path), files.open_text(path) as file:
        top = file.read(100_000)
    return next((_needs(plugin) for plugin, start in _STARTS.items() if start.match(top)), None)
