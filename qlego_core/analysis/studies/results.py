"""What a study found: the JSON that `compare` prints, and its verdict in words."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from pydantic import BaseModel

from qlego_core._util.arrays import Array
from qlego_core._util.wording import setting
from qlego_core.analysis.studies.cells import BASELINES, Cell
from qlego_core.analysis.studies.evidence import Comparison, Evidence, Pair, compare
from qlego_core.analysis.studies.planning import StudyPlan
from qlego_core.analysis.studies.statistics import FEWEST_SEEDS
from qlego_core.analysis.studies.study import Metric
from qlego_core.analysis.studies.trial import Attempt, Record, Trial
from qlego_core.registry.records import OptionValue
from qlego_core.runs.defaults import objective_of
from qlego_core.runs.manifest import Parameters
from qlego_core.training.metrics import Scores


class CellResult(BaseModel):
    """`scores` and `tuned` have a value for each seed of the study, and `test` holds means."""

    name: str
    control: bool
    data: str
    data_sha256: str
    blocks: dict[str, str | None]
    options: dict[str, OptionValue]
    qubits: int | None
    layers: int | None
    shots: int | None
    noise: str | None
    executed_on: str | None = None
    parameters: Parameters | None = None
    mean: float | None = None
    interval: tuple[float, float] | None = None
    scores: list[float | None] = []
    tuned: list[float | None] = []
    test: Scores = Scores()
    test_unmitigated: Scores | None = None
    error: str | None = None


class Results(BaseModel):
    schema_version: int = 1
    title: str | None
    metric: Metric
    seeds: list[int]
    cells: list[CellResult]
    comparisons: list[Comparison] = []
    verdict: str | None = None
    warnings: list[str] = []
    report: str | None = None


@dataclass(frozen=True, eq=False)
class Findings:
    """The results, with each cell's trials and evidence by its name."""

    plan: StudyPlan
    results: Results
    trials: Mapping[str, list[Trial]]
    evidence: Mapping[str, Evidence]

    def result(self, cell: Cell) -> CellResult:
        return self.results.cells[self.plan.cells.index(cell)]


def planned_results(plan: StudyPlan) -> Results:
    """The cells as they will run, with no score yet."""
    return Results(
        title=plan.study.rules.title,
        metric=plan.metric,
        seeds=list(plan.study.seeds),
        cells=[_described(cell) for cell in plan.cells],
    )


def analyse(plan: StudyPlan, outcomes: Mapping[str, Attempt], warnings: Sequence[str]) -> Findings:
    results, seeds = planned_results(plan), plan.study.seeds
    results.warnings = list(warnings)
    own = {cell.name: [outcomes[cell.key(seed)] for seed in seeds] for cell in plan.cells}
    trials = {name: [o for o in found if isinstance(o, Trial)] for name, found in own.items()}
    evidence: dict[str, Evidence] = {}
    pairs = []
    for family in plan.families():
        names = [cell.name for cell in family]
        shared = Evidence(
            plan.metric,
            {name: trials[name] for name in names},
            fixed_test=family[0].source.first.fixed_test,
            groups=_test_groups(family[0], results.warnings),
        )
        evidence |= dict.fromkeys(names, shared)
        # If the first cell failed, the first that didn't takes its place.
        scored = [name for name in names if shared.values[name]]
        pairs += [Pair(shared, scored[0], other) for other in scored[1:]]
    for result in results.cells:
        _fill_in(result, own[result.name], evidence[result.name], seeds)
        results.warnings += _cell_warnings(result, trials[result.name], plan.metric)
    results.warnings = list(dict.fromkeys(results.warnings))
    results.comparisons = compare(pairs)
    results.verdict = verdict_text(results.comparisons)
    return Findings(plan, results, trials, evidence)


def verdict_text(comparisons: Sequence[Comparison]) -> str:
    sentences = []
    for first in dict.fromkeys(c.a for c in comparisons):
        own = [c for c in comparisons if c.a == first]
        for verdict in ("better", "worse"):
            if others := [c.b for c in own if c.verdict == verdict]:
                sentences.append(f"“{first}” is {verdict} than {_listed(others)}.")
        if level := [c for c in own if c.verdict == "no detectable difference"]:
            missed = max(c.smallest_detectable or 1 for c in level)
            sentences.append(
                f"There is no detectable difference between “{first}” and "
                f"{_listed([c.b for c in level], 'or')}, though a gap of under "
                f"{100 * missed:.1f} points could have been missed."
            )
    if few := [c for c in comparisons if c.verdict == "too few seeds"]:
        which = "" if len(few) == len(comparisons) else f" for {_listed([c.b for c in few])}"
        sentences.append(
            f"There are too few seeds{which} to call any difference: that takes {FEWEST_SEEDS}."
        )
    return " ".join(sentences) or "No two cells have scores to compare."


