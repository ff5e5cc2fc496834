"""What to tell a user whose file no installed reader takes."""

import re
from pathlib import Path

from qlego_core import registry
from qlego_core.data import files
from qlego_core.data.records import PICTURES

# The endings that each first-party plugin reads.
_PLUGINS = {
    "dna": ".fa .fasta .fna .fas .seq",
    "formats": ".xlsx .xlsm .xls .arff .h5 .hdf5 .nc .nc4 .mat .dta .sas7bdat .xpt .feather "
    ".libsvm .svm .svmlight -ubyte",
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


def _has_ending(path: Path, endings: str) -> bool:
    return path.name.lower().removesuffix(".gz").endswith(tuple(endings.split()))


def _needs(plugin: str) -> str | None:
    if any(entry.provider == f"qlego-learn-{plugin}" for entry in registry.entries().data):
        return None
    return f"takes a plugin to read. {registry.install_hint(plugin)}{registry.broken_plugins()}"


def is_media(path: Path) -> bool:
    return _has_ending(path, " ".join([*_MEDIA, _PLUGINS["transformers"], PICTURES]))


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
