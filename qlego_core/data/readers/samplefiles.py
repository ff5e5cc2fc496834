"""Files of one sample each. They are read again when needed, so that none need be held."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from qlego_core._util.arrays import Array, Ints
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import QUIET, Progress
from qlego_core.data.files import DamagedFile
from qlego_core.data.options import ReadOptions
from qlego_core.data.readers.calling import call
from qlego_core.data.words import count, some
from qlego_core.protocols.dataset import as_objects
from qlego_core.registry import Entry


@dataclass(frozen=True, eq=False)
class SampleFiles:
    reader: Entry
    paths: Sequence[Path]
    use_columns: str | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.paths),)

    def __getitem__(self, rows: Ints, /) -> Array:
        return as_objects([self.read(row) for row in rows.tolist()])

    def read(self, row: int, progress: Progress | None = None) -> Any:
        options = ReadOptions(use_columns=self.use_columns, progress=progress or QUIET)
        return call(self.reader, self.paths[row], options)

    def take(self, rows: Sequence[int]) -> "SampleFiles":
        return replace(self, paths=[self.paths[row] for row in rows])


def readable(
    found: SampleFiles, read: Any, noun: str, progress: Progress
) -> Iterator[tuple[int, Any]]:
    """Each file's row and what `read` makes of it, so that a damaged one is left out now."""
    failures = {}
    for row in progress.track(range(len(found.paths)), f"Reading {noun}s", len(found.paths)):
        try:
            yield row, read(row, progress)
        except DamagedFile as error:
            failures[row] = str(error)
    if not failures:
        return
    first, *others = failures
    if len(failures) == len(found.paths):
        raise QlegoError(failures[first])
    rest = f" The others: {some([found.paths[row] for row in others], 20)}." if others else ""
    progress.warn(f"Skipped {count(len(failures), noun)}. {failures[first]}{rest}")
