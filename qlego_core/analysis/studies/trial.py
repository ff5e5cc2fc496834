"""One cell on one split: what it needs, and what is kept of it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import BaseModel, ValidationError

from qlego_core._util.arrays import Array, Floats
from qlego_core._util.errors import QlegoError
from qlego_core._util.tensorfile import DamagedFileError, read_state, write_state
from qlego_core._util.wording import setting
from qlego_core.analysis.studies.study import TestSettings
from qlego_core.features.extraction import Parts
from qlego_core.protocols.feature import BlockState
from qlego_core.registry.records import OptionValue
from qlego_core.runs.manifest import Manifest
from qlego_core.training.checkpoint import Epoch
from qlego_core.training.metrics import Scores
from qlego_core.training.objectives import Objective
from qlego_core.training.spec import Objects, RunSpec
from qlego_core.training.tuning.grid import GridConfig

TRIAL_FORMAT = 1


@dataclass(frozen=True, eq=False)
class TrialInput:
    """All that a worker needs: it reads no file. `parts.test` is already cut to the limit.

    The manifest has the spec, the feature block's origin and size, and any search's result.
    The model is trained once, and each of `tests` gives a trial.
    """

    manifest: Manifest
    objects: Objects
    grid: GridConfig
    objective: Objective
    variant: str
    parts: Parts
    tests: Sequence[TestSettings]
    names_flags: bool

    @property
    def spec(self) -> RunSpec:
        return self.manifest.config


class ModelResult(BaseModel):
    """How a model came out. `tuned` is the learning rate, or C, that validation chose.

    `left_out` counts the samples that it was given and, to save time, did not learn from.
    """

    executed_on: str
    trained_on: str | None = None
    quantum_parameters: int = 0
    classical_parameters: int | None
    tuned: float | None = None
    chosen: dict[str, OptionValue] = {}
    left_out: int = 0
    no_advantage: str | None = None
    best_epoch: int | None = None
    history: list[Epoch] = []
    validation: Scores | None = None
    test: Scores
    test_unmitigated: Scores | None = None
    warnings: list[str] = []


class Record(ModelResult):
    """`fitted` counts the training and the validation samples."""

    format: int = TRIAL_FORMAT
    seed: int
    fitted: int
    feature_origin: str
    frozen_parameters: int

    @property
    def validated(self) -> Scores:
        """The first release kept only the history."""
        kept = self._kept()
        return self.validation or Scores(accuracy=kept.validation_accuracy if kept else None)

    @property
    def validation_loss(self) -> float:
        """The loss that chose the epoch and the rate, with any class weights."""
        return (kept.validation_loss if (kept := self._kept()) else None) or 0.0

    def _kept(self) -> Epoch | None:
        return self.history[self.best_epoch - 1] if self.best_epoch else None


@dataclass(frozen=True, eq=False)
class Trial:
    """`logits` are the outputs for the test samples, and `values` those in the targets' units."""

    record: Record
    logits: Floats
    y: Array
    values: Floats | None = None

    def noting(self, chosen: Mapping[str, OptionValue]) -> Trial:
        return replace(self, record=self.record.model_copy(update={"chosen": dict(chosen)}))

    def write(self, path: Path) -> None:
        arrays = {"logits": self.logits, "y": self.y}
        arrays |= {} if self.values is None else {"values": self.values}
        write_state(path, BlockState(arrays, self.record.model_dump(mode="json")))

    @classmethod
    def read(cls, path: Path) -> Trial | None:
        """None if the file is missing or damaged: the trial is then run again."""
        try:
            state = read_state(path)
            if (version := state.meta["format"]) <= TRIAL_FORMAT:
                record = Record.model_validate(state.meta)
                return cls(
                    record, state.arrays["logits"], state.arrays["y"], state.arrays.get("values")
                )
        except (DamagedFileError, KeyError, ValidationError):
            return None
        raise QlegoError(
            f"{path} has trial format {version}, and this qlego reads up to {TRIAL_FORMAT}. "
            f"Upgrade qlego, or choose another {setting('out')}."
        )


Outcome = Trial | str
"""A trial, or why it failed."""
