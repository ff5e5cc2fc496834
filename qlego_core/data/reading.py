"""Reading what the data flags or a Python caller give: for training, or for a trained run."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from qlego_core import registry
from qlego_core._util.errors import QlegoError, unknown
from qlego_core._util.progress import SILENT, Progress
from qlego_core._util.wording import setting
from qlego_core.data import flags, matching
from qlego_core.data.corpus import Corpus, build, windowed
from qlego_core.data.kinds import kind_of
from qlego_core.data.labels import labels_from_array
from qlego_core.data.raw import RawData, ReadOptions
from qlego_core.data.roles.values import from_python, times_in
from qlego_core.data.samples import as_array
from qlego_core.data.schema import Forecast, Schema
from qlego_core.data.spec import DataSpec, Task
from qlego_core.data.spellings import respell
from qlego_core.protocols.dataset import Dataset, as_objects
from qlego_core.registry.records import DATA_KINDS


def read(spec: DataSpec, seed: int, progress: Progress = SILENT, feature: object = None) -> Corpus:
    """Everything labelled that the flags name. `seed` seeds built-in sets and shuffles.

    Where `feature` names a block for time series, say, rows of numbers are read as those.
    """
    options = ReadOptions(
        task=spec.task, wanted=next(iter(_inputs(feature)), None), progress=progress
    )
    options = replace(options.with_flags(spec), forecast=Forecast.of(spec))
    raws = flags.read_data(spec, seed, options)
    if raws[0].split not in (None, "train"):
        raise QlegoError(f"{spec.data} has splits, but none called train. Add or rename one.")
    if spec.test_data is None:
        raws = flags.with_test_split(raws, progress)
    elif any(raw.split == "test" for raw in raws):
        raise QlegoError(f"{spec.data} has its own test split. Leave out {setting('test_data')}.")
    first, y = raws[0], raws[0].labels
    if spec.task == "classification" and y is not None and isinstance(y[0], str):
        spelt = respell(y, f"{first.source}: the labels", progress)
        if len(set(spelt.values())) < len(spelt):
            raws[0] = replace(first, labels=as_objects([spelt[label] for label in y]))
    corpus = build(raws, spec.data, options, partial(flags.read_test_data, spec, seed, first))
    source = spec.data if spec.test_data is None else f"{spec.data} and {spec.test_data}"
    progress.note(f"Read {source}: {corpus.summary()}.")
    return corpus


def from_arrays(
    x: Any,
    y: Any,
    groups: Any = None,
    *,
    task: Task = "classification",
    feature: object = None,
    time: Any = None,
    missing: Any = None,
    progress: Progress = SILENT,
) -> Corpus:
    """Samples from Python: an array, a DataFrame, strings, or the paths of files.

    Where `feature` names a block that takes one kind of data, and a plugin's, `x` is of that kind.
    `time` names a column of `x`, or has a date or a number for each sample, or is "none".
    """
    options = ReadOptions(
        label_names=(),
        task=task,
        time_column=time if time is None or isinstance(time, str) else "none",
        missing=None if missing is None else ",".join(map(str, np.ravel(missing))),
        kind=only_kind(feature),
        progress=progress,
    )
    raw = from_python(x, options)
    if options.named_time and not raw.times:
        raise unknown("time column", options.named_time, raw.columns)
    if not (time is None or isinstance(time, str)):
        raw = replace(raw, times={"time": times_in(np.asarray(time), "time")})
        options = replace(options, time_column="time")
    elif time is None and hasattr(getattr(x, "index", None), "asi8"):
        # pandas' dates, periods and durations, whose blank is the least integer.
        times = np.where(x.index.isna(), np.nan, x.index.asi8)
        raw = replace(raw, times={str(x.index.name or "index"): times, **raw.times})
    labels = labels_from_array(as_array(y, "y"), "y", task, as_given=True)
    if groups is not None:
        groups = as_array(groups, "groups").ravel()
        groups = groups.astype(str) if groups.dtype == object else groups
    names = getattr(y, "columns", [getattr(y, "name", None)]) if task == "regression" else ()
    fields = tuple(name for name in names if isinstance(name, str))
    raw = replace(raw, labels=labels, groups=groups, label_columns=fields)
    return build([raw], "y", options)


def read_like(
    spec: DataSpec, schema: Schema, seed: int, progress: Progress = SILENT, *, labelled: bool
) -> Dataset:
    """Data for a trained run. With `labelled`, data that has a test split gives only that."""
    if spec.test_data is not None:
        raise QlegoError(
            f"{setting('test_data')} is for training. Give the data to use as {setting('data')}."
        )
    options = _like(schema, progress, labelled=labelled).with_flags(spec)
    raws = flags.read_data(spec, seed, options)
    if labelled:
        raws = flags.held_out(raws, progress)
    raws = windowed(raws, options)
    data = _dataset_like(raws, schema, options)
    # A text column is one feature to the user, however many it becomes.
    shape = (len(data), len(schema.columns)) if schema.columns else data.x.shape
    progress.note(f"Read {spec.data}: {kind_of(data.kind).describe(shape)}.")
    if not labelled:
        return data
    y = matching.joined_labels(raws, schema.labels, schema.task)
    return replace(data, y=y, groups=matching.joined_groups(raws))


def arrays_like(x: Any, schema: Schema) -> Dataset:
    """Unlabelled samples from Python, for a trained run."""
    options = _like(schema, SILENT, labelled=False)
    raw = from_python([x] if isinstance(x, str | Path) else x, options)
    return _dataset_like(windowed([raw], options), schema, options)


def _dataset_like(raws: list[RawData], schema: Schema, options: ReadOptions) -> Dataset:
    x = matching.like(raws, schema, options)
    ids = matching.joined_ids(raws)
    ids = ids if len(ids) == x.shape[0] else np.arange(x.shape[0])  # an array was one image
    return Dataset(kind=schema.kind, x=x, labels=schema.labels, ids=ids)


def only_kind(feature: object) -> str | None:
    inputs = _inputs(feature)
    return inputs[0] if len(inputs) == 1 and inputs[0] not in DATA_KINDS else None


def _inputs(feature: object) -> tuple[str, ...]:
    return registry.find("feature", feature).inputs if isinstance(feature, str) else ()


def _like(schema: Schema, progress: Progress, *, labelled: bool) -> ReadOptions:
    base = ReadOptions(
        task=schema.task, missing=schema.missing, labelled=labelled, progress=progress
    )
    if forecast := schema.forecast:
        time, group = forecast.time_column, forecast.group_column
        base = replace(base, forecast=forecast, time_column=time, group_column=group)
    features = (column.name for column in schema.columns)
    return base.like(schema.kind, schema.label_column, schema.text_column, features)
