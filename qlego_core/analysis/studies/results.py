"""What a study found, as the JSON that `compare` prints."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import BaseModel

from qlego_core.analysis.studies.cells import CIRCUIT_SETTINGS, Cell
from qlego_core.analysis.studies.evidence import Comparison, Evidence, Scale, scale_of
from qlego_core.analysis.studies.planning import StudyPlan
from qlego_core.analysis.studies.study import Metric
from qlego_core.analysis.studies.trial import Trial
from qlego_core.blocks.module import is_own_model
from qlego_core.registry.records import OptionValue
from qlego_core.runs.manifest import Parameters
from qlego_core.training.metrics import Scores


class CellResult(BaseModel):
    """The lists have a value for each seed of the study, and `validation` and `test` hold means.

    `chosen` has every setting that tuning chose, and `tuned` the first: the learning rate, or C.
    `noise` and `shots` are those of training.
    """

    name: str
    control: bool
    data: str
    data_sha256: str
    data_kind: str
    generated: bool
    blocks: dict[str, str | None]
    options: dict[str, OptionValue]
    qubits: int | None
    layers: int | None
    shots: int | None
    auto_shots: bool
    noise: str | None
    test_noise: str | None
    test_shots: int | str | None
    train_size: int
    lr: float | str | None
    epochs: int | None
    billed: bool
    executed_on: str | None = None
    no_advantage: str | None = None
    parameters: Parameters | None = None
    mean: float | None = None
    interval: tuple[float, float] | None = None
    scores: list[float | None] = []
    validation_scores: list[float | None] = []
    tuned: list[float | None] = []
    chosen: list[dict[str, OptionValue] | None] = []
    validation: Scores = Scores()
    test: Scores = Scores()
    test_unmitigated: Scores | None = None
    error: str | None = None


class Results(BaseModel):
    """`ablations` has each circuit against itself unentangled, with both tuned alike.

    Of cells that differ only in size, `preferred` names the one that validation chose most often.
    `untouched` has the second curve of a sweep of noise, as `StudyPlan` describes.
    """

    schema_version: int = 1
    title: str | None
    metric: Metric
    seeds: list[int]
    cells: list[CellResult]
    untouched: list[CellResult] = []
    comparisons: list[Comparison] = []
    ablations: list[Comparison] = []
    preferred: list[str] = []
    verdict: str | None = None
    warnings: list[str] = []
    report: str | None = None

    def failures(self) -> list[str]:
        return [f"“{c.name}” failed. {c.error}" for c in self.cells + self.untouched if c.error]

    @property
    def scale(self) -> Scale:
        return scale_of(self.metric, [cell.mean for cell in self.cells if cell.mean])


@dataclass(frozen=True, eq=False)
class Findings:
    """The results, with each cell's trials and evidence by its name."""

    plan: StudyPlan
    results: Results
    trials: Mapping[str, list[Trial]]
    evidence: Mapping[str, Evidence]

    @property
    def labels(self) -> dict[str, str]:
        """The label of each cell whose name is not in words."""
        return {c.name: c.label for c in self.plan.cells + self.plan.untouched if c.label != c.name}

    def result(self, cell: Cell) -> CellResult:
        return next(r for r in self.results.cells + self.results.untouched if r.name == cell.name)


def planned_results(plan: StudyPlan) -> Results:
    """The cells as they will run, with no score yet."""
    return Results(
        title=plan.study.rules.title,
        metric=plan.metric,
        seeds=list(plan.seeds),
        cells=[_described(cell) for cell in plan.cells],
        untouched=[_described(cell) for cell in plan.untouched],
    )


def planned_findings(plan: StudyPlan) -> Findings:
    """What a dry run finds: cells with no trials."""
    return Findings(plan, planned_results(plan), {cell.name: [] for cell in plan.cells}, {})


def _described(cell: Cell) -> CellResult:
    config, baseline = cell.resolved, cell.baseline
    if cell.variant == "classical":
        config = config.with_settings(CIRCUIT_SETTINGS)
    circuit = cell.quantum or cell.prepared is None
    summary = cell.prepared.manifest.summary if cell.prepared and not baseline else None
    # Of a search or a choice, only what holds on every split.
    options: dict[str, OptionValue] = {
        key: value
        for key, value in (cell.asked if cell.searches else config).options.items()
        if value is not None and all(c.resolved.options.get(key) == value for c in cell.among)
    }
    if cell.variant == "unentangled":
        options["head.entangler"] = "none"
    own = is_own_model(cell.block("head"))
    feature = "raw" if cell.sees_samples else cell.block("feature")
    return CellResult(
        name=cell.name,
        control=cell.control,
        data=cell.source.name,
        data_sha256=cell.source.fingerprint,
        data_kind=cell.source.corpus.kind,
        generated=cell.source.generated,
        blocks={
            "feature": None if baseline and baseline.constant else feature,
            "encoder": config.encoder if circuit and not own else None,
            "head": cell.variant if baseline else cell.block("head"),
            "backend": config.backend if circuit else None,
        },
        options=options,
        qubits=(summary or config).qubits if circuit else None,
        layers=config.layers if circuit and not own else None,
        shots=config.shots,
        auto_shots=config.auto_shots,
        noise=config.noise,
        test_noise=cell.test.get("noise", config.noise),
        test_shots=cell.test.get("shots", "auto" if config.auto_shots else config.shots),
        train_size=cell.train_size or len(cell.source.first.train),
        lr=config.lr if cell.descends else None,
        epochs=config.epochs if cell.descends else None,
        billed=cell.billed,
        executed_on=summary.executed_on if summary else None,
        parameters=summary.parameters if summary else None,
        error=cell.error,
    )
