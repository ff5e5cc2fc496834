"""The manifest of a run. Older formats are brought up to this one by `migrations.runs`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, PositiveFloat, model_validator

from qlego_core._util.errors import QlegoError
from qlego_core._util.seeds import digest_of
from qlego_core._util.tensorfile import DamagedFileError
from qlego_core.circuit import Circuit
from qlego_core.circuit.drawing import WrittenGate
from qlego_core.data.schema import Schema
from qlego_core.data.spec import Task
from qlego_core.data.words import count
from qlego_core.features.extraction import Part
from qlego_core.migrations import migrate, runs
from qlego_core.protocols.dataset import Label
from qlego_core.registry.records import Kind
from qlego_core.remote.pricing import MOST_SHOTS
from qlego_core.training.advantage import no_advantage
from qlego_core.training.assembly import Assembly
from qlego_core.training.checkpoint import Checkpoint
from qlego_core.training.intervals import Intervals, score_intervals
from qlego_core.training.metrics import Scores
from qlego_core.training.objectives import Objective
from qlego_core.training.pipeline import HeadScores
from qlego_core.training.preview import TwinComparison
from qlego_core.training.spec import RunSpec
from qlego_core.training.tuning.search import Tuning
from qlego_core.training.usage import Chip, Compilation, Facts, Usage

RUN_FORMAT = len(runs.STEPS) + 1

Stage = Literal["started", "extracted", "finished"]


class DataCounts(BaseModel):
    train: int
    validation: int
    test: int
    classes: int
    labels: list[Label]

    @property
    def sizes(self) -> tuple[int, int, int]:
        return self.train, self.validation, self.test


class Parameters(BaseModel):
    """`before_encoder` is the part of `classical_trained` that lies ahead of the circuit."""

    quantum: int
    classical_trained: int
    classical_frozen: int | None
    before_encoder: int = 0


class Training(BaseModel):
    """`temperature` and `thresholds` are the objective's."""

    executed_on: str
    gradient: str | None
    lr: float
    epochs: int
    best_epoch: int
    temperature: PositiveFloat = 1.0
    thresholds: list[PositiveFloat] | None = None


class Summary(BaseModel):
    """What `assemble`, `evaluate` and `resume` report, and print with --json.

    `linear_probe` scores logistic or ridge regression on the same projected features and test
    samples. For regression, `data.labels` names the targets and `data.classes` counts them.
    `solution` describes a head that was fitted by solving. `intervals` are those of `test`.
    `ansatz` is the name of the function or template that a head was traced from.
    """

    schema_version: int = 1
    run: str | None = None
    task: Task = "classification"
    blocks: dict[Kind, str]
    qubits: int
    layers: int
    shots: int | None
    auto_shots: bool = False
    noise: str | None
    executed_on: str
    feature_origin: str | None = None
    data: DataCounts
    split_by_time: str | None = None
    parameters: Parameters
    training: Training | None = None
    solution: str | None = None
    ansatz: str | None = None
    tuning: Tuning | None = None
    no_advantage: str | None = None
    test: Scores = Scores()
    intervals: Intervals = {}
    test_unmitigated: Scores | None = None
    linear_probe: Scores | None = None
    compiled: Compilation | None = None
    usage: Usage | None = None
    against_twin: TwinComparison | None = None
    warnings: list[str] = []

    @property
    def called(self) -> dict[Kind, str]:
        """The blocks' names for a reader, to whom a traced head is its ansatz."""
        return {**self.blocks, "head": self.ansatz or self.blocks["head"]}

    @property
    def shots_words(self) -> str | None:
        if self.auto_shots:
            return f"up to {MOST_SHOTS:,} automatic shots"
        return count(self.shots, "shot") if self.shots else None

    @property
    def threshold_words(self) -> str | None:
        """The rule that predicts a class, where that isn't simply the most probable."""
        if not (self.training and (thresholds := self.training.thresholds)):
            return None
        rarest = min(range(len(thresholds)), key=thresholds.__getitem__)
        label, least = self.data.labels[rarest], f"{thresholds[rarest]:.3g}"
        if len(thresholds) == 2:
            return f"the class {label!r} is predicted from a probability of {least} up"
        return (
            "the predicted class has the largest ratio of probability to threshold, and the "
            f"thresholds run from {least} for {label!r} to {max(thresholds):.3g}"
        )

    def device_facts(self) -> Facts:
        parts = self.compiled, self.usage, self.against_twin
        return [fact for part in parts if part for fact in part.facts()]

    def record_training(self, assembly: Assembly, trained: Checkpoint) -> None:
        self.solution, self.no_advantage = assembly.solution, no_advantage(assembly)
        self.parameters.classical_trained = assembly.model.parameter_counts()[1]
        thresholds = assembly.objective.thresholds
        self.training = Training(
            executed_on=assembly.executed_on(training=True),
            gradient=assembly.spec.gradient,
            lr=trained.lr,
            epochs=len(trained.history),
            best_epoch=trained.best_epoch,
            temperature=assembly.objective.temperature,
            thresholds=None if thresholds is None else thresholds.tolist(),
        )

    def record_test(
        self, tested: HeadScores, objective: Objective, train: Part, test: Part
    ) -> None:
        self.data.test, self.linear_probe = len(test), objective.probe(train, test)
        self.intervals = score_intervals(objective, tested.outputs, test, tested.scores)
        self.test, self.test_unmitigated = tested.scores, tested.unmitigated
        self.compiled, self.usage = tested.compiled, tested.usage
        self.against_twin = tested.against_twin


class Manifest(BaseModel):
    """`config` has every option resolved. `files` holds the hash of each safetensors file.

    A run is `started` once its input is checked, `extracted` once the frozen half is saved, and
    `finished` once the head is trained and tested.
    """

    format: int = RUN_FORMAT
    stage: Stage = "started"
    created: str
    versions: dict[str, str]
    config: RunSpec
    unpackaged: list[Kind] = []
    data_schema: Schema
    data_sha256: str
    notes: list[str] = []
    summary: Summary
    files: dict[str, str] = {}
    circuit: Circuit | None
    written: list[WrittenGate] = []  # a traced head's circuit, as its author wrote it
    chip: Chip | None = None

    @model_validator(mode="after")
    def _has_a_threshold_for_each_class(self) -> Manifest:
        thresholds = self.summary.training and self.summary.training.thresholds
        if thresholds and len(thresholds) != len(self.data_schema.labels):
            raise ValueError("its thresholds don't match its classes")
        return self

    def content(self) -> bytes:
        document = self.model_dump(mode="json")
        # Nothing else could tell that a label or a column had changed.
        document["schema_sha256"] = digest_of(document["data_schema"])
        return (json.dumps(document, indent=1, ensure_ascii=False, allow_nan=False) + "\n").encode()

    @classmethod
    def parse(cls, content: bytes, path: Path) -> Manifest:
        """From a manifest of any released format. `path` is what messages call it."""
        try:
            document: Any = json.loads(content)
            if (version := document["format"]) <= RUN_FORMAT:
                if document.pop("schema_sha256") != digest_of(document["data_schema"]):
                    raise ValueError("its labels or columns don't match their hash")
                document = migrate(document, version, runs.STEPS)
                return cls.model_validate(document | {"format": RUN_FORMAT})
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            cause = " ".join(str(error).splitlines()[:2])
            raise DamagedFileError(f"{path} is damaged ({cause}).") from error
        raise QlegoError(
            f"{path.parent} has run format {version}, and this qlego reads up to {RUN_FORMAT}. "
            "It was made by a newer qlego: upgrade to open it."
        )
