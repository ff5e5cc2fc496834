"""What a reader is asked for, and what it gives."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from qlego_core._util.arrays import Array, Ints
from qlego_core._util.progress import SILENT, Progress
from qlego_core.data.spec import Task
from qlego_core.data.words import LABEL_NAMES, Split, listed_names
from qlego_core.protocols.dataset import Samples
from qlego_core.registry.records import DataKind

if TYPE_CHECKING:
    from qlego_core.data.tabular.table import Table

_FEW_MARKS = 20


@dataclass(frozen=True, kw_only=True)
class Wanted:
    """What to look for. A reader takes what it finds, and its caller says what is missing.

    `features` and `kind` are the training data's, when this data must match it. Unless
    `labelled`, a label column is set aside unread.
    """

    label_names: tuple[str, ...] = LABEL_NAMES
    labelled: bool = True
    task: Task = "classification"
    group_name: str | None = None
    features: tuple[str, ...] = ()
    kind: DataKind | None = None
    text_column: str | None = None
    use: str | None = None
    drop: str | None = None
    progress: Progress = SILENT

    def label_columns(self, names: Iterable[str]) -> tuple[str, ...]:
        """Those of `names` that hold the labels. Several are targets, or one-hot classes."""
        names = list(names)
        for given in self.label_names:
            found = listed_names(given, names).values()
            if found and None not in found:
                return tuple(dict.fromkeys(filter(None, found)))
        return ()

    def like(
        self, kind: DataKind, label: str | None, text: str | None, features: tuple[str, ...]
    ) -> Wanted:
        """For data that must match the training data, whose columns are given."""
        names = LABEL_NAMES if label is None else (label, *LABEL_NAMES)
        return replace(self, label_names=names, features=features, kind=kind, text_column=text)


@dataclass(frozen=True, eq=False, kw_only=True)
class Piece:
    """The samples of one file or folder, before they are matched to any others.

    `content` is a table's cells, DNA as text, or samples. `names` are the file's own ids, `rows`
    are a table's row numbers, and `fields` are the columns or arrays that a flag could name.
    `columns` are the data's own, where a label file has brought other `fields`. `marks` are those
    beside DNA that could be its classes.
    """

    source: str
    kind: DataKind
    content: Table | list[str] | Samples
    labels: Array | None = None
    names: Array | None = None
    groups: Array | None = None
    rows: Ints | None = None
    split: Split | None = None
    fields: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    label_fields: tuple[str, ...] = ()
    text_field: str | None = None
    marks: Mapping[str, list[str]] = field(default_factory=dict)
    of_files: bool = False  # whether each sample is a file, and `names` are their paths

    def __len__(self) -> int:
        return len(self.content) if isinstance(self.content, list) else self.content.shape[0]

    @property
    def label_field(self) -> str | None:
        return ",".join(self.label_fields) or None

    @property
    def ids(self) -> Array:
        return np.arange(len(self)) if self.names is None else self.names

    def marked(self, columns: Mapping[str, list[str]], wanted: Wanted) -> Piece:
        dropped = listed_names(wanted.drop or "", columns).values()
        most = min(_FEW_MARKS, max(2, len(self) // 2))
        marks = {n: c for n, c in columns.items() if 1 < len(set(c)) <= most and n not in dropped}
        return replace(self, marks=marks)

    def take(self, rows: Sequence[int]) -> Piece:
        """With what is known of these samples only. `content` is the caller's to change."""
        known = {name: getattr(self, name) for name in ("labels", "names", "groups", "rows")}
        taken: dict[str, Any] = {name: a if a is None else a[rows] for name, a in known.items()}
        return replace(self, **taken)