def _listed(names: Sequence[str], word: str = "and") -> str:
    *others, last = (f"“{name}”" for name in names)
    return f"{', '.join(others)} {word} {last}" if others else last


def _described(cell: Cell) -> CellResult:
    config = cell.prepared.manifest.config if cell.prepared else cell.config
    circuit = cell.quantum or cell.prepared is None
    baseline = cell.variant in BASELINES
    summary = cell.prepared.manifest.summary if cell.prepared and not baseline else None
    options = dict(config.options)
    if cell.variant == "unentangled":
        options["head.entangler"] = "none"
    return CellResult(
        name=cell.name,
        control=cell.control,
        data=cell.source.name,
        data_sha256=cell.source.fingerprint,
        blocks={
            "feature": None if cell.variant == "majority" else config.feature,
            "encoder": config.encoder if circuit else None,
            "head": cell.variant if baseline else config.head,
            "backend": config.backend if circuit else None,
        },
        options={key: value for key, value in options.items() if value is not None},
        qubits=config.qubits if circuit else None,
        layers=config.layers if circuit else None,
        shots=config.shots,
        noise=config.noise,
        executed_on=summary.executed_on if summary else None,
        parameters=summary.parameters if summary else None,
        error=cell.error,
    )


def _fill_in(
    result: CellResult, outcomes: Sequence[Attempt], evidence: Evidence, seeds: range
) -> None:
    records = [o.record for o in outcomes if isinstance(o, Trial)]
    result.scores = [evidence.values[result.name].get(seed) for seed in seeds]
    result.tuned = [o.record.tuned if isinstance(o, Trial) else None for o in outcomes]
    if errors := [o for o in outcomes if isinstance(o, str)]:
        some = f"On {len(errors)} of {len(seeds)} seeds: " if records else ""
        result.error = some + errors[0]
    if mean := evidence.mean({result.name: 1}):
        result.mean = mean.value
        if interval := mean.interval():
            result.interval = max(0.0, interval[0]), min(1.0, interval[1])
    if records:
        result.executed_on = records[0].executed_on
        result.parameters = _parameters(records)
        result.test = _mean_scores([record.test for record in records])
        if raw := [record.test_unmitigated for record in records if record.test_unmitigated]:
            result.test_unmitigated = _mean_scores(raw)


def _parameters(records: Sequence[Record]) -> Parameters:
    return Parameters(
        quantum=records[0].quantum_parameters,
        # An SVM's count changes with the split.
        classical_trained=round(fmean(record.classical_parameters for record in records)),
        classical_frozen=records[0].frozen_parameters,
    )


def _mean_scores(scores: Sequence[Scores]) -> Scores:
    defined = {
        name: [value for one in scores if (value := getattr(one, name)) is not None]
        for name in Scores.model_fields
    }
    return Scores(**{name: fmean(values) for name, values in defined.items() if values})


def _cell_warnings(result: CellResult, trials: Sequence[Trial], metric: Metric) -> list[str]:
    warnings = []
    if warned := [trial.record for trial in trials if trial.record.warnings]:
        where = f"“{result.name}”, on {len(warned)} of {len(trials)} seeds"
        warnings.append(f"{where}: {' '.join(warned[0].warnings)}")
    if any(getattr(trial.record.test, metric) is None for trial in trials):
        warnings.append(
            f"Seeds whose test split lacks a class have no {metric}, and are left out. "
            f"{setting('metric', 'balanced_accuracy')} keeps them."
        )
    return warnings


def _test_groups(cell: Cell, warnings: list[str]) -> Array | None:
    splits = cell.source.first
    if not splits.fixed_test or splits.data.groups is None:
        return None
    rows = splits.test[
        objective_of(splits).limited_rows(cell.source.corpus.y[splits.test], cell.config.limit)
    ]
    groups: Array = splits.data.groups[rows]
    if len(np.unique(groups)) > 1:
        return groups
    warnings.append(
        "The test set is one group, so its samples were resampled as if they were independent. "
        "The verdict holds for that group alone."
    )
    return None
