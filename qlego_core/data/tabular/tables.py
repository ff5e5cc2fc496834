"""What each column of a table is for: the label, the id, the group or the samples."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from qlego_core._util.arrays import Array
from qlego_core._util.errors import QlegoError
from qlego_core._util.wording import setting
from qlego_core.data.labels import labels_from_text, meaning
from qlego_core.data.piece import Piece, Wanted
from qlego_core.data.tabular import contents
from qlego_core.data.tabular.table import Table
from qlego_core.data.words import (
    ID_NAMES,
    LABEL_NAMES,
    count,
    find_name,
    listed_names,
    matched_names,
    name_key,
    quoted,
    rows,
)

_ID_NAME = re.compile(
    r"(?i:(.*[ _.-])?(uu)?id|id[ _.-].*|(sample|row|seq|patient|subject|image)id|unnamed: \d+)"
    r"|.*[a-z]I[dD]"
)
_TEXT_NAMES = ("text", "sentence")
_COUNTER_ROWS = 20  # with fewer rows, 1, 2, 3 and so on could be measurements


def table_piece(table: Table, wanted: Wanted) -> Piece:
    """Rows without a label are left out."""
    features = set(matched_names(wanted.features, table.names).values())
    free = [name for name in table.names if name not in features]
    if not table.has_header and table.shape[1] == len(wanted.features):
        free = []
    fields = wanted.label_columns(free)
    if table.usual_label and wanted.label_names == LABEL_NAMES:
        fields = (table.usual_label,)
    labels = None
    if fields and wanted.labelled:
        table = _labelled_rows(table, fields, wanted)
        labels = labels_of(table, fields, wanted)
    group = find_name([wanted.group_name], table.names) if wanted.group_name else None
    if group in fields:
        raise QlegoError(f"The column {group!r} can't be both the label and the group.")
    rest = [name for name in free if name not in (*fields, group)]
    used = None if wanted.use is None else set(listed_names(wanted.use, table.names).values())
    dropped = set(listed_names(wanted.drop or "", rest).values())
    chosen = [name for name in rest if name not in dropped and (used is None or name in used)]
    kind, column = contents.sample_column(table, chosen, wanted)
    ids = id_columns(table, [name for name in rest if name != column and name not in (used or ())])
    unchosen = set(rest).difference(chosen)
    # Of several ids, such as DeepBind's FoldID and EventID, the one that tells most rows apart.
    ids.sort(key=lambda name: (name_key(name) != "id", name == table.names[0]))
    id_ = max(ids, key=table.distinct, default=None)
    piece = Piece(
        source=table.source,
        kind="table",
        content=replace(
            table, taken=frozenset((*fields, group, *ids, *unchosen)), is_chosen=bool(used)
        ),
        labels=labels,
        names=None if id_ is None else table.text(id_, as_is=True).astype(str),
        groups=None if group is None else groups_of(table, group),
        rows=table.rows if table.in_file else None,
        fields=table.names,
        columns=table.names,
        label_fields=fields,
    )
    if column is None:
        _note_ids(table, [name for name in ids if name not in unchosen], wanted)
        return piece
    if unused := [name for name in chosen if name not in (column, id_)]:
        table.tell(wanted.progress, f"read the samples from {column!r}, not {quoted(unused)}.")
    if kind == "sequence":
        piece = piece.marked({name: table.text(name).tolist() for name in unused}, wanted)
    return contents.with_samples(piece, table, kind, column, wanted)


def _labelled_rows(table: Table, fields: tuple[str, ...], wanted: Wanted) -> Table:
    blank, label = unlabelled(table, fields, wanted), ",".join(fields)
    if blank.all():
        raise QlegoError(f"{table.source}: the label column {label!r} is blank in every row.")
    if not blank.any():
        return table
    wanted.progress.warn(
        f"{table.source}: skipped {count(blank.sum(), 'row')} with no label in {label!r} "
        f"({rows(table.rows[blank].tolist())})."
    )
    return table.take(np.flatnonzero(~blank))


def unlabelled(table: Table, fields: tuple[str, ...], wanted: Wanted) -> Array:
    """Which rows lack a label."""
    if wanted.task == "regression":
        blanks = [np.isnan(values) & ~words for values, words, _ in map(table.parsed, fields)]
    else:
        blanks = [table.text(name) == "" for name in fields]
    found: Array = np.any(blanks, axis=0)
    return found


def every_label(table: Table, fields: tuple[str, ...], wanted: Wanted) -> Array:
    """The labels of samples that are elsewhere, so that no row can be left out."""
    if len(blank := table.rows[unlabelled(table, fields, wanted)]):
        raise QlegoError(
            f"{table.where(','.join(fields), blank[0])}: the label is blank. Fill it in."
        )
    return labels_of(table, fields, wanted)


def labels_of(table: Table, fields: tuple[str, ...], wanted: Wanted) -> Array:
    """Targets, the classes in one column, or the class whose column holds each row's 1."""
    if wanted.task == "regression":
        for name in fields:
            if (words := table.parsed(name)[1]).mean() > 0.5:
                raise QlegoError(
                    f"{table.source}: regression needs numbers, and {name!r} holds text such as "
                    f"{table.text(name)[words][0][:40]!r}. For classes, leave out "
                    f"{setting('task', 'regression')}."
                )
        return np.column_stack([table.numbers(name) for name in fields])
    if len(fields) == 1:
        return labels_from_text(table.text(fields[0]).tolist(), table.source, wanted.progress)
    flags = zeros_and_ones(table, fields)
    odd = table.rows if flags is None else table.rows[flags.sum(axis=1) != 1]
    if flags is None or len(odd):
        raise QlegoError(
            f"{table.source}: the columns {quoted(fields)} are not one-hot in "
            f"{rows(odd.tolist())}. Give each sample one class, or for several targets, "
            f"{setting('task', 'regression')}."
        )
    names = fields if table.has_header else tuple(map(str, range(len(fields))))
    return labels_from_text([names[n] for n in flags.argmax(axis=1)], table.source, wanted.progress)


