"""Tables in which one column holds the samples: texts, the paths of files, or a plugin's kind."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from qlego_core._util.arrays import Floats
from qlego_core._util.errors import QlegoError
from qlego_core._util.wording import setting
from qlego_core.data.kinds import SampleKind, kind_of, plugin_kinds
from qlego_core.data.raw import RawData, ReadOptions
from qlego_core.data.readers import choosing
from qlego_core.data.roles.ids import id_columns
from qlego_core.data.roles.samplefiles import from_paths
from qlego_core.data.tabular import summary
from qlego_core.data.tabular.codes import codes_of
from qlego_core.data.tabular.frames import checked_numbers, is_prose, origin, parsed, text, where
from qlego_core.data.words import find_name, quoted, rows, split_in
from qlego_core.protocols.dataset import as_objects

_FILES = "files"  # of whichever kind their reader gives
_FEW_CODES = 5  # columns
_MOST_FOLDERS = 200  # searched for a table's files


def sample_column(
    frame: pd.DataFrame,
    names: list[str],
    tops: Mapping[str, list[str]],
    declared: tuple[str, str] | None,
    options: ReadOptions,
) -> tuple[str, str | None]:
    """What the samples are, and which of `names` holds them, if one does.

    `tops` are the first cells of the columns that aren't plain numbers. `declared` is the answer
    if the file's format has one.
    """
    if options.text_column and (column := find_name([options.text_column], names)):
        return "text", column
    if declared:
        return declared
    if options.kind == "table" or (options.text_column and options.kind is None):
        return "table", None
    words = {n: tops[n] for n in names if any(map(str.isalpha, "".join(tops.get(n, [])[:20])))}
    if options.kind != "text" and (found := _plugins_column(frame, words)):
        return found
    if column := _path_column(frame, words, [n for n in names if n not in words], options):
        return _FILES, column
    prose = [name for name in words if is_prose(frame[name])]
    if options.kind == "text":
        return "text", _text_column(frame, list(words), prose, options)
    others = set(names).difference(prose, id_columns(frame, names)) if len(prose) == 1 else None
    if others is not None and not any(any(text(frame[name])) for name in others):
        return "text", prose[0]
    return "table", None


def with_samples(raw: RawData, column: pd.Series, kind: str, options: ReadOptions) -> RawData:
    if kind == _FILES:
        return _with_files(raw, column, options)
    if kind != "text":
        cells = text(column, as_is=raw.rows is None)  # in a format of its own, NA is no blank
        samples = kind_of(kind).checked(cells, lambda row: where(column, column.index[row]))
        return replace(raw, kind=kind, content=samples)
    texts = text(column, as_is=True)  # here "NA" and "?" are texts
    if not any(texts):
        raise QlegoError(f"{raw.source}: the text column {column.name!r} is blank in every row.")
    if blank := column.index[texts == ""].tolist():
        options.progress.warn(
            f"{raw.source}: {column.name!r} is blank in {rows(blank)}, which count as empty texts."
        )
    return replace(raw, kind=kind, content=as_objects(texts.tolist()), text_column=column.name)


def with_rows(raw: RawData, kind: SampleKind, options: ReadOptions) -> RawData:
    """Each row's numbers as one sample, with NaN for a blank."""
    frame = raw.frame
    found = {
        name: parsed(frame[name], codes_of(name, options.missing)) for name in raw.feature_names
    }
    x = np.array([checked_numbers(frame[name], each) for name, each in found.items()], ndmin=2).T
    if options.kind is None:
        summary.report(raw, {**dict.fromkeys(found, "samples"), **raw.roles}, options)
    samples = kind.checked(x, lambda row: f"{raw.source}, row {frame.index[row]}")
    return replace(raw, kind=kind.name, content=samples)


def _text_column(
    frame: pd.DataFrame, names: list[str], prose: list[str], options: ReadOptions
) -> str:
    found = prose if len(prose) == 1 else names
    column = find_name(["text"], names) or (found[0] if len(found) == 1 else None)
    # If its header were really its first text, that would be lost.
    if column is None or len(column.split()) > 2:
        raise QlegoError(
            f"{origin(frame).source} has no column {options.text_column or 'text'!r}: its columns "
            f"are {quoted(frame.columns)}. Give it that header, or name one with "
            f"{setting('text_column')}."
        )
    return column


