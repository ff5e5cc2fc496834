"""The files of the UCR and UEA archives: `.ts`, and tables whose first column is the label."""

import gzip
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qlego_core import Dataset, QlegoError

_UCR_NAME = re.compile(r"(?i).+_(train|test)\.(tsv|txt)(\.gz)?")
_NUMBERS = re.compile(rb"(?i)(?:[\s,]*+(?:[-+.\de]++|nan)){9}")
_TIMED_VALUE = re.compile(r"\([^()]*,([^(),]*)\)")


def is_ucr(path: Path) -> bool:
    """Whether it is named as the archive names its files, and starts with numbers."""
    if not _UCR_NAME.fullmatch(path.name):
        return False
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
        return bool(_NUMBERS.match(file.readline(1000).removeprefix(b"\xef\xbb\xbf")))


def read_ucr(path: Path, context: Any) -> Any:
    table = context.read_table()
    label = table.columns[0]
    table[label] = table[label].astype("category")
    table.attrs |= {"label": label, "rows": "series"}
    return table


def read_ts(path: Path, context: Any) -> Dataset:
    """A header of @tags, then a line a series: its channels and its label, parted by colons."""
    tags: dict[str, str] = {}
    samples, labels = [], []
    with context.open_text() as file:
        for number, line in enumerate(map(str.strip, file), 1):
            if not line or line[0] in "#%":
                continue
            if "data" not in tags:
                if line[0] != "@":
                    raise QlegoError(
                        f"{path}, line {number}: a .ts file has @data before its series."
                    )
                tag, value, *_ = *line[1:].lower().split(), "", ""
                tags[tag] = value
                continue
            if "true" in (tags.get("classlabel"), tags.get("targetlabel")):
                line, _, label = line.rpartition(":")
                labels.append(label.strip())
            if tags.get("timestamps") == "true":
                line = _TIMED_VALUE.sub(r"\1", line)
            try:
                samples.append(_series(line))
            except ValueError as error:
                raise QlegoError(f"{path}, line {number}: {error}.") from error
    if not samples:
        raise QlegoError(f"{path} has no series after @data.")
    if tags.get("timestamps") == "true":
        context.progress.note(
            f"{path}: the steps are taken as evenly spaced, whatever their times."
        )
    x = np.fromiter(samples, object, len(samples))
    return Dataset(kind="series", x=x, y=np.array(labels) if labels else None)


def _series(line: str) -> NDArray[np.float64]:
    channels = [np.array(text.split(","), float) for text in line.replace("?", "nan").split(":")]
    series = np.full((len(channels), max(map(len, channels))), np.nan)
    for row, channel in zip(series, channels, strict=True):
        row[: len(channel)] = channel
    return series
