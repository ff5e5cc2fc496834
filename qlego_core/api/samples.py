"""The samples of a study that are passed in memory."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from qlego_core._util.errors import QlegoError, unknown
from qlego_core._util.progress import Progress
from qlego_core.data.corpus import FREE, TEST, Corpus
from qlego_core.data.reading import from_arrays
from qlego_core.data.spec import DataSpec
from qlego_core.runs.config import IN_PYTHON, RunConfig


def given_corpus(
    x: Any, y: Any, groups: Any, time: Any, settings: dict[str, Any], progress: Progress
) -> Corpus | None:
    """The samples if they were passed in memory. `settings` then name them as such."""
    if x is not None and "data" in settings:
        raise QlegoError("Give the samples as X and y, or as data=, but not both.")
    if isinstance(x, str | os.PathLike):
        settings["data"], x = x, None
    if x is None and not hasattr(settings.get("data"), "columns"):
        if y is not None or groups is not None:
            raise QlegoError("y and groups go with X. A file has label_column= and group_column=.")
        if time is not None:
            if not isinstance(time, str):
                raise QlegoError("For data that is read from a file, time= names a column.")
            settings["time_column"] = time
        return None
    x = settings["data"] if x is None else x
    if y is None and not (hasattr(x, "columns") and "label_column" in settings):
        raise QlegoError("Give the labels as y, or name a DataFrame's column with label_column=.")
    test, fixed = settings.pop("test_data", None), None
    if test is not None:
        x, y, fixed = _with_test(x, y, test)
    if y is None:
        x, y, groups = _from_columns(x, groups, settings)
    column, missing = settings.pop("time_column", None), settings.pop("missing", None)
    for name in sorted(settings.keys() & DataSpec.model_fields.keys() - {"data", "task"}):
        raise QlegoError(f"{name}= is for data that is read from a file. Leave it out.")
    if groups is not None and fixed is not None and len(groups) != len(fixed):
        raise QlegoError("With test_data=, groups= names the test samples' too, after the others.")
    settings["data"] = IN_PYTHON
    task = RunConfig.from_flags({"task": settings.get("task")}).data.task
    corpus = from_arrays(
        x,
        y,
        groups,
        task=task,
        feature=settings.get("feature"),
        time=column if time is None else time,
        missing=missing,
        progress=progress,
    )
    return corpus if fixed is None else replace(corpus, fixed=fixed)


def _with_test(x: Any, y: Any, test: Any) -> tuple[Any, Any, Any]:
    """The training and the test samples as one, with the place of each."""
    if y is None and hasattr(test, "columns"):
        both = _joined(x, test), None
    elif y is not None and isinstance(test, tuple | list) and len(test) == 2:
        both = _joined(x, test[0]), _joined(y, test[1])
    else:
        raise QlegoError("Give test_data= as the training data is given: (X, y), or a DataFrame.")
    return *both, np.where(np.arange(len(both[0])) < len(x), FREE, TEST)


def _joined(first: Any, second: Any) -> Any:
    if isinstance(first, list | tuple):
        return [*first, *second]
    if np.shape(first)[1:] != np.shape(second)[1:] or (
        set(getattr(first, "columns", ())) != set(getattr(second, "columns", ()))
    ):
        raise QlegoError("test_data= needs the columns, or the shape, of the training data.")
    if hasattr(first, "iloc") and hasattr(second, "iloc"):
        return pd.concat([first, second], ignore_index=True)
    return np.concatenate([first, second])


def _from_columns(table: Any, groups: Any, settings: dict[str, Any]) -> tuple[Any, Any, Any]:
    """A DataFrame's features, labels and groups."""
    label, group = settings.pop("label_column"), settings.pop("group_column", None)
    named = [*np.atleast_1d(label).tolist(), *([] if group is None else [group])]
    for name in (name for name in named if name not in table.columns):
        raise unknown("column", str(name), map(str, table.columns))
    return table.drop(columns=named), table[label], groups if group is None else table[group]