def _plugins_column(frame: pd.DataFrame, words: Mapping[str, list[str]]) -> tuple[str, str] | None:
    for kind in plugin_kinds().values():
        found = [name for name, top in words.items() if kind.holds(as_objects(top), name)]
        if named := find_name(kind.column_names, found):
            return kind.name, named
        if len(found) > 1 and kind.column_names:
            raise QlegoError(
                f"{origin(frame).source} has {kind.noun} in the columns {quoted(found)}. Call one "
                f"{kind.column_names[0]!r}."
            )
        if found:
            return kind.name, found[0]
    return None


def _path_column(
    frame: pd.DataFrame, words: Mapping[str, list[str]], numeric: list[str], options: ReadOptions
) -> str | None:
    source, in_file = origin(frame).source, origin(frame).in_file
    for name, top in words.items():
        if not any(_is_sample_file(Path(cell)) for cell in top[:20] if "." in cell):
            continue
        if _folder_of(frame, top[:20]) is None:
            if in_file and options.kind is None and len(words) + len(numeric) > 1:
                advice = f" To learn from its other columns, give {setting('drop_columns', name)}."
            elif len(words) + len(numeric) == 1:
                advice = ""
            else:
                continue
            raise QlegoError(
                f"{source}: the files in {name!r}, such as {top[0]!r}, were not found. Give their "
                f"paths from the table's own folder, or {_as_labels(source)}.{advice}"
            )
        # Whole numbers beside paths are mostly folds, codes and sizes, and not measurements.
        columns = (parsed(frame[other]).values for other in numeric)
        if options.kind or (len(numeric) <= _FEW_CODES and _fractional(columns) < 2):
            return name
        options.progress.warn(
            f"{source}: the features are its columns, and not the files in {name!r}. "
            f"For those, give {setting('use_columns', name)}."
        )
    return None


def _fractional(columns: Iterable[Floats]) -> int:
    return sum(bool((values % 1 > 0).any()) for values in columns)


def _is_sample_file(path: Path) -> bool:
    return choosing.is_media(path) or any(r.info.one_sample for r in choosing.by_ending(path))


def _as_labels(source: str) -> str:
    return f"give {setting('data', 'FOLDER')} and {setting('labels', source)}"


def _folder_of(table: pd.DataFrame | pd.Series, cells: list[str]) -> Path | None:
    """Where the paths count from: the table's folder, the current one, or one near the table."""

    def holds(folder: Path) -> bool:
        return 2 * sum(os.path.isfile(_path(folder, cell)) for cell in cells) >= len(cells)  # noqa: PTH113

    file, in_file = Path(origin(table).source), origin(table).in_file
    home = file.parent if in_file else Path()
    if found := next(filter(holds, (home, Path(), home / file.stem)), None):
        return found
    if not in_file:
        return None
    # A data set may keep meta/ beside audio/.
    above = home.resolve().parent
    beside = list(filter(holds, sorted(home.glob("[!.]*/"))))
    beside = beside or list(filter(holds, [above, *sorted(above.glob("[!.]*/"))[:_MOST_FOLDERS]]))
    # train/ and test/ may both have an Image_1.jpg.
    split = split_in(file.stem)[0] or "train"
    own = [folder for folder in beside if split_in(folder.name)[0] == split] or beside
    if len(own) > 1:
        raise QlegoError(
            f"{file} names files, such as {cells[0]!r}, that are in each of "
            f"{quoted(folder.name for folder in own)}. To choose, {_as_labels(str(file))}."
        )
    return own[0] if own else None


def _path(folder: Path, cell: str) -> Path:
    return folder / cell.replace("\\", "/")


def _with_files(raw: RawData, column: pd.Series, options: ReadOptions) -> RawData:
    cells, in_file = text(column).tolist(), origin(column).in_file
    folder = _folder_of(column, cells[:20]) or Path()
    if in_file and options.kind is None:
        options.progress.note(f"{raw.source}: the files in {column.name!r} are in {folder}.")
    paths = [_path(folder, cell) for cell in cells]
    found, kept = from_paths(
        paths, raw.source, replace(options, use_columns=None), every=not in_file
    )
    raw = replace(raw, names=np.array(cells) if raw.names is None else raw.names)
    return replace(raw.take(kept, found.content), kind=found.kind)
