"""The file that --labels names: labels in the samples' order, or beside their ids."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from qlego_core._util.arrays import Array, Ints
from qlego_core._util.errors import QlegoError
from qlego_core._util.wording import setting
from qlego_core.data.raw import RawData, ReadOptions
from qlego_core.data.readers import choosing
from qlego_core.data.roles.ids import id_columns
from qlego_core.data.roles.tables import groups_of, labels_of, unlabelled_rows, zeros_and_ones
from qlego_core.data.spellings import meaning
from qlego_core.data.tabular.dates import times_of
from qlego_core.data.tabular.frames import as_frame, origin, text, where
from qlego_core.data.words import count, find_name, quoted, tidy


def labelled_by(
    raw: RawData, given: Any, source: str, options: ReadOptions, in_order: bool, train: RawData
) -> RawData:
    """`in_order` allows the file's rows to be taken as the samples', where no ids are shared.

    A test split that the file doesn't list apart from `train` is left without labels.
    """
    table = _split_at_spaces(as_frame(given, source, in_file=True), raw)
    time = find_name([options.named_time], table.columns) if options.named_time else None
    group = find_name([options.group_column], table.columns) if options.group_column else None
    fields = named = options.label_columns(table.columns)
    others = [name for name in table.columns if name not in (*fields, group, time)]
    rival = train if raw.split == "test" and train is not raw else None
    id_, places = _match_ids(raw, table, others, rival)
    if places is None and rival is not None:
        return raw
    if places is None and in_order and not Path(raw.source).is_dir():
        id_, places = _row_numbers(raw, table, others, options)
    if not fields:
        ids = id_columns(table, others) if id_ is None else [id_]
        fields = _unnamed_labels(table, [name for name in others if name not in ids], id_, options)
    if places is None:
        _check_order(raw, table, [name for name in others if name not in fields], options, in_order)
        places = np.arange(len(raw))
    elif (spare := len(table) - len(set(places.tolist()))) and in_order:
        options.progress.note(f"{source}: {count(spare, 'row')} name no sample of {raw.source}.")
    table = table.take(places)
    for row in table.index[unlabelled_rows(table, fields, options)][:1]:
        raise QlegoError(f"{where(table[fields[0]], row)}: the label is blank. Fill it in.")
    return replace(
        raw,
        labels=labels_of(table, fields, options),
        groups=raw.groups if group is None else groups_of(table[group], options),
        times={time: times_of(table[time])} if time else raw.times,
        label_choices=tuple(table.columns),
        label_columns=named,
    )


def _unnamed_labels(
    table: pd.DataFrame, rest: list[str], id_: str | None, options: ReadOptions
) -> tuple[str, ...]:
    """The one column that is left, or several that are one-hot, or are targets without names."""
    is_regression = options.task == "regression"
    if rest[1:] and is_regression and not origin(table).has_header:
        return tuple(rest)
    if rest[1:] and not is_regression:
        if zeros_and_ones(table, rest) is not None:
            return tuple(rest)
        rest = rest[1:] if id_ is None and table[rest[0]].is_unique else rest
    if len(rest) != 1:
        raise QlegoError(
            f"{origin(table).source} has the columns {quoted(table.columns, 12)}. Name the one "
            f"that holds the labels with {setting('label_column')}."
        )
    return tuple(rest)


def _split_at_spaces(table: pd.DataFrame, raw: RawData) -> pd.DataFrame:
    """Lines such as 'peak1 bound' as two columns. 'single dot' is one label, since it's no id."""
    if table.shape[1] > 1 or raw.names is None:
        return table
    lines, places, ids = text(table.iloc[:, 0]).tolist(), table.index, set(raw.names)
    if origin(table).has_header and table.columns[0].partition(" ")[0] in ids:
        lines, places = [table.columns[0], *lines], places.insert(0, places[0] - 1)
    firsts, rests = zip(*([*line.split(maxsplit=1), "", ""][:2] for line in lines), strict=True)
    if not any(rests) or ids.isdisjoint(firsts):
        return table
    return as_frame({"1": firsts, "2": rests}, origin(table).source, in_file=True).set_axis(places)


def _spelt(names: Array) -> list[tuple[object, ...]]:
    """All the names, in each spelling."""
    spellings = {name: _spellings(name) for name in set(map(str, names))}
    return list(zip(*(spellings[str(name)] for name in names), strict=True))


def _spellings(name: str) -> tuple[object, ...]:
    """Ways to refer to a sample, the most exact first."""
    path = PurePosixPath(tidy(name).replace("\\", "/").removeprefix(">"))
    is_file = path.suffix[1:2].isalpha() and choosing.by_ending(Path(path.name))
    stem = path.stem if is_file else path.name
    return name, str(path), path.name, meaning(stem), meaning(path.name.partition(" ")[0])