def zeros_and_ones(table: Table, names: Sequence[str]) -> Array | None:
    """The columns' values, if each is 0 or 1."""
    cells = np.column_stack([table.text(name).tolist() for name in names])
    distinct, places = np.unique(cells, return_inverse=True)
    values = [meaning(cell) for cell in distinct.tolist()]
    return np.array(values, int)[places].reshape(cells.shape) if set(values) <= {0, 1} else None


def groups_of(table: Table, name: str) -> Array:
    cells = table.text(name)
    if len(blank := table.rows[cells == ""]):
        raise QlegoError(f"{table.where(name, blank[0])}: the group is blank. Give each row one.")
    groups = {cell: str(meaning(cell)) for cell in set(cells)}
    return np.array([groups[cell] for cell in cells.tolist()])


def id_columns(table: Table, names: list[str]) -> list[str]:
    """Those of `names` that identify a row rather than describe it."""

    def is_id(name: str) -> bool:
        sure = _ID_NAME.fullmatch(name)
        likely = name_key(name) in ID_NAMES or name[-2:].lower() == "id"
        if not (sure or likely or name == table.names[0]):
            return False
        if name_key(name) in _TEXT_NAMES:
            return False
        cells = table.text(name)
        values = [meaning(cell) for cell in cells[:200]]
        if any(isinstance(value, float) for value in values):
            return False  # a drain current Id, or a refractive index
        if sure or len(set(cells)) < len(cells):
            return bool(sure)
        counts_up = values in (list(range(len(values))), list(range(1, len(values) + 1)))
        is_counter = counts_up and table.in_file and len(cells) >= _COUNTER_ROWS
        if likely and name_key(name) not in ID_NAMES and not isinstance(values[0], str):
            likely = len(cells) >= _COUNTER_ROWS  # PASSENGERID, and seldom lipid
        return likely or (table.shape[1] > 1 and (is_counter or all(map(_is_code, values))))

    return [name for name in names if is_id(name)]


def _is_code(value: object) -> bool:
    """Such as S01 or chr1:100, and unlike 12 mm, a date or a sentence."""
    return isinstance(value, str) and value[:1].isalpha() and value.count(" ") < 4


def _note_ids(table: Table, ids: list[str], wanted: Wanted) -> None:
    if wanted.kind is not None:
        return
    for name in ids:
        advice = "" if table.in_file else " If it is a measurement, give it another name."
        if table.in_file and table.distinct(name) < table.shape[0]:
            advice = (
                f" It repeats: {setting('group_column', name)} keeps each one's rows in one split."
            )
        table.tell(wanted.progress, f"{name!r} is an id, so not a feature.{advice}")
