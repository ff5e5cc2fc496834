"""The two readers: a file of one scan, in any format, and a database of several.

One reader takes every format, since qlego reads a folder with one reader. Both go by a file's
contents, so that tables and stacks of arrays stay with the core's readers.
"""

from pathlib import Path
from statistics import median_high
from typing import Any

import numpy as np
from PIL import Image

from qlego_core import Dataset, QlegoError
from qlego_dots import TEXT_ENDINGS
from qlego_dots.scans import database
from qlego_dots.scans.grids import Scan, Values, completed

_LONGEST_SIDE = 512


def holds_one(path: Path) -> bool:
    if path.suffix.lower() == ".db":
        runs = database.runs(path)
        return bool(runs) and sum(run.stored for run in runs) <= 1
    return bool(_format(path).claims(path))


def holds_several(path: Path) -> bool:
    return sum(run.stored for run in database.runs(path)) > 1


def read_one(path: Path, context: Any) -> Values:
    try:
        if path.suffix.lower() != ".db":
            return _whole(_format(path).read(path, context.use_columns), str(path), context)
        run, *others = sorted(database.runs(path), key=lambda run: not run.stored)
        scan = database.read(path, run, context.use_columns)
        for other in others:
            context.progress.warn(f"Skipped {path}, run {other.number}: {database.IN_MEMORY}")
        return _whole(scan, str(path), context)
    except QlegoError as error:
        raise QlegoError(f"{path}: {error}") from error


def read_several(path: Path, context: Any) -> Dataset:
    """Each two-gate run, under its run id, at the runs' median size."""
    scans = {}
    for run in context.progress.track(database.runs(path), "Reading runs"):
        name = f"{path}, run {run.number}"
        try:
            values = _whole(database.read(path, run, context.use_columns), name, context)
        except QlegoError as error:
            context.progress.warn(f"Skipped {name}: {error}")
        else:
            scans[run.number] = _resized(values, [min(n, _LONGEST_SIDE) for n in values.shape])
    if not scans:
        raise QlegoError(f"{path} has no finished scan of two gates.")
    shape = [median_high(scan.shape[axis] for scan in scans.values()) for axis in (0, 1)]
    x = np.array([_resized(scan, shape) for scan in scans.values()])
    return Dataset(kind="image", x=x[:, None], ids=np.array(list(scans)))


def _format(path: Path) -> Any:
    """pandas and xarray are slow to import, so only the one that is needed is."""
    if path.suffix.lower() in TEXT_ENDINGS:
        from qlego_dots.scans import text

        return text
    from qlego_dots.scans import loops, netcdf

    return loops if loops.claims(path) else netcdf


def _whole(scan: Scan, name: str, context: Any) -> Values:
    values = completed(scan.values, lambda text: context.progress.warn(f"{name}: {text}"))
    if others := ", ".join(repr(other) for other in scan.signals if other != scan.signal):
        context.progress.note(f"{name}: read the signal {scan.signal!r}, not {others}.")
    return values


def _resized(values: Values, shape: list[int]) -> Values:
    image = Image.fromarray(values.astype(np.float32))
    return np.asarray(image.resize((shape[1], shape[0]), Image.Resampling.BILINEAR))
