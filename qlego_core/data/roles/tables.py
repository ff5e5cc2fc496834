"""What each column of a table is for: the label, the group, the time, the id or the samples."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from qlego_core._util.arrays import Array, Floats
from qlego_core._util.errors import QlegoError
from qlego_core._util.wording import setting
from qlego_core.data import words
from qlego_core.data.kinds import kind_of
from qlego_core.data.labels import labels_from_text
from qlego_core.data.raw import RawData, ReadOptions
from qlego_core.data.roles import contents
from qlego_core.data.roles.ids import best_id, id_columns
from qlego_core.data.spellings import category_names, meaning, respell
from qlego_core.data.tabular import codes, dates, frames, summary
from qlego_core.data.tabular.frames import origin, text
from qlego_core.data.tabular.totals import without_totals
from qlego_core.data.words import LABEL_NAMES, count, find_name, listed_names, quoted, rows

_FEW_CLASSES = 20


def from_table(given: Any, source: str, options: ReadOptions, *, in_file: bool) -> RawData:
    """From anything that makes a DataFrame. Rows of totals and rows without a label are left out.

    A reader's `attrs` may say which column its format keeps the `label`, `id` or `samples` in,
    that it is `sparse`, so that the columns it lacks are zeros, and what kind its `rows` are.
    """
    declared = getattr(given, "attrs", {}) if in_file else {}
    if declared.get("sparse"):
        given = given.reindex(columns=[*dict.fromkeys([*given, *options.features])], fill_value=0.0)
    frame = frames.as_frame(given, source, in_file=in_file)
    if in_file or options.kind is None:
        frame = without_totals(frame, options.progress)
    names = tuple(frame.columns)
    if options.kind is None:
        codes.check_columns(options.missing, names, source)
    features = set(words.matched_names(options.features, names).values())
    free = [name for name in names if name not in features]
    if not origin(frame).has_header and len(names) == len(options.features):
        free = []
    fields = _label_columns(frame, free, declared.get("label"), options)
    size = len(frame)
    if fields and options.labelled:
        frame = _labelled_rows(frame, fields, options)
    group, time = (
        find_name([name], names) if name else None
        for name in (options.group_column, options.named_time)
    )
    for role, name in (("group", group), ("time", time)):
        if name in fields:
            raise QlegoError(f"The column {name!r} can't be both the label and the {role}.")
    label_role = "target" if options.task == "regression" else "label"
    roles = {name: role for name, role in ((time, "time"), (group, "group")) if name}
    roles |= dict.fromkeys(fields, label_role if options.labelled else "unused")

    rest = [name for name in free if name not in roles]
    used = set(listed_names(options.use_columns or "", names).values())
    dropped = set(listed_names(options.drop_columns or "", rest).values())
    chosen = [name for name in rest if name not in dropped and (not used or name in used)]
    tops = {name: top for name in rest if (top := frames.top_words(frame[name]))}
    dated = {} if "samples" in declared else dates.find_dates(frame, rest, tops, options)
    roles |= dict.fromkeys(set(rest).difference(chosen), "dropped")
    roles |= {name: "date" for name in dated if name not in used or name in tops}
    chosen = [name for name in chosen if name not in roles]
    kind, column = contents.sample_column(frame, chosen, tops, declared.get("samples"), options)
    ids = id_columns(frame, [n for n in rest if n != column and n not in used and n not in dated])
    roles = dict.fromkeys(ids, "id") | roles
    id_ = declared.get("id") or best_id(frame, ids)

    times = {time: dates.times_of(frame[time])} if time else dated
    if not (options.time_column or "samples" in declared):
        times |= dates.find_axes(frame, [n for n in rest if n not in tops and n not in dated])
    raw = RawData(
        source=source,
        kind="table",
        content=frame,
        labels=labels_of(frame, fields, options) if fields and options.labelled else None,
        names=None if id_ is None else text(frame[id_], as_is=True).astype(str),
        groups=None if group is None else groups_of(frame[group], options),
        times={name: values for name, values in times.items() if values is not None},
        rows=frame.index.to_numpy() if in_file and "id" not in declared else None,
        columns=names,
        label_choices=names,
        label_columns=fields,
        roles=roles,
        unlabelled=size - len(frame),
    )
    of_rows = kind_of(options.kind or options.wanted or declared.get("rows", "table"))
    if column is None and of_rows.takes_numbers:
        return contents.with_rows(raw, of_rows, options)
    if column is None:
        return raw
    spare = [name for name in chosen if name not in (column, id_)]
    if "samples" not in declared and options.kind is None:
        summary.report(raw, dict.fromkeys(spare, "unused") | roles | {column: "samples"}, options)
    # A format's own fields, such as those of FASTA's titles, are offered only as classes.
    cells = {
        n: text(frame[n]).tolist() for n in (*spare, *(fields if "samples" in declared else ()))
    }
    most = min(_FEW_CLASSES, max(2, len(raw) // 2))
    raw = replace(raw, few_valued={n: c for n, c in cells.items() if 1 < len(set(c)) <= most})
    if "samples" in declared:
        offered = (name for name in names if name in (*fields, group, *raw.few_valued))
        raw = replace(raw, label_choices=tuple(offered))
    return contents.with_samples(raw, frame[column], kind, options)


def _label_columns(
    frame: pd.DataFrame, free: list[str], usual: str | None, options: ReadOptions
) -> tuple[str, ...]:
    """The column that the format keeps its label in counts unless it can't hold classes."""
    is_usual = usual in free and options.label_names == LABEL_NAMES
    if usual and is_usual and (options.task == "regression" or frames.is_categorical(frame[usual])):
        return (usual,)
    return options.label_columns(free)


