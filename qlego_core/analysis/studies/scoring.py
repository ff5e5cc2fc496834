"""From trials to findings: each cell's scores, and the comparisons between them."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean, mode

import numpy as np

from qlego_core._util.arrays import Array
from qlego_core.analysis.studies.cells import Cell
from qlego_core.analysis.studies.controls import sizes
from qlego_core.analysis.studies.evidence import Evidence, Pair, compare
from qlego_core.analysis.studies.planning import StudyPlan
from qlego_core.analysis.studies.results import CellResult, Findings, planned_results
from qlego_core.analysis.studies.trial import Outcome, Record, Trial
from qlego_core.analysis.studies.verdict import cautions, handicap, verdict_text
from qlego_core.data.timing import resampled_units
from qlego_core.runs.manifest import Parameters
from qlego_core.training.advantage import no_advantage
from qlego_core.training.metrics import Scores

Outcomes = Mapping[str, Outcome]


def analyse(plan: StudyPlan, outcomes: Outcomes, warnings: Sequence[str]) -> Findings:
    results = planned_results(plan)
    results.warnings = list(warnings)
    cells = plan.cells + plan.untouched
    own = {c.name: [_attempt(c, seed, outcomes) for seed in c.seeds] for c in cells}
    trials = {name: [o for o in found if isinstance(o, Trial)] for name, found in own.items()}
    evidence: dict[str, Evidence] = {}
    pairs, ablations = [], []
    for family, reference in zip(plan.families(), plan.references, strict=True):
        names = {cell.identity: cell.name for cell in family}
        first = family[0].source.first
        shared = Evidence(
            plan.metric,
            {cell.name: trials[cell.name] for cell in cells if cell.samples == family[0].samples},
            fixed_test=first.fixed_test,
            pool=len(first.train) + len(first.validation) if family[0].train_size else None,
            periods=len(family[0].source.periods),
            groups=_test_groups(family[0], results.warnings),
        )
        evidence |= dict.fromkeys(shared.values, shared)
        # If the reference failed, the first cell that didn't takes its place.
        scored = [n for n in dict.fromkeys([reference, *names.values()]) if shared.values[n]]
        pairs += [Pair(shared, scored[0], other) for other in scored[1:]]
        ablations += [Pair(shared, names[c.against], c.name) for c in family if c.against]
        results.preferred += _preferred(family, outcomes)
    for cell, result in zip(cells, results.cells + results.untouched, strict=True):
        _fill_in(result, cell, own[cell.name], evidence[cell.name], plan)
    results.warnings = list(dict.fromkeys([*results.warnings, *cautions(plan, trials)]))
    distinct = {(pair.a, pair.b): pair for pair in (*pairs, *ablations)}
    handicaps = {cell.name: handicap(cell, trials[cell.name]) for cell in plan.cells}
    tested = {(c.a, c.b): c for c in compare(list(distinct.values()), handicaps)}
    results.comparisons, results.ablations = (
        [tested[pair.a, pair.b] for pair in wanted if (pair.a, pair.b) in tested]
        for wanted in (pairs, ablations)
    )
    results.verdict = verdict_text(plan, results)
    return Findings(plan, results, {c.name: trials[c.name] for c in plan.cells}, evidence)


def _pick(cell: Cell, seed: int, outcomes: Outcomes) -> Cell:
    """The alternative with the least validation loss, or one that failed, if any did."""

    def loss(option: Cell) -> float:
        outcome = outcomes[option.key(seed)]
        return -np.inf if isinstance(outcome, str) else outcome.record.validation_loss

    return min(cell.runs, key=loss)


def _attempt(cell: Cell, seed: int, outcomes: Outcomes) -> Outcome:
    pick = _pick(cell, seed, outcomes)
    if isinstance(outcome := outcomes[pick.key(seed)], str):
        return outcome
    chosen = pick.chosen(outcome.record)
    if "size" in cell.tuned:
        chosen |= {"qubits": pick.resolved.qubits, "layers": pick.resolved.layers}
    if "readout" in cell.tuned:
        chosen |= {"head.readout": pick.resolved.options["head.readout"]}
    return outcome.noting(chosen)


def _preferred(family: Sequence[Cell], outcomes: Outcomes) -> Iterator[str]:
    for choice in sizes([cell for cell in family if not cell.control]):
        picks = [_pick(choice, seed, outcomes) for seed in choice.seeds]
        if all(
            isinstance(outcomes[p.key(s)], Trial) for p, s in zip(picks, choice.seeds, strict=True)
        ):
            yield mode(pick.name for pick in picks)


def _fill_in(
    result: CellResult, cell: Cell, outcomes: Sequence[Outcome], evidence: Evidence, plan: StudyPlan
) -> None:
    records = [o.record for o in outcomes if isinstance(o, Trial)]
    by_seed = [next((r for r in records if r.seed == seed), None) for seed in plan.seeds]
    result.scores = [evidence.values[cell.name].get(seed) for seed in plan.seeds]
    result.validation_scores = [getattr(r.validated, plan.metric) if r else None for r in by_seed]
    result.tuned = [r.tuned if r else None for r in by_seed]
    result.chosen = [r.chosen if r else None for r in by_seed]
    if errors := [o for o in outcomes if isinstance(o, str)]:
        some = f"On {len(errors)} of {len(outcomes)} seeds: " if records else ""
        result.error = some + errors[0]
    if mean := evidence.mean({cell.name: 1}):
        constant = mean.constant or cell.variant == "majority"
        result.mean = mean.value
        result.interval = None if constant else evidence.scale.within(mean.interval())
    if not records:
        return
    result.executed_on, result.parameters = records[0].executed_on, _parameters(records)
    result.validation = _mean_scores([record.validated for record in records])
    result.test = _mean_scores([record.test for record in records])
    if raw := [record.test_unmitigated for record in records if record.test_unmitigated]:
        result.test_unmitigated = _mean_scores(raw)
    if cell.quantum:
        result.no_advantage = mode(r.no_advantage for r in records) or no_advantage(cell.assembly)


def _parameters(records: Sequence[Record]) -> Parameters | None:
    """Means, since an SVM's count changes with the split. A user's estimator has none."""
    if records[0].classical_parameters is None:
        return None
    return Parameters(
        quantum=round(fmean(record.quantum_parameters for record in records)),
        classical_trained=round(fmean(record.classical_parameters or 0 for record in records)),
        classical_frozen=records[0].frozen_parameters,
    )


def _mean_scores(scores: Sequence[Scores]) -> Scores:
    defined = {
        name: [value for one in scores if (value := getattr(one, name)) is not None]
        for name in Scores.model_fields
    }
    return Scores(**{name: fmean(values) for name, values in defined.items() if values})


def _test_groups(cell: Cell, warnings: list[str]) -> Array | None:
    splits = cell.source.first
    if not splits.fixed_test:
        return None
    rows = cell.tested_rows(splits)
    groups = resampled_units(
        None if splits.groups is None else splits.groups[rows],
        splits.time.ranks[rows] if splits.time else None,
    )
    if groups is None or len(np.unique(groups)) > 1:
        return groups
    warnings.append(
        "The test set is one group, so its samples were resampled as if they were independent. "
        "The verdict holds for that group alone."
    )
    return None
