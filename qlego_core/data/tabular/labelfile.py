"""The file that --labels names: labels in the samples' order, or beside their ids."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np

from qlego_core._util.arrays import Array, Ints
from qlego_core._util.errors import QlegoError
from qlego_core._util.wording import setting
from qlego_core.data import readers
from qlego_core.data.labels import meaning
from qlego_core.data.piece import Piece, Wanted
from qlego_core.data.tabular import formats
from qlego_core.data.tabular.table import Table, table_from_frame
from qlego_core.data.tabular.tables import (
    every_label,
    groups_of,
    id_columns,
    zeros_and_ones,
)
from qlego_core.data.words import count, find_name, quoted, tidy


def read_label_table(path: Path, wanted: Wanted) -> Table:
    reader = readers.choose(path, lambda info: info.kind == "table" and not info.one_sample)
    if reader is None and readers.by_ending(path) and not readers.read_as(path):
        raise QlegoError(f"{setting('labels')} takes a file of arrays or a table, not {path}.")
    table = readers.call(reader, path, wanted) if reader else formats.read_text(path, wanted)
    return table if isinstance(table, Table) else table_from_frame(table, str(path), in_file=True)


def labelled_by(
    piece: Piece, table: Table, wanted: Wanted, *, in_order: bool, train: Piece | None = None
) -> Piece:
    """`in_order` allows the file's rows to be taken as the samples', where no ids are shared.

    A test split that the file doesn't list apart from `train` is left without labels.
    """
    table = _split_at_spaces(table, piece)
    group = find_name([wanted.group_name], table.names) if wanted.group_name else None
    fields = named = wanted.label_columns(table.names)
    others = [name for name in table.names if name not in (*fields, group)]
    rival = train if piece.split == "test" and train is not piece else None
    id_, places = _match_ids(piece, table, others, rival)
    if places is None and rival is not None:
        return piece
    if not fields:
        ids = id_columns(table, others) if id_ is None else [id_]
        fields = _unnamed_labels(table, [name for name in others if name not in ids], id_, wanted)
    if places is None:
        _check_order(
            piece, table, [name for name in others if name not in fields], wanted, in_order
        )
        places = np.arange(len(piece))
    elif (spare := table.shape[0] - len(set(places.tolist()))) and in_order:
        wanted.progress.note(
            f"{table.source}: {count(spare, 'row')} name no sample of {piece.source}."
        )
    table = table.take(places)
    return replace(
        piece,
        labels=every_label(table, fields, wanted),
        groups=piece.groups if group is None else groups_of(table, group),
        fields=table.names,
        label_fields=named,
    )


def _unnamed_labels(
    table: Table, rest: list[str], id_: str | None, wanted: Wanted
) -> tuple[str, ...]:
    """The one column that is left, or several that are one-hot, or are targets without names."""
    is_regression = wanted.task == "regression"
    if len(rest) > 1 and (
        not table.has_header if is_regression else zeros_and_ones(table, rest) is not None
    ):
        return tuple(rest)
    if (
        len(rest) == 2
        and id_ is None
        and table.distinct(rest[0]) == table.shape[0]
        and not is_regression
    ):
        rest = rest[1:]
    if len(rest) != 1:
        raise QlegoError(
            f"{table.source} has the columns {quoted(table.names, 12)}. Name the one that "
            f"holds the labels with {setting('label_column')}."
        )
    return tuple(rest)


def _split_at_spaces(table: Table, piece: Piece) -> Table:
    """Lines such as 'peak1 bound' as two columns. 'single dot' is one label, since it's no id."""
    if table.shape[1] > 1 or piece.names is None:
        return table
    lines, places, ids = table.text(table.names[0]).tolist(), table.rows, set(piece.names)
    if table.has_header and table.names[0].partition(" ")[0] in ids:
        lines, places = [table.names[0], *lines], np.insert(places, 0, places[0] - 1)
    firsts, rests = zip(*([*line.split(maxsplit=1), "", ""][:2] for line in lines), strict=True)
    if not any(rests) or ids.isdisjoint(firsts):
        return table
    return replace(
        table_from_frame({"1": firsts, "2": rests}, table.source, in_file=True), rows=places
    )


