"""Files of one sample each. They are read again when needed, so that they needn't all be held."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median_high
from typing import Any

import numpy as np

from qlego_core import registry
from qlego_core._util.arrays import Array, Floats, Ints
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import QUIET, Progress
from qlego_core.data import images
from qlego_core.data.files import DamagedFile
from qlego_core.data.kinds import kind_of
from qlego_core.data.raw import RawData, ReadOptions
from qlego_core.data.readers import calling, choosing
from qlego_core.data.samples import (
    FLOAT32_MAX,
    TOO_FINE,
    NumericArray,
    as_array,
    check_finite,
    too_fine,
)
from qlego_core.data.words import count, listed_names, quoted, some
from qlego_core.protocols.dataset import SampleArray, as_objects
from qlego_core.registry import Entry

HELD_BYTES = 256 * 2**20  # of one folder's pixels


@dataclass(frozen=True, eq=False)
class SampleFiles:
    reader: Entry
    paths: Sequence[Path]
    use_columns: str | None
    held: Sequence[Any] = ()  # the samples of the first files

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.paths),)

    def __getitem__(self, rows: Ints, /) -> Array:
        return as_objects([self.held[n] if n < len(self.held) else self.read(n) for n in rows])

    def read(self, row: int, progress: Progress = QUIET) -> Any:
        path, info = self.paths[row], self.reader.info
        options = ReadOptions(use_columns=self.use_columns, progress=progress)
        sample = calling.call(self.reader, path, options)
        return _image(np.asarray(sample), path, info.name) if info.kind == "image" else sample


def _image(pixels: Array, path: Path, reader: str) -> Floats:
    """(1 or 3, height, width). A colour file that holds only greys has one channel."""
    if pixels.ndim not in (2, 3) or pixels.dtype.kind not in "biuf" or not pixels.size:
        raise QlegoError(f"{path} holds {pixels.dtype} of shape {pixels.shape}, not one image.")
    # A picture's channels come first already, and it may be narrower than it has channels.
    if reader != "picture":
        pixels = images.channels_first(pixels[None], str(path))[0]
    low, high = np.array([pixels.min(), pixels.max()], np.float64)
    if not max(-low, high) <= FLOAT32_MAX:
        raise QlegoError(f"{path} has NaN or infinite pixels. Fill them in, or remove the file.")
    if pixels.dtype != np.float32 and too_fine(low, high):
        raise DamagedFile(f"{path} {TOO_FINE}")
    if (pixels[0] == pixels[1:]).all():
        pixels = pixels[:1]
    shrink = min(1, images.MAX_SIDE / max(pixels.shape[1:]))
    shape = (len(pixels), *(max(1, round(side * shrink)) for side in pixels.shape[1:]))
    return np.ascontiguousarray(images.resized(pixels, shape), dtype=np.float32)


def from_files(
    reader: Entry, paths: list[Path], source: str, options: ReadOptions
) -> tuple[RawData, list[int]]:
    """The samples of the files that can be read, and which those are. Each is tried now."""
    kind, progress = reader.info.kind, options.progress
    noun = kind if kind == "image" else f"{kind} file"
    found = SampleFiles(reader, paths, options.use_columns if reader.info.takes_columns else None)
    failures, held, shapes, size = {}, [], [], 0
    for row in progress.track(range(len(paths)), f"Reading {noun}s", len(paths)):
        try:
            sample = found.read(row, progress)
        except DamagedFile as error:
            failures[row] = str(error)
            continue
        if kind == "image":
            shapes.append(sample.shape)
            size += sample.nbytes
        if kind in ("image", "table") and size <= HELD_BYTES:
            held.append(sample)
    kept = [row for row in range(len(paths)) if row not in failures]
    if failures:
        first, *others = failures
        if not kept:
            raise QlegoError(failures[first])
        rest = f" The others: {some([paths[row] for row in others], 20)}." if others else ""
        progress.warn(f"Skipped {count(len(failures), noun)}. {failures[first]}{rest}")
    content: SampleArray = replace(found, paths=[paths[row] for row in kept], held=held)
    if kind == "image":
        content = images.Resized(content, (len(kept), *_usual_shape(shapes, source, progress)))
    elif kind == "table":
        content = NumericArray(as_array(list(map(np.ravel, held)), source).astype(np.float64))
        check_finite(content.array, source)
    else:
        content = kind_of(kind).checked(content, lambda row: str(paths[kept[row]]))
    columns = tuple(listed_names(found.use_columns or "", ()))
    return RawData(source=source, kind=kind, content=content, of_files=True, columns=columns), kept


def _usual_shape(shapes: list[tuple[int, ...]], source: str, progress: Progress) -> tuple[int, ...]:
    channels, heights, widths = zip(*shapes, strict=True)
    usual = (max(channels), median_high(heights), median_high(widths))
    if images.MAX_SIDE in usual:
        progress.note(f"{source}: images are scaled down to {images.MAX_SIDE} pixels a side.")
    if others := sum(shape[1:] != usual[1:] for shape in shapes):
        progress.note(f"{source}: resizing {count(others, 'image')} to the usual size.")
    return usual


def from_paths(
    paths: list[Path], source: str, options: ReadOptions, *, every: bool
) -> tuple[RawData, list[int]]:
    """The same, of files that are listed. `every` is for a caller who can't have any left out."""
    reader, chosen = choosing.for_samples(paths, options.kind)
    if reader is None or not reader.info.one_sample:
        why = choosing.advice(paths[0]) or f"is not a file of one sample.{registry.missing_kinds()}"
        raise QlegoError(f"{source}: {paths[0]} {why}")
    taken = set(chosen)
    places = [place for place, path in enumerate(paths) if path in taken]
    warn_of_unread([path for path in paths if path not in taken], source, options.progress)
    raw, rows = from_files(reader, chosen, source, options)
    kept = [places[row] for row in rows]
    if every and (lost := sorted(set(range(len(paths))) - set(kept))):
        raise QlegoError(
            f"{source}: {quoted(str(paths[place]) for place in lost)} can't be read. Mend those "
            "files, or leave them out."
        )
    return raw, kept


def warn_of_unread(paths: list[Path], source: str, progress: Progress) -> None:
    """Say that these are left out though they are samples, and what would bring them in."""
    if paths:
        why = choosing.advice(paths[0]) or "is unlike the other files. Save them all in one format."
        names = f"{count(len(paths), 'file')} ({quoted(path.name for path in paths)})"
        progress.warn(f"{source}: left out {names}. {paths[0].name} {why}")
