"""Data that was read once, and the split that each seed gives it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import PurePath

import numpy as np

from qlego_core._util.arrays import Array, Ints
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import Progress
from qlego_core._util.seeds import digest_of
from qlego_core._util.wording import setting
from qlego_core.data.copies import find_copies
from qlego_core.data.corpus import TEST, Corpus
from qlego_core.data.named import is_generated
from qlego_core.data.spec import DataSpec
from qlego_core.data.splitting import (
    Splits,
    groups_to_leave_out,
    leave_out,
    rolling_places,
    split,
    split_at,
)
from qlego_core.data.words import count
from qlego_core.runs.defaults import objective_of

FEW_GROUPS = 10
"""With no more than this, drawn splits would repeat, and hold out far more than their share."""


@dataclass(eq=False)
class Source:
    """`first` is the first seed's split. Seeds draw their own splits, or else take in turn the
    `folds`, which are groups to leave out, or the `periods`, which are splits that roll forward.
    """

    spec: DataSpec
    corpus: Corpus
    folds: Array
    periods: list[Ints]
    first: Splits = field(init=False)

    @classmethod
    def of(cls, spec: DataSpec, corpus: Corpus, seed: int, progress: Progress) -> Source:
        groups = 0 if corpus.groups is None else len(np.unique(corpus.groups))
        folds = groups_to_leave_out(corpus) if groups <= FEW_GROUPS else np.empty(0)
        source = cls(spec, corpus, folds, rolling_places(corpus))
        if 0 < len(folds) < groups:
            progress.warn(
                f"{spec.data}: {count(groups - len(folds), 'group')} can never be tested, since "
                "training would then lack a class."
            )
        if tests := len(source.test_sets):
            how = "tests one period on the earlier ones" if source.periods else "leaves a group out"
            progress.note(f"{source.name}: each seed {how}, so there are at most {tests} seeds.")
        source.first = source.split(seed, progress)
        return source

    @property
    def test_sets(self) -> list[Array]:
        """The targets of each test split, where seeds take those in turn."""
        tested = [self.corpus.groups == group for group in self.folds]
        return [self.corpus.y[rows] for rows in tested or [p == TEST for p in self.periods]]

    @property
    def name(self) -> str:
        return PurePath(self.spec.data).name or self.spec.data

    @property
    def generated(self) -> bool:
        return is_generated(self.spec.data)

    @property
    def described(self) -> str:
        return f"{self.name} (generated)" if self.generated else self.name

    def split(self, seed: int, progress: Progress) -> Splits:
        if self.periods:
            return split_at(self.corpus, self.periods[seed % len(self.periods)], progress)
        if len(self.folds):
            return leave_out(self.corpus, self.folds[seed % len(self.folds)], seed, progress)
        return split(self.corpus, seed, progress)

    def train_size(self, asked: float | None) -> int | None:
        """A number or a share of the training samples as a number. None is all of them."""
        whole, least = len(self.first.train), max(2, len(self.corpus.labels))
        size = whole if asked is None else round(asked * whole if asked <= 1 else asked)
        if size != whole and not least <= size <= whole:
            raise QlegoError(
                f"{setting('train_size')} asks for {count(size, 'training sample')}, and "
                f"{self.name} allows from {least:,} to {whole:,}."
            )
        return None if size == whole else size

    @cached_property
    def fingerprint(self) -> str:
        """Of the data as it was read. In `digest`, one split has filled a table's blanks."""
        columns = [digest_of(cells.tolist()) for cells in (self.corpus.frame or {}).values()]
        return digest_of([columns or self.first.data.digest, self.corpus.y.tolist()])

    @cached_property
    def digest(self) -> str:
        corpus = self.corpus
        groups = None if corpus.groups is None else corpus.groups.tolist()
        # A pretrainable block is fitted on other data for a generated set than for a copy of it.
        parts: list[object] = [
            self.first.data.digest,
            corpus.y.tolist(),
            corpus.fixed.tolist(),
            groups,
        ]
        if find_copies(corpus).count:
            parts.append("copies together")  # Trials on splits that parted them are not reused.
        if time := self.first.time:
            parts.append(time.ranks.tolist())
        return digest_of([*parts, self.generated, *self.folds.tolist()])


def shrunk(splits: Splits, size: int | None) -> Splits:
    """With `size` training samples, which are among those of every larger size.

    The validation split shrinks in step, or it would hand a small study labels that it lacks.
    """
    if size is None:
        return splits
    assert splits.data.y is not None
    y, objective = splits.data.y, objective_of(splits)
    held = max(2, objective.width, round(size * len(splits.validation) / len(splits.train)))
    train, validation = (
        rows[objective.limited_rows(y[rows], most)]
        for rows, most in ((splits.train, size), (splits.validation, held))
    )
    return replace(splits, train=train, validation=validation)
