"""Files that hold one sample each, as samples."""

from pathlib import Path

import numpy as np

from qlego_core import registry
from qlego_core._util.errors import QlegoError
from qlego_core.data.kinds import kind_of
from qlego_core.data.options import ReadOptions
from qlego_core.data.raw import RawData
from qlego_core.data.readers import choosing, unreadable
from qlego_core.data.readers.samplefiles import SampleFiles, readable
from qlego_core.data.samples import NumericArray, check_finite
from qlego_core.data.words import count, listed_names, quoted
from qlego_core.protocols.dataset import SampleArray
from qlego_core.registry import Entry


def from_files(
    reader: Entry, paths: list[Path], source: str, options: ReadOptions
) -> tuple[RawData, list[int]]:
    """The samples of the files that can be read, and which those are."""
    picked = options.use_columns if reader.info.takes_columns else None
    found, kind = SampleFiles(reader, paths, picked), reader.info.kind
    content: SampleArray
    if kind == "image":
        from qlego_core.data.roles.imagefiles import read_images

        content, kept = read_images(found, source, options.progress)
    elif kind == "table":
        rows = dict(readable(found, found.read, "row", options.progress))
        if len({np.size(row) for row in rows.values()}) > 1:
            raise QlegoError(f"The files of {source} differ in their number of values.")
        x = np.array([np.ravel(row) for row in rows.values()], dtype=np.float64)
        check_finite(x, source, options)
        content, kept = NumericArray(x), list(rows)
    else:
        kept = [row for row, _ in readable(found, found.read, f"{kind} file", options.progress)]
        content = kind_of(kind).checked(found.take(kept), lambda row: str(paths[kept[row]]))
    columns = tuple(listed_names(picked or "", ()))
    return RawData(source=source, kind=kind, content=content, of_files=True, columns=columns), kept


def from_paths(
    paths: list[Path], source: str, options: ReadOptions, *, every: bool
) -> tuple[RawData, list[int]]:
    """The same, of files that are listed. `every` is for a caller who can't have any left out."""
    reader, chosen = choosing.for_samples(paths, options.kind)
    if reader is None or not reader.info.one_sample:
        why = (
            unreadable.advice(paths[0]) or f"is not a file of one sample.{registry.missing_kinds()}"
        )
        raise QlegoError(f"{source}: {paths[0]} {why}")
    taken = set(chosen)
    places = [place for place, path in enumerate(paths) if path in taken]
    if others := [path for path in paths if path not in taken]:
        warn_of_unread(others, source, options)
    raw, rows = from_files(reader, chosen, source, options)
    kept = [places[row] for row in rows]
    if every and (lost := sorted(set(range(len(paths))) - set(kept))):
        raise QlegoError(
            f"{source}: {quoted(str(paths[place]) for place in lost)} can't be read. Mend those "
            "files, or leave them out."
        )
    return raw, kept


def warn_of_unread(paths: list[Path], source: str, options: ReadOptions) -> None:
    """Say that these are left out though they are samples, and what would bring them in."""
    why = unreadable.advice(paths[0]) or "is unlike the other files. Save them all in one format."
    options.progress.warn(
        f"{source}: left out {count(len(paths), 'file')} ({quoted(path.name for path in paths)}). "
        f"{paths[0].name} {why}"
    )
