"""The samples of one file or folder with their roles, before they are matched to any others."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from qlego_core._util.arrays import Array, Floats, Ints
from qlego_core._util.errors import QlegoError
from qlego_core.data.words import Split, count
from qlego_core.protocols.dataset import SampleArray
from qlego_core.registry.records import DataKind


@dataclass(frozen=True, eq=False, kw_only=True)
class RawData:
    """`content` is the samples. For a table of named columns it is the whole DataFrame.

    `names` are the file's own ids, and `rows` a table's row numbers. `columns` are the data's
    columns or arrays, and `label_choices` those that a flag could name as labels or groups: they
    differ where a label file brings its own. `few_valued` holds the spare columns that could be
    classes.
    """

    source: str
    kind: DataKind
    content: SampleArray
    labels: Array | None = None
    names: Array | None = None
    groups: Array | None = None
    times: Mapping[str, Floats] = field(default_factory=dict)
    rows: Ints | None = None
    split: Split | None = None
    columns: tuple[str, ...] = ()
    label_choices: tuple[str, ...] = ()
    label_columns: tuple[str, ...] = ()
    text_column: str | None = None
    few_valued: Mapping[str, list[str]] = field(default_factory=dict)
    of_files: bool = False  # whether each sample is a file, and `names` are their paths
    roles: Mapping[str, str] = field(default_factory=dict)  # of the columns that are no features
    unlabelled: int = 0  # rows that were left out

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

    def take(self, rows: Sequence[int] | Ints) -> RawData:
        """With what is known of these samples only. `content` is the caller's to change."""
        known = {name: getattr(self, name) for name in ("labels", "names", "groups", "rows")}
        taken: dict[str, Any] = {name: a if a is None else a[rows] for name, a in known.items()}
        return replace(self, **taken, times={name: t[rows] for name, t in self.times.items()})

    def check_length(self, values: Array, what: str) -> None:
        if len(values) != len(self):
            raise QlegoError(
                f"{what} has {count(len(values), 'value')}, but {self.source} has "
                f"{count(len(self), 'sample')}. Give one for each, with samples along the first "
                "axis."
            )
