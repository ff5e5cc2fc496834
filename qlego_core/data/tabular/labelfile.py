"""The file that --labels names: labels in the samples' order, or beside their ids."""

from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd

from qlego_core._util.arrays import Ints
from qlego_core._util.errors import QlegoError
from qlego_core.data import files
from qlego_core.data.labels import labels_from_text, meaning
from qlego_core.data.part import Part, Wanted
from qlego_core.data.tabular.grid import TEXT, Table
from qlego_core.data.tabular.tables import groups_of, id_columns, open_table
from qlego_core.data.words import count, find_name, quoted, tidy


def read_label_table(path: Path, wanted: Wanted) -> Table:
    if files.format_of(path) not in ("text", "excel", "parquet"):
        raise QlegoError(f"--labels takes a .npy, .csv, .tsv, .txt or .xlsx file, not {path}.")
    return open_table(path, wanted)


def labelled_by(part: Part, table: Table, wanted: Wanted, *, in_order: bool) -> Part:
    """`in_order` allows the file's rows to be taken as the samples', where no ids are shared."""
    table = _split_at_spaces(table, part)
    group = find_name([wanted.group_name], table.names) if wanted.group_name else None
    label = named = find_name(wanted.label_names, table.names)
    others = [name for name in table.names if name not in (label, group)]
    id_, places = _match_ids(part, table, others)
    if label is None:
        ids = id_columns(table, others) if id_ is None else [id_]
        rest = [name for name in others if name not in ids]
        if len(rest) == 2 and id_ is None and table.frame[rest[0]].is_unique:
            rest = rest[1:]
        if len(rest) != 1:
            raise QlegoError(
                f"{table.source} has the columns {quoted(table.names, 12)}. Name the one that "
                "holds the labels with --label-column."
            )
        label = rest[0]
    if places is None:
        _check_order(part, table, [name for name in others if name != label], wanted, in_order)
        places = np.arange(len(part))
    elif (spare := table.shape[0] - len(set(places.tolist()))) and in_order:
        wanted.progress.note(
            f"{table.source}: {count(spare, 'row')} name no sample of {part.source}."
        )
    table = replace(table, frame=table.frame.iloc[places])
    cells = table.text(label)
    if len(blank := cells.index[cells == ""]):
        raise QlegoError(f"{table.where(label, blank[0])}: the label is blank. Fill it in.")
    return replace(
        part,
        labels=labels_from_text(cells.tolist(), table.source, wanted.progress),
        groups=part.groups if group is None else groups_of(table, group),
        fields=table.names,
        label_field=named,
    )


def _split_at_spaces(table: Table, part: Part) -> Table:
    """Lines such as 'peak1 bound' as two columns. 'single dot' is one label, since it's no id."""
    if table.shape[1] > 1 or part.names is None:
        return table
    lines = table.text(table.names[0])
    if table.has_header and table.names[0].split()[0] in part.names:
        lines = pd.concat([pd.Series({lines.index[0] - 1: table.names[0]}, dtype=TEXT), lines])
    words = lines.str.split(n=1, expand=True)
    if words.shape[1] < 2 or not words[0].isin(part.names).any():
        return table
    return replace(table, frame=words.fillna("").set_axis(["1", "2"], axis=1))


def _spellings(name: str) -> tuple[object, ...]:
    """Ways to refer to a sample, the most exact first."""
    path = PurePosixPath(tidy(name).replace("\\", "/").removeprefix(">"))
    stem = path.stem if files.format_of(Path(path.name)) else path.name
    return name, str(path), path.name, meaning(stem), meaning(path.name.partition(" ")[0])


def _match_ids(part: Part, table: Table, columns: list[str]) -> tuple[str | None, Ints | None]:
    """The column that names the samples, and each sample's place in the table."""
    if part.names is None:
        return None, None
    ours = [str(name) for name in part.names.tolist()]
    for column in columns:
        theirs = table.text(column).tolist()
        pairs = [(ours, theirs)]
        if not set(ours) <= set(theirs):
            pairs = list(zip(*(zip(*map(_spellings, n)) for n in (ours, theirs))))  # noqa: B905
        # A loose spelling counts only while it still tells the samples apart.
        pairs = [(a, b) for a, b in pairs if len(set(a)) == len(set(ours))]
        samples, listed = max(pairs, key=lambda pair: len(set(pair[0]) & set(pair[1])))
        if not set(samples) & set(listed) or 2 * len(set(listed)) <= len(listed):
            continue
        if list(samples) == list(listed):
            return column, np.arange(len(ours))
        return column, _places(part, table, column, samples, listed)
    return None, None


def _places(part: Part, table: Table, column: str, samples: list[str], listed: list[str]) -> Ints:
    places: dict[str, int] = {}
    for place, name in enumerate(listed):
        first = places.setdefault(name, place)
        if first != place and not table.frame.iloc[first].equals(table.frame.iloc[place]):
            raise QlegoError(
                f"{table.where(column, table.frame.index[place])}: {name!r} is also in row "
                f"{table.frame.index[first]}, with other values. Keep one."
            )
    if missing := [
        id_ for id_, n in zip(part.ids.tolist(), samples, strict=True) if n not in places
    ]:
        raise QlegoError(
            f"{table.source} has no label for {count(len(missing), 'sample')} of {part.source}: "
            f"{quoted(missing)}. Add them to its column {column!r}, or remove those samples."
        )
    return np.array([places[name] for name in samples])


def _check_order(
    part: Part, table: Table, others: list[str], wanted: Wanted, in_order: bool
) -> None:
    """Refuse to take labels in order where the file seems to mean them by id."""
    ids = {name: list(map(meaning, table.text(name))) for name in id_columns(table, others)}
    is_text = any(isinstance(id_, str) for column in ids.values() for id_ in column)
    if not in_order or (part.names is not None and (is_text or Path(part.source).is_dir())):
        raise QlegoError(
            f"No column of {table.source} has the ids of {part.source}, such as "
            f"{quoted(part.ids[:2].tolist())}. Give a column of ids beside the labels."
        )
    if table.shape[0] != len(part):
        header = f" below the header {table.names[0]!r}" if table.has_header else ""
        raise QlegoError(
            f"{table.source} has {count(table.shape[0], 'label')}{header}, but {part.source} has "
            f"{count(len(part), 'sample')}. Give one for each, under the header 'label'."
        )
    if ids and not is_text and all(column != sorted(column) for column in ids.values()):
        wanted.progress.warn(
            f"{table.source}: the labels are taken in the order of its rows, which isn't the order "
            f"of its column {quoted(ids)}. If the samples are in that column's order, sort by it."
        )
