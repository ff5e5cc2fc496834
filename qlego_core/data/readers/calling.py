"""Calling a reader, and what it is given."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, TextIO

from qlego_core import registry
from qlego_core._util.errors import QlegoError
from qlego_core.data import files
from qlego_core.data.images import check_pixels
from qlego_core.data.kinds import usual_column_names
from qlego_core.data.raw import ReadOptions
from qlego_core.data.words import ID_NAMES, listed_names, name_key
from qlego_core.registry import Entry


class ReaderContext:
    """The second argument of every reader. The manual's page on plugins lists its members."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._path, self._options = path, options
        self.progress = options.progress
        self.use_columns = tuple(listed_names(options.use_columns or "", ()))

    def open_text(self) -> TextIO:
        """The file as UTF-8 text, unpacked if its name ends in .gz."""
        return files.open_text(self._path)

    def check_size(self, size: int, image: tuple[int, int] | None = None) -> None:
        """Refuse the file if it unpacks to too many bytes, or its image has too many pixels."""
        files.check_size(self._path, size)
        check_pixels(*(image or (0, 0)), str(self._path))

    def read_table(self) -> Any:
        """The file as a DataFrame, if it is delimited text."""
        from qlego_core.data.readers import delimited, layout

        # Only a flag can say that lines of as many words are texts, and not columns.
        grid, delimiter = delimited.read_grid(self._path, spaces=self._options.kind != "text")
        return layout.find_table(str(self._path), grid, delimiter, self._keys(), self.progress)

    def find_table(self, sheets: Mapping[str, Iterable[Sequence[str]]]) -> Any:
        """The table among a workbook's cells, as a DataFrame. Each sheet is its rows, as text."""
        from qlego_core.data.readers import layout

        source, keys = str(self._path), self._keys()
        grid = layout.best_sheet(source, sheets, keys, self.progress)
        return layout.find_table(source, grid, None, keys, self.progress)

    def _keys(self) -> set[str]:
        """The names that mark a row as the header."""
        told = self._options
        given = [*told.label_names, told.group_column, told.named_time, told.text_column]
        given += [told.use_columns, told.drop_columns]
        listed = [name for names in filter(None, given) for name in (names, *names.split(","))]
        expected = (*listed, *told.features, *usual_column_names(), *ID_NAMES)
        # A column's number, as a flag gives it for a table without a header, is no name.
        return {name_key(name) for name in expected if not name.strip().isdigit()}


def call(reader: Entry, path: Path, options: ReadOptions) -> Any:
    read, context = reader.load(), ReaderContext(path, options)
    if reader.provider == registry.CORE:
        return read(path, context)
    try:
        with files.opening(path):
            return read(path, context)
    except QlegoError as error:
        # So that in a folder, whatever a plugin can't read is skipped by name.
        named = str(error) if path.name in str(error) else f"{path}: {error}"
        raise files.DamagedFile(named) from error


@contextmanager
def opened(reader: Entry, path: Path, options: ReadOptions) -> Iterator[Any]:
    """What a file of many samples holds. A reader of unread arrays gives a context manager."""
    found = call(reader, path, options)
    if isinstance(found, AbstractContextManager):
        with files.opening(path), found as arrays:
            yield arrays
    else:
        yield found
