"""One cell on one split: what it needs, and what is kept of it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from qlego_core._util.arrays import Floats, Ints
from qlego_core._util.errors import QlegoError
from qlego_core._util.tensorfile import DamagedFileError, read_state, write_state
from qlego_core._util.wording import setting
from qlego_core.analysis.studies.cells import Variant
from qlego_core.features.extraction import Parts
from qlego_core.protocols.feature import BlockState
from qlego_core.training.checkpoint import Epoch
from qlego_core.training.metrics import Scores
from qlego_core.training.objectives import Objective
from qlego_core.training.settings import Blueprint, Regimen

TRIAL_FORMAT = 1


@dataclass(frozen=True, eq=False)
class Task:
    """All that a worker needs: it reads no file. `parts.test` is already cut to the limit."""

    blueprint: Blueprint
    regimen: Regimen
    objective: Objective
    variant: Variant
    parts: Parts
    feature_origin: str
    frozen_parameters: int
    names_flags: bool
    version: str


class Fit(BaseModel):
    """How a model came out. `tuned` is the learning rate, or C, that validation chose."""

    executed_on: str
    trained_on: str | None = None
    quantum_parameters: int = 0
    classical_parameters: int
    tuned: float | None = None
    best_epoch: int | None = None
    history: list[Epoch] = []
    test: Scores
    test_unmitigated: Scores | None = None
    warnings: list[str] = []


class Record(Fit):
    """`fitted` counts the training and the validation samples."""

    format: int = TRIAL_FORMAT
    seed: int
    fitted: int
    feature_origin: str
    frozen_parameters: int


@dataclass(frozen=True, eq=False)
class Trial:
    record: Record
    logits: Floats
    y: Ints

    def write(self, path: Path) -> None:
        arrays = {"logits": self.logits, "y": self.y}
        write_state(path, BlockState(arrays, self.record.model_dump(mode="json")))

    @classmethod
    def read(cls, path: Path) -> Trial | None:
        """None if the file is missing or damaged: the trial is then run again."""
        try:
            state = read_state(path)
            if (version := state.meta["format"]) <= TRIAL_FORMAT:
                record = Record.model_validate(state.meta)
                return cls(record, state.arrays["logits"], state.arrays["y"])
        except (DamagedFileError, KeyError, ValidationError):
            return None
        raise QlegoError(
            f"{path} has trial format {version}, and this qlego reads up to {TRIAL_FORMAT}. "
            f"Upgrade qlego, or choose another {setting('out')}."
        )


Attempt = Trial | str
"""A trial, or why it failed."""
