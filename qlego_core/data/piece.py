"""What a reader is asked for, and what it gives."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from qlego_core._util.arrays import Array, Ints
from qlego_core._util.progress import SILENT, Progress
from qlego_core.data.words import LABEL_NAMES, Split
from qlego_core.protocols.dataset import Samples
from qlego_core.registry.records import DataKind

if TYPE_CHECKING:
    from qlego_core.data.tabular.grid import Table


@dataclass(frozen=True, kw_only=True)
class Wanted:
    """What to look for. A reader takes what it finds, and its caller says what is missing.

    `features` and `kind` are the training data's, when this data must match it. Unless
    `labelled`, a label column is set aside unread.
    """

    label_names: tuple[str, ...] = LABEL_NAMES
    labelled: bool = True
    group_name: str | None = None
    features: tuple[str, ...] = ()
    kind: DataKind | None = None
    progress: Progress = SILENT

    @classmethod
    def like(
        cls, kind: DataKind, label: str | None, features: tuple[str, ...], progress: Progress
    ) -> Wanted:
        names = LABEL_NAMES if label is None else (label, *LABEL_NAMES)
        return cls(label_names=names, features=features, kind=kind, progress=progress)


@dataclass(frozen=True, eq=False, kw_only=True)
class Piece:
    """The samples of one file or folder, before they are matched to any others.

    `content` is a table's cells, DNA as text, or numbers. `names` are the file's own ids, `rows`
    are a table's row numbers, and `fields` are the columns or arrays that a flag could name.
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
    label_field: str | None = None

    def __len__(self) -> int:
        return len(self.content) if isinstance(self.content, list) else self.content.shape[0]

    @property
    def ids(self) -> Array:
        return np.arange(len(self)) if self.names is None else self.names
