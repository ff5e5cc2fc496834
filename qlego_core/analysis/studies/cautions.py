"""Warnings of how a finished study could still mislead."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from qlego_core._util.wording import setting
from qlego_core.analysis.studies.cells import FEWEST_TO_WIDEN, Cell
from qlego_core.analysis.studies.controls import has_fixed_readout
from qlego_core.analysis.studies.planning import StudyPlan
from qlego_core.analysis.studies.study import MAX_TUNE
from qlego_core.analysis.studies.trial import Trial
from qlego_core.data.words import count

_UNLIKE_SPREADS = 10


def cautions(plan: StudyPlan, trials: Mapping[str, Sequence[Trial]]) -> Iterator[str]:
    for cell in plan.cells:
        own = trials[cell.name]
        if warned := [trial.record for trial in own if trial.record.warnings]:
            where = f"“{cell.name}”, on {len(warned)} of {count(len(own), 'seed')}"
            yield f"{where}: {' '.join(warned[0].warnings)}"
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
