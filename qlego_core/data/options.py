"""What to look for in the data, as the flags or the training data say."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

from qlego_core._util.progress import SILENT, Progress
from qlego_core.data.spec import Task
from qlego_core.data.words import LABEL_NAMES, listed_names
from qlego_core.registry.records import DataKind


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Each stage takes the columns that it finds, and `flags` reports those that are missing.

    `features` and `kind` are the training data's, when this data must match it. Unless
    `labelled`, a label column is set aside unread.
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
    kind: DataKind | None = None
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

    def expected_names(self) -> list[str]:
        """Every name that a header is expected to hold."""
        given = [*self.label_names, self.group_column, self.named_time, self.text_column]
        given += [self.use_columns, self.drop_columns]
        listed = [name for names in filter(None, given) for name in (names, *names.split(","))]
        # A column's number, as a flag gives it for a table without a header, is no name.
        return [name for name in (*listed, *self.features) if not name.strip().isdigit()]

    def like(
        self, kind: DataKind, label: str | None, text: str | None, features: tuple[str, ...]
    ) -> ReadOptions:
        """For data that must match the training data, whose columns are given."""
        names = LABEL_NAMES if label is None else (label, *LABEL_NAMES)
        return replace(self, label_names=names, features=features, kind=kind, text_column=text)
