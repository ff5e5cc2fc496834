"""What goes into the stages of reading, `ReadOptions`, and what comes out of them, `RawData`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from qlego_core._util.arrays import Array, Floats, Ints
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import SILENT, Progress
from qlego_core.data.schema import Forecast
from qlego_core.data.spec import DataSpec, Task
from qlego_core.data.words import LABEL_NAMES, Split, count, listed_names
from qlego_core.protocols.dataset import SampleArray

_FLAGS = ("group_column", "time_column", "text_column", "use_columns", "drop_columns", "missing")


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Each stage takes the columns that it finds, and `flags` reports those that are missing.

    `features` and `kind` are the training data's, when this data must match it. Unless
    `labelled`, a label column is set aside unread. `wanted` is the kind that the user's feature
    block takes first.
    """

    label_names: tuple[str, ...] = LABEL_NAMES
    labelled: bool = True
    task: Task = "classification"
    group_column: str | None = None
    time_column: str | None = None
    text_column: str | None = None
    use_columns: str | None = None
    drop_columns: str | None = None
    missing: str | None = None
    features: tuple[str, ...] = ()
    kind: str | None = None
    wanted: str | None = None
    forecast: Forecast | None = None
    progress: Progress = SILENT

    @property
    def named_time(self) -> str | None:
        """The time column, unless `none` was given in place of one."""
        return None if (self.time_column or "").lower() == "none" else self.time_column

    def label_columns(self, names: Iterable[str]) -> tuple[str, ...]:
        """Those of `names` that hold the labels. Several are targets, or one-hot classes."""
        names = list(names)
        for given in self.label_names:
            found = listed_names(given, names).values()
            if found and None not in found:
                return tuple(dict.fromkeys(filter(None, found)))
        return ()

    def with_flags(self, spec: DataSpec) -> ReadOptions:
        """A trained run's label, text column and missing codes hold unless others are given."""
        given = {name: value for name, value in spec if name in _FLAGS and value is not None}
        names = self.label_names if spec.label_column is None else (spec.label_column,)
        return replace(self, label_names=names, **given)

    def like(
        self, kind: str, label: str | None, text: str | None, features: Iterable[str]
    ) -> ReadOptions:
        """For data that must match the training data, whose columns are given."""
        names = LABEL_NAMES if label is None else (label, *LABEL_NAMES)
        return replace(self, label_names=names, features=(*features,), kind=kind, text_column=text)


@dataclass(frozen=True, eq=False, kw_only=True)
class RawData:
    """The samples of one file or folder with their roles, before they are matched to any others.

    `columns` are the data's columns or arrays, and `label_choices` those that a flag could name as
    labels or groups. They differ where a label file brings its own.
    """

    source: str
    kind: str
    content: SampleArray  # the samples, or for a table of named columns, its whole DataFrame
    labels: Array | None = None
    names: Array | None = None  # the file's own ids
    groups: Array | None = None
    times: Mapping[str, Floats] = field(default_factory=dict)
    rows: Ints | None = None  # a table's row numbers
    split: Split | None = None
    columns: tuple[str, ...] = ()
    label_choices: tuple[str, ...] = ()
    label_columns: tuple[str, ...] = ()
    text_column: str | None = None
    few_valued: Mapping[str, list[str]] = field(default_factory=dict)  # spare columns of classes
    of_files: bool = False  # whether each sample is a file, and `names` are their paths
    roles: Mapping[str, str] = field(default_factory=dict)  # of the columns that are no features
    unlabelled: int = 0  # rows that were left out

    def __post_init__(self) -> None:
        known = [("label", self.labels), ("id", self.names), ("group", self.groups)]
        for noun, values in (*known, *(("time", times) for times in self.times.values())):
            if values is not None and len(values) != len(self):
                raise QlegoError(
                    f"{self.source} has {count(len(self), 'sample')}, but comes with "
                    f"{count(len(values), noun)}. Give one for each, with samples along the first "
                    "axis."
                )

    def __len__(self) -> int:
        return self.content.shape[0]

    @property
    def frame(self) -> Any:
        """The DataFrame, or None if the samples are anything else."""
        return self.content if hasattr(self.content, "columns") else None

    @property
    def feature_names(self) -> list[str]:
        return [name for name in self.frame.columns if name not in self.roles]

    @property
    def label_column(self) -> str | None:
        return ",".join(self.label_columns) or None

    @property
    def ids(self) -> Array:
        return np.arange(len(self)) if self.names is None else self.names

    def take(self, rows: Sequence[int] | Ints, content: SampleArray) -> RawData:
        """Only these rows, whose samples are `content`."""
        known = {name: getattr(self, name) for name in ("labels", "names", "groups", "rows")}
        taken: dict[str, Any] = {name: a if a is None else a[rows] for name, a in known.items()}
        times = {name: times[rows] for name, times in self.times.items()}
        return replace(self, **taken, times=times, content=content)