def _spelt(names: Array) -> list[tuple[object, ...]]:
    """All the names, in each spelling."""
    spellings = {name: _spellings(name) for name in set(map(str, names))}
    return list(zip(*(spellings[str(name)] for name in names), strict=True))


def _spellings(name: str) -> tuple[object, ...]:
    """Ways to refer to a sample, the most exact first."""
    path = PurePosixPath(tidy(name).replace("\\", "/").removeprefix(">"))
    stem = (
        path.stem
        if path.suffix[1:2].isalpha() and readers.by_ending(Path(path.name))
        else path.name
    )
    return name, str(path), path.name, meaning(stem), meaning(path.name.partition(" ")[0])


def _match_ids(
    piece: Piece, table: Table, columns: list[str], rival: Piece | None
) -> tuple[str | None, Ints | None]:
    """The column that names the samples, and each sample's place in the table."""
    if piece.names is None:
        return None, None
    ours = _spelt(piece.names)
    others = _spelt(rival.names) if rival and rival.names is not None else [()] * len(ours)
    # A loose spelling counts only while it tells samples apart, and test/1.png from train/1.png.
    ways = [
        way
        for way, (own, other) in enumerate(zip(ours, others, strict=True))
        if len(set(own)) == len(set(ours[0]))
        and 2 * len(set(own) & set(other)) <= min(len(own), len(other))
    ]
    for column in columns if ways else ():
        theirs = _spelt(table.text(column))
        pairs = [(ours[way], theirs[way]) for way in ways]
        samples, listed = max(pairs, key=lambda pair: len(set(pair[0]) & set(pair[1])))
        if not set(samples) & set(listed) or 2 * len(set(listed)) <= len(listed):
            continue
        if list(samples) == list(listed):
            return column, np.arange(len(piece))
        return column, _places(piece, table, column, samples, listed)
    return None, None


def _places(
    piece: Piece, table: Table, column: str, samples: Sequence[object], listed: Sequence[object]
) -> Ints:
    places: dict[object, int] = {}
    texts = [table.text(name) for name in table.names]
    for place, name in enumerate(listed):
        first = places.setdefault(name, place)
        if first != place and any(text[first] != text[place] for text in texts):
            raise QlegoError(
                f"{table.where(column, table.rows[place])}: {name!r} is also in row "
                f"{table.rows[first]}, with other values. Keep one."
            )
    if missing := [
        id_ for id_, n in zip(piece.ids.tolist(), samples, strict=True) if n not in places
    ]:
        raise QlegoError(
            f"{table.source} has no label for {count(len(missing), 'sample')} of {piece.source}: "
            f"{quoted(missing)}. Add them to its column {column!r}, or remove those samples."
        )
    return np.array([places[name] for name in samples])


def _check_order(
    piece: Piece, table: Table, others: list[str], wanted: Wanted, in_order: bool
) -> None:
    """Refuse to take labels in order where the file seems to mean them by id."""
    ids = {name: list(map(meaning, table.text(name))) for name in id_columns(table, others)}
    is_text = any(isinstance(id_, str) for column in ids.values() for id_ in column)
    if not in_order or (piece.names is not None and (is_text or Path(piece.source).is_dir())):
        raise QlegoError(
            f"No column of {table.source} has the ids of {piece.source}, such as "
            f"{quoted(piece.ids[:2].tolist())}. Give a column of ids beside the labels."
        )
    if table.shape[0] != len(piece):
        header = f" below the header {table.names[0]!r}" if table.has_header else ""
        raise QlegoError(
            f"{table.source} has {count(table.shape[0], 'label')}{header}, but {piece.source} has "
            f"{count(len(piece), 'sample')}. Give one for each, under the header 'label'."
        )
    if ids and not is_text and all(column != sorted(column) for column in ids.values()):
        wanted.progress.warn(
            f"{table.source}: the labels are taken in the order of its rows, which isn't the order "
            f"of its column {quoted(ids)}. If the samples are in that column's order, sort by it."
        )
