"""Tables in which one column holds the samples: DNA, text, or the paths of files."""

import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from qlego_core._util.errors import QlegoError
from qlego_core._util.wording import setting
from qlego_core.data import folders, readers
from qlego_core.data.dna.sequences import checked_sequences
from qlego_core.data.piece import Piece, Wanted
from qlego_core.data.tabular.table import Table
from qlego_core.data.words import BLANKS, SEQUENCE_NAMES, find_name, quoted, rows, split_in
from qlego_core.protocols.dataset import as_objects

_FILES = "files"  # of whichever kind their reader gives
_LETTERS = re.compile(r"[^\W\d]{2}|^[^\W\d]")
_DNA = re.compile(r"(?i)[ACGTUN\s]{8,}")
# Letters of any kind, so that a protein is refused rather than taken for a category.
_ANY_SEQUENCE = re.compile(r"(?i)[ACGTUN]+|[A-Z*.\s-]{12,}")


def sample_column(table: Table, names: list[str], wanted: Wanted) -> tuple[str, str | None]:
    """What the samples are, and which of `names` holds them, if one does."""
    if wanted.text_column and (column := find_name([wanted.text_column], names)):
        return "text", column
    if wanted.kind == "table" or (wanted.text_column and wanted.kind is None):
        return "table", None
    words = _word_columns(table, names)
    if wanted.kind != "text" and (column := _sequence_column(table, words)):
        return "sequence", column
    if column := _path_column(table, words, len(names) - len(words), wanted):
        return _FILES, column
    prose = [name for name in words if is_prose(table, name)]
    if wanted.kind == "text":
        return "text", _text_column(table, words, prose, wanted)
    from qlego_core.data.tabular.tables import id_columns

    if len(prose) == 1 and {*prose, *id_columns(table, names)} == set(names):
        return "text", prose[0]
    return "table", None


def with_samples(piece: Piece, table: Table, kind: str, column: str, wanted: Wanted) -> Piece:
    if kind == "sequence":
        cells = table.text(column).tolist()
        found = checked_sequences(cells, lambda row: table.where(column, table.rows[row]))
        return replace(piece, kind=kind, content=found)
    if kind == _FILES:
        return _with_files(piece, table, column, wanted)
    texts = table.text(column, as_is=True)  # here "NA" and "?" are texts
    if not any(texts):
        raise QlegoError(f"{table.source}: the text column {column!r} is blank in every row.")
    if len(blank := table.rows[texts == ""].tolist()):
        wanted.progress.warn(
            f"{table.source}: {column!r} is blank in {rows(blank)}, which count as empty texts."
        )
    return replace(piece, kind=kind, content=as_objects(texts.tolist()), text_field=column)


def is_prose(table: Table, name: str) -> bool:
    """Whether its cells are mostly several words, and seldom repeat."""
    cells = table.text(name)
    top = cells[:: max(1, len(cells) // 200)].tolist()
    phrases = sum(bool(re.search(r"[^\W\d]\W* +\S*[^\W\d]", cell)) for cell in top)
    is_nested = top[0].startswith(("{'", "b'"))  # an object or a file's bytes, printed
    return not is_nested and 2 * phrases > len(top) and 2 * len(set(cells)) > len(cells)


def _word_columns(table: Table, names: list[str]) -> list[str]:
    """Those that don't start with numbers."""
    return [n for n in names if any(map(_LETTERS.search, set(table.top(n, 20)).difference(BLANKS)))]


def _text_column(table: Table, names: list[str], prose: list[str], wanted: Wanted) -> str:
    found = prose if len(prose) == 1 else names
    column = find_name(["text"], names) or (found[0] if len(found) == 1 else None)
    # Without a header, a list of texts would lose its first.
    if column is None or len(column.split()) > 2:
        raise QlegoError(
            f"{table.source} has no column {wanted.text_column or 'text'!r}: its columns are "
            f"{quoted(table.names)}. Give it that header, or name one with "
            f"{setting('text_column')}."
        )
    return column


def _sequence_column(table: Table, names: list[str]) -> str | None:
    def share(pattern: re.Pattern[str], name: str) -> float:
        return float(np.mean([bool(pattern.fullmatch(cell)) for cell in table.top(name, 200)]))

    if (named := find_name(SEQUENCE_NAMES, names)) and share(_ANY_SEQUENCE, named) >= 0.5:
        return named
    found = [name for name in names if share(_DNA, name) > 0.5]
    if len(found) > 1:
        raise QlegoError(
            f"{table.source} has DNA in the columns {quoted(found)}. Call one 'sequence'."
        )
    return found[0] if found else None


def _path_column(table: Table, names: list[str], numeric: int, wanted: Wanted) -> str | None:
    for name in names:
        top = table.top(name, 20)
        paths = (Path(cell) for cell in top if "." in cell)
        if not any(r.info.one_sample for path in paths for r in readers.by_ending(path)):
            continue
        if _folder_of(table, top) is None:
            if len(names) == 1 and not numeric:
                raise QlegoError(
                    f"{table.source}: the files in {name!r}, such as {top[0]!r}, were not found. "
                    f"Give their paths from the table's own folder, or {_as_labels(table)}."
                )
            if table.in_file and wanted.kind is None:
                wanted.progress.note(
                    f"{table.source}: the files in {name!r} were not found, so the features are "
                    f"its columns. To learn from the files, {_as_labels(table)}."
                )
        elif numeric < 2 or wanted.kind:
            return name
        else:
            wanted.progress.warn(
                f"{table.source}: the features are its columns, and not the files in {name!r}. "
                f"For those, give {setting('use_columns', name)}."
            )
    return None


def _as_labels(table: Table) -> str:
    return f"give {setting('data', 'FOLDER')} and {setting('labels', table.source)}"


def _folder_of(table: Table, cells: list[str]) -> Path | None:
    """Where the paths count from: the table's folder, the current one, or one beside the table."""

    def holds(folder: Path) -> bool:
        return 2 * sum(os.path.isfile(_path(folder, cell)) for cell in cells) >= len(cells)  # noqa: PTH113

    file = Path(table.source)
    home = file.parent if table.in_file else Path()
    if found := next(filter(holds, (home, Path(), home / file.stem)), None):
        return found
    beside = list(filter(holds, sorted(home.glob("[!.]*/")))) if table.in_file else []
    # train/ and test/ may both have an Image_1.jpg.
    split = split_in(file.stem)[0] or "train"
    own = [folder for folder in beside if split_in(folder.name)[0] == split] or beside
    if len(own) > 1:
        raise QlegoError(
            f"{table.source} names files, such as {cells[0]!r}, that are in each of "
            f"{quoted(folder.name for folder in own)}. To choose, {_as_labels(table)}."
        )
    return own[0] if own else None


def _path(folder: Path, cell: str) -> Path:
    return folder / cell.replace("\\", "/")


def _with_files(piece: Piece, table: Table, column: str, wanted: Wanted) -> Piece:
    cells = table.text(column).tolist()
    folder = _folder_of(table, cells[:20]) or Path()
    paths = [_path(folder, cell) for cell in cells]
    found, kept = folders.files_piece(paths, table.source, wanted, every=not table.in_file)
    piece = replace(piece, names=np.array(cells) if piece.names is None else piece.names)
    return replace(piece.take(kept), kind=found.kind, content=found.content)