def _labelled_rows(
    frame: pd.DataFrame, fields: tuple[str, ...], options: ReadOptions
) -> pd.DataFrame:
    blank, label = unlabelled_rows(frame, fields, options), ",".join(fields)
    source = origin(frame).source
    if blank.all():
        raise QlegoError(f"{source}: the label column {label!r} is blank in every row.")
    if not blank.any():
        return frame
    options.progress.warn(
        f"{source}: skipped {count(blank.sum(), 'row')} with no label in {label!r} "
        f"({rows(frame.index[blank].tolist())})."
    )
    return frame[~blank]


def unlabelled_rows(frame: pd.DataFrame, fields: tuple[str, ...], options: ReadOptions) -> Array:
    """Which rows lack a label."""
    blank = np.zeros(len(frame), bool)
    for name in fields:
        if options.task == "regression":
            found = frames.parsed(frame[name], codes.codes_of(name, options.missing))
            blank |= np.isnan(found.values) & ~found.words
        else:
            own = codes.codes_of(name, options.missing, own=True)
            blank |= frames.without_codes(frame[name], own) == ""
    return blank


def labels_of(frame: pd.DataFrame, fields: tuple[str, ...], options: ReadOptions) -> Array:
    """Targets, the classes in one column, or the class whose column holds each row's 1."""
    if options.task == "regression":
        return np.column_stack([_targets(frame[name]) for name in fields])
    if len(fields) == 1:
        return labels_from_text(text(frame[fields[0]]).tolist())
    flags = zeros_and_ones(frame, fields)
    odd = frame.index if flags is None else frame.index[flags.sum(axis=1) != 1]
    if flags is None or len(odd):
        raise QlegoError(
            f"{origin(frame).source}: the columns {quoted(fields)} are not one-hot in "
            f"{rows(odd.tolist())}. Give each sample one class, or for several targets, "
            f"{setting('task', 'regression')}."
        )
    names = fields if origin(frame).has_header else tuple(map(str, range(len(fields))))
    return labels_from_text([names[n] for n in flags.argmax(axis=1)])


def _targets(column: pd.Series) -> Floats:
    found = frames.parsed(column)
    if found.words.mean() > 0.5:
        raise QlegoError(
            f"{origin(column).source}: regression needs numbers, and {column.name!r} holds text "
            f"such as {text(column)[found.words][0][:40]!r}. For classes, leave out "
            f"{setting('task', 'regression')}."
        )
    return frames.checked_numbers(column, found)


def zeros_and_ones(frame: pd.DataFrame, names: Sequence[str]) -> Array | None:
    """The columns' values, if each is 0 or 1."""
    cells = np.column_stack([text(frame[name]).tolist() for name in names])
    distinct, places = np.unique(cells, return_inverse=True)
    values = [meaning(cell) for cell in distinct.tolist()]
    return np.array(values, int)[places].reshape(cells.shape) if set(values) <= {0, 1} else None


def groups_of(column: pd.Series, options: ReadOptions) -> Array:
    cells = text(column)
    if len(blank := column.index[cells == ""]):
        raise QlegoError(
            f"{frames.where(column, blank[0])}: the group is blank. Give each row one."
        )
    what = f"{origin(column).source}: the groups"
    groups = category_names(respell(cells, what, options.progress))
    return np.array([groups[cell] for cell in cells.tolist()])
