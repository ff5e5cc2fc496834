"""Formats that are known by their first line, since they are saved under any name."""

import gzip
import re
from pathlib import Path
from typing import Any


def _first_line(path: Path, comment: str) -> str:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig") as file:
        return next((line for line in map(str.strip, file) if line and line[0] != comment), "")


def is_arff(path: Path) -> bool:
    return _first_line(path, "%").lower().split()[:1] == ["@relation"]


def is_fasttext(path: Path) -> bool:
    return _first_line(path, "").startswith("__label__")


def is_libsvm(path: Path) -> bool:
    """A label, and then pairs such as 3:0.25 whose numbers ascend."""
    line = _first_line(path, "#").partition("#")[0].strip()
    if not re.fullmatch(r"[-+\d.e]+(?:\s+qid:\d+)?(?:\s+\d+:[-+\d.eE]+)+", line):
        return False
    places = [int(place) for place in re.findall(r"\s(\d+):", line)]
    return places == sorted(set(places))
