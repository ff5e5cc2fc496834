"""What a study found, in words, and warnings of how it could still mislead."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from qlego_core._util.wording import count, setting
from qlego_core.analysis.reports.tables import likeness
from qlego_core.analysis.studies.cells import FEWEST_TO_WIDEN, Cell
from qlego_core.analysis.studies.controls import has_fixed_readout
from qlego_core.analysis.studies.evidence import Comparison, Scale
from qlego_core.analysis.studies.planning import StudyPlan
from qlego_core.analysis.studies.results import CellResult, Results
from qlego_core.analysis.studies.statistics import FEWEST_SEEDS
from qlego_core.analysis.studies.study import MAX_TUNE
from qlego_core.analysis.studies.trial import Trial

_UNLIKE_SPREADS = 10


def verdict_text(plan: StudyPlan, results: Results) -> str:
    scale = results.scale
    sentences = [
        *_differences(results.comparisons, scale),
        *_inconclusive(plan, [*results.comparisons, *results.ablations]),
        *_too_few(plan, results.comparisons),
        *([] if results.comparisons else ["No two cells have scores to compare."]),
        *_entanglement(results.ablations, scale),
        *(f"Of its sizes, validation most often prefers “{name}”." for name in results.preferred),
        *_advantage(plan, results, scale),
    ]
    return " ".join(dict.fromkeys(sentences))


def listed(names: Sequence[str], word: str = "and") -> str:
    *others, last = (f"“{name}”" for name in names)
    return f"{', '.join(others)} {word} {last}" if others else last


def _differences(comparisons: Sequence[Comparison], scale: Scale) -> Iterator[str]:
    for first in dict.fromkeys(c.a for c in comparisons):
        own = [c for c in comparisons if c.a == first]
        for verdict in ("better", "worse"):
            if others := [c.b for c in own if c.verdict == verdict]:
                yield f"“{first}” is {verdict} than {listed(others)}."
        if level := [c for c in own if c.verdict == "no detectable difference"]:
            yield (
                f"There is no detectable difference between “{first}” and "
                f"{listed([c.b for c in level], 'or')}{_missed(level, scale)}."
            )


def _missed(level: Sequence[Comparison], scale: Scale) -> str:
    missed = max(c.smallest_detectable or 0 for c in level)
    if scale.share and missed > 1:
        return ", though a gap of any size could have been missed"
    return (
        f", though a gap of under {scale.amount(missed)} could have been missed" if missed else ""
    )


def _inconclusive(plan: StudyPlan, comparisons: Sequence[Comparison]) -> Iterator[str]:
    for first, handicap in dict.fromkeys((c.a, c.handicap) for c in comparisons if c.handicap):
        others = dict.fromkeys(c.b for c in comparisons if (c.a, c.handicap) == (first, handicap))
        which = "each of which" if len(others) > 1 else "which"
        yield f"“{first}” leads {listed([*others])}, {which} {handicap}, so that is no win."
        if plan.study.rules.tune < FEWEST_TO_WIDEN:
            yield f"With {setting('tune', FEWEST_TO_WIDEN)} or more, controls are tuned in full."


def _too_few(plan: StudyPlan, comparisons: Sequence[Comparison]) -> Iterator[str]:
    if few := [c for c in comparisons if c.verdict == "too few seeds"]:
        which = "" if len(few) == len(comparisons) else f" for {listed([c.b for c in few])}"
        short = (c.source for c in plan.cells if 0 < len(c.source.test_sets) < FEWEST_SEEDS)
        what = next(("periods" if source.periods else "groups" for source in short), "seeds")
        yield (
            f"There are too few {what}{which} to call any difference: that takes {FEWEST_SEEDS}."
        )


def _entanglement(ablations: Sequence[Comparison], scale: Scale) -> Iterator[str]:
    for pair in ablations:
        sides = f"(“{pair.a}” against “{pair.b}”)"
        if pair.significant:
            does = "helps" if pair.verdict == "better" else "hurts"
            yield f"Entanglement {does} by {scale.amount(pair.difference)} {sides}."
        elif pair.verdict == "no detectable difference":
            yield f"Entanglement makes no detectable difference {sides}."


def _advantage(plan: StudyPlan, results: Results, scale: Scale) -> Iterator[str]:
    """Say why a circuit that has the best mean, or wins a comparison, shows no advantage."""
    cells = {cell.name: cell for cell in results.cells if cell.mean is not None}
    won = {c.a if c.verdict == "better" else c.b for c in results.comparisons if c.significant}
    for family in plan.families():
        scored: list[CellResult] = [cells[cell.name] for cell in family if cell.name in cells]
        best = max((scale.sign * (cell.mean or 0) for cell in scored), default=None)
        won |= {cell.name for cell in scored if scale.sign * (cell.mean or 0) == best}
    winners = [cell for name, cell in cells.items() if name in won and cell.qubits]
    if not winners and any(cell.qubits for cell in cells.values()):
        yield "No circuit leads, so this study shows no quantum advantage."
    for why in dict.fromkeys(cell.no_advantage for cell in winners if cell.no_advantage):
        names = listed([cell.name for cell in winners if cell.no_advantage == why])
        yield f"In {names}, {why[0].lower()}{why[1:]}"


def cautions(plan: StudyPlan, trials: Mapping[str, Sequence[Trial]]) -> Iterator[str]:
    yield from _of_trials(trials)
    for cell in plan.cells:
        own = trials[cell.name]
        if any(getattr(trial.record.test, plan.metric) is None for trial in own):
            yield (
                f"Seeds whose test split lacks a class, or has a constant target, have no "
                f"{plan.metric}, and are left out. "
                f"{setting('metric', cell.objective.tracked)} keeps them."
            )
        if cell.against and all(map(has_fixed_readout, cell.runs)):
            yield (
                f"The readout of “{cell.name}” is held at "
                f"{cell.resolved.options['head.readout']}, so a gap to it may come from that and "
                f"not from entanglement. Test it with {setting('head.readout', 'linear')} too."
            )
        yield from _largest(cell, own)
        if plan.metric in ("rmse", "mae"):
            spreads = cell.source.corpus.y.std(axis=0)
            if spreads.max() > _UNLIKE_SPREADS * spreads.min():
                yield (
                    f"The {plan.metric} is a mean over targets of unlike sizes, so it mostly tells "
                    f"of {cell.objective.labels[spreads.argmax()]!r}. {setting('metric', 'r2')} "
                    "weighs them alike."
                )
    edges = [
        f"“{cell.name}” ({', '.join(found)})"
        for cell in plan.cells
        if (found := _edges(cell, trials[cell.name]))
    ]
    if edges:
        wider = min(MAX_TUNE, (tune := plan.study.rules.tune) + 2)
        advice = f" {setting('tune', wider)} widens every grid." if wider > tune else ""
        yield (
            "On most seeds the best value was at the edge of its grid, so a better one may lie "
            f"beyond: {'; '.join(edges)}.{advice}"
        )


def _of_trials(trials: Mapping[str, Sequence[Trial]]) -> Iterator[str]:
    """Each kind of warning that training gave, once, with the cells that it came from."""
    alike: dict[str, list[tuple[str, str]]] = {}
    for name, own in trials.items():
        for text in (text for trial in own for text in trial.record.warnings):
            alike.setdefault(likeness(text), []).append((name, text))
    for found in alike.values():
        seeds = Counter(name for name, _ in found)
        cells = [f"“{c}”, on {n} of {count(len(trials[c]), 'seed')}" for c, n in seeds.items()]
        yield f"{'; '.join(cells)}{'. In the first' if cells[1:] else ''}: {found[0][1]}"


def _largest(cell: Cell, trials: Sequence[Trial]) -> Iterator[str]:
    """Warn if the largest size usually wins. The smallest gets no warning: it is the cheapest."""
    for name in ("qubits", "layers") if cell.tuned == "size" and not cell.against else ():
        sizes = {getattr(member.resolved, name) for member in cell.among}
        picks = sum(trial.record.chosen[name] == max(sizes) for trial in trials)
        if len(sizes) > 1 and 2 * picks > len(trials):
            yield (
                f"On most seeds “{cell.name}” took the most {name} that it was given, "
                f"{max(sizes)}, so more may do better. Add to {setting(name)}."
            )


def handicap(cell: Cell, trials: Sequence[Trial]) -> str | None:
    """Why a win over this control would say nothing, if it would."""
    if not cell.rival:
        return None
    if any(trial.record.left_out for trial in trials):
        return "learnt from only a part of the samples"
    if cell.tune == 1 and cell.axes:
        # An ablation then has the very settings of the circuit that it is held against.
        return None if cell.against else "was not tuned"
    if edges := _edges(cell, trials):
        return f"did best at the edge of its grid ({', '.join(edges)})"
    if cell.tune < FEWEST_TO_WIDEN and cell.axes:
        return "had only the edges of a grid to choose from"
    return None


def _edges(cell: Cell, trials: Sequence[Trial]) -> list[str]:
    """Those that won on most seeds."""
    picks = Counter(edge for trial in trials for edge in cell.edges(trial.record))
    return [edge for edge, seeds in picks.items() if cell.tune > 1 and 2 * seeds > len(trials)]
