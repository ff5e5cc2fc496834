"""Where a study is kept: its trials, its journal, and its results."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from qlego_core._util.errors import QlegoError
from qlego_core._util.seeds import digest_of
from qlego_core._util.storage import write_atomic
from qlego_core._util.wording import setting
from qlego_core.analysis.studies.cells import Cell
from qlego_core.analysis.studies.planning import StudyPlan
from qlego_core.analysis.studies.trial import Outcome, Trial
from qlego_core.migrations.trials import FOLDER_FORMAT_FILE, defaults_of
from qlego_core.registry.records import OptionValue
from qlego_core.runs.destination import JOURNAL, locked

TRIALS = "trials"
RESULTS = "results.json"

Pending = list[tuple[list[Cell], int]]
"""The trainings still to run: for each, the cells that differ only in their test, and the seed."""


@dataclass(frozen=True)
class StudyFolder:
    """With no `path`, nothing is read and nothing is written."""

    path: Path | None

    def __post_init__(self) -> None:
        self._refuse_other_files()

    def _refuse_other_files(self) -> None:
        if (path := self.path) is None:
            return
        if path.exists() and not path.is_dir():
            raise QlegoError(f"{path} is a file, and a study needs a folder. Choose another.")
        others = [entry for entry in path.glob("[!.]*") if entry.name != JOURNAL]
        if others and not (path / TRIALS).is_dir():
            raise QlegoError(
                f"{path} holds files and is not a study. Choose a new or empty folder."
            )

    @property
    def journal(self) -> Path | None:
        return self.path and self.path / JOURNAL

    @contextmanager
    def locked(self) -> Iterator[None]:
        with locked(self.path) if self.path else nullcontext():
            # Another command may have finished into it while this one was reading its data.
            self._refuse_other_files()
            yield

    def defaults(self, *, redo: bool) -> Mapping[str, OptionValue]:
        """Those of the release that began this study, so that its trials still count."""
        return defaults_of(self.path, TRIALS) if self.path and not redo else {}

    def begin(self, *, redo: bool) -> None:
        if self.path:
            (self.path / TRIALS).mkdir(parents=True, exist_ok=True)
            if not self.defaults(redo=redo):
                write_atomic(self.path / FOLDER_FORMAT_FILE, "2\n")

    def or_beside(self, plan: StudyPlan) -> StudyFolder:
        """This default folder, or a new one beside it if it holds a study of other data."""
        if not self._other_data(plan, RESULTS):
            return self
        data = digest_of(sorted({cell.source.fingerprint for cell in plan.cells}))
        return StudyFolder(Path(f"{self.path}-{data[:8]}"))

    def protect(self, plan: StudyPlan, results: str = RESULTS) -> None:
        """Refuse to replace what was found on other data."""
        if others := self._other_data(plan, results):
            raise QlegoError(
                f"{self.path} holds the report of a study on other samples ({others}). Choose "
                f"another {setting('out')}, or replace it with {setting('overwrite', True)}."
            )

    def survey(
        self, plans: Sequence[StudyPlan], *, redo: bool
    ) -> tuple[dict[str, Outcome], Pending]:
        """The outcomes that are known, by key, and the trials that are still to run."""
        known: dict[str, Outcome] = {}
        pending: dict[tuple[str, int], list[Cell]] = {}
        cells = (run for plan in plans for cell in plan.cells + plan.untouched for run in cell.runs)
        wanted = {cell.key(seed): (cell, seed) for cell in cells for seed in cell.seeds}
        for key, (cell, seed) in wanted.items():
            if outcome := cell.error or (None if redo else self._kept(cell, seed)):
                known[key] = outcome
            else:
                pending.setdefault((cell.training, seed), []).append(cell)
        return known, [(cells, seed) for (_, seed), cells in pending.items()]

    def keep(self, cell: Cell, trial: Trial) -> None:
        for path in self._paths(cell, trial.record.seed)[:1]:
            trial.write(path)

    def _kept(self, cell: Cell, seed: int) -> Trial | None:
        for number, trial in enumerate(map(Trial.read, self._paths(cell, seed))):
            if trial and (number == 0 or not cell.widening_changes(trial.record)):
                return trial
        return None

    def _paths(self, cell: Cell, seed: int) -> list[Path]:
        """None for Python objects: nothing could tell that their code is still the same."""
        if self.path is None or cell.objects:
            return []
        return [self.path / TRIALS / f"{key}.safetensors" for key in cell.keys(seed)]

    def _other_data(self, plan: StudyPlan, results: str) -> str:
        """The names of the data sets that the results here have and the plan lacks."""
        # Older results have only a data set's name.
        ours = {mark for cell in plan.cells for mark in (cell.source.fingerprint, cell.source.name)}
        with suppress(OSError, ValueError, LookupError, TypeError):
            cells = json.loads((self.path / results).read_bytes())["cells"] if self.path else []
            lost = (c["data"] for c in cells if c.get("data_sha256", c["data"]) not in ours)
            return ", ".join(dict.fromkeys(lost))
        return ""