def _match_ids(
    raw: RawData, table: pd.DataFrame, columns: list[str], rival: RawData | None
) -> tuple[str | None, Ints | None]:
    """The column that names the samples, and each sample's place in the table."""
    if raw.names is None:
        return None, None
    ours = _spelt(raw.names)
    others = _spelt(rival.names) if rival and rival.names is not None else [()] * len(ours)
    # A loose spelling counts only while it tells samples apart, and test/1.png from train/1.png.
    ways = [
        way
        for way, (own, other) in enumerate(zip(ours, others, strict=True))
        if len(set(own)) == len(set(ours[0]))
        and 2 * len(set(own) & set(other)) <= min(len(own), len(other))
    ]
    for column in columns if ways else ():
        theirs = _spelt(text(table[column]))
        pairs = [(ours[way], theirs[way]) for way in ways]
        samples, listed = max(pairs, key=lambda pair: len(set(pair[0]) & set(pair[1])))
        if not set(samples) & set(listed) or 2 * len(set(listed)) <= len(listed):
            continue
        if list(samples) == list(listed):
            return column, np.arange(len(raw))
        return column, _places(raw, table, column, samples, listed)
    return None, None


def _row_numbers(
    raw: RawData, table: pd.DataFrame, columns: list[str], options: ReadOptions
) -> tuple[str | None, Ints | None]:
    """The same, where the ids are the samples' row numbers, from 0 or 1, in another order."""
    source = origin(table).source
    first = [name for name in columns if name == table.columns[0] and table.shape[1] > 1]
    for name in (*id_columns(table, columns), *first):
        ids = [meaning(cell) for cell in text(table[name])]
        numbers = set(ids) if len(ids) == len(raw) else set()
        is_numbering = numbers in (set(range(len(raw))), set(range(1, len(raw) + 1)))
        if not is_numbering or ids == sorted(ids):
            continue
        if name.startswith("Unnamed: "):
            raise QlegoError(
                f"{source} starts with pandas' index, out of order, which may or may not be the "
                f"rows of {raw.source}. If it is, give that column the header 'id'. If the labels "
                "are in the samples' order already, save them with index=False."
            )
        options.progress.note(f"{source}: {name!r} gives each label's row in {raw.source}.")
        return name, np.argsort(ids)
    return None, None


def _places(
    raw: RawData, table: pd.DataFrame, column: str, samples: Sequence[Any], listed: Sequence[Any]
) -> Ints:
    places: dict[object, int] = {}
    columns = [text(table[name]) for name in table.columns]
    for place, name in enumerate(listed):
        first = places.setdefault(name, place)
        if first != place and any(cells[first] != cells[place] for cells in columns):
            raise QlegoError(
                f"{where(table[column], table.index[place])}: {name!r} is also in row "
                f"{table.index[first]}, with other values. Keep one."
            )
    if missing := raw.ids[[name not in places for name in samples]].tolist():
        raise QlegoError(
            f"{origin(table).source} has no label for {count(len(missing), 'sample')} of "
            f"{raw.source}: {quoted(missing)}. Add them to its column {column!r}, or remove them."
        )
    return np.array([places[name] for name in samples])


def _check_order(
    raw: RawData, table: pd.DataFrame, others: list[str], options: ReadOptions, in_order: bool
) -> None:
    """Refuse to take labels in order where the file seems to mean them by id."""
    source = origin(table).source
    ids = {name: list(map(meaning, text(table[name]))) for name in id_columns(table, others)}
    is_text = any(isinstance(id_, str) for column in ids.values() for id_ in column)
    if not in_order or (raw.names is not None and (is_text or Path(raw.source).is_dir())):
        raise QlegoError(
            f"No column of {source} has the ids of {raw.source}, such as "
            f"{quoted(raw.ids[:2].tolist())}. Give a column of ids beside the labels."
        )
    if len(table) != len(raw):
        header = f" below the header {table.columns[0]!r}" if origin(table).has_header else ""
        raise QlegoError(
            f"{source} has {count(len(table), 'label')}{header}, but {raw.source} has "
            f"{count(len(raw), 'sample')}. Give one for each, under the header 'label'."
        )
    if ids and not is_text and all(column != sorted(column) for column in ids.values()):
        options.progress.warn(
            f"{source}: the labels are taken in the order of its rows, which isn't that "
            f"of its column {quoted(ids)}. If the samples are in that column's order, sort by it."
        )
