"""A study's results as tables, for the terminal and for the report."""

from qlego_core.analysis.reports.tables import Table
from qlego_core.analysis.studies.results import CellResult, Findings, Results
from qlego_core.training.metrics import METRICS
from qlego_core.training.objectives.classification import Classification

_SHOWN = Classification.metrics
TESTS = {
    "nadeau-bengio": "Nadeau and Bengio's corrected t-test over the resplits",
    "bootstrap": "a paired bootstrap over the test samples (or their groups) and the seeds",
}


def cells_table(results: Results) -> Table:
    metric = METRICS[results.metric]
    rows = [
        [cell.name, cell.mean, _between(cell.interval, ".3f"), trained_text(cell), _seeds(cell)]
        for cell in results.cells
    ]
    header = ["cell", metric, "95% interval", "trained parameters", "seeds"]
    return Table("cells", f"Test {metric}, as the mean over seeds.", header, rows)


def comparisons_table(results: Results) -> Table:
    several = len({c.a for c in results.comparisons}) > 1
    rows = [
        [
            f"{c.a} against {c.b}" if several else c.b,
            f"{100 * c.difference:+z.1f}",
            _between(c.interval, "+z.1f", 100),
            None if c.interval is None else p_text(c.p_adjusted),
            c.smallest_detectable and f"{100 * c.smallest_detectable:.1f}",
            c.verdict,
        ]
        for c in results.comparisons
    ]
    first = "pair" if several else f"{results.comparisons[0].a} against"
    header = [first, "difference", "95% interval", "p (Holm)", "smallest detectable", "verdict"]
    tests = " or ".join(dict.fromkeys(TESTS[c.test] for c in results.comparisons))
    caption = (
        f"Paired differences in {METRICS[results.metric]}, in points, by {tests}. The p-values are "
        "adjusted for the number of comparisons, and the intervals are not."
    )
    return Table("comparisons", caption, header, rows)


def paper_table(results: Results) -> Table:
    """Each cell's score beside its comparison."""
    cells, against = cells_table(results), {c.b: c for c in results.comparisons}
    rows = []
    for (name, *score, _), cell in zip(cells.rows, results.cells, strict=True):
        gap = against.get(cell.name)
        tested = gap and gap.interval and p_text(gap.p_adjusted)
        rows.append([name, *score, gap and f"{100 * gap.difference:+z.1f}", tested])
    header = [*cells.header[:-1], "difference", "p (Holm)"]
    return Table("summary", cells.caption, header, rows)


def scores_table(results: Results) -> Table:
    rows = [
        [name, *(getattr(scores, metric) for metric in _SHOWN)]
        for cell in results.cells
        for name, scores in (
            (cell.name, cell.test),
            (f"{cell.name}, not mitigated", cell.test_unmitigated),
        )
        if scores
    ]
    caption = "Every test score, as the mean over seeds."
    return Table("scores", caption, ["cell", *map(METRICS.__getitem__, _SHOWN)], rows)


def trials_table(findings: Findings) -> Table:
    rows = [
        [name, r.seed, r.tuned, r.best_epoch, *(getattr(r.test, metric) for metric in _SHOWN)]
        for name, trials in findings.trials.items()
        for r in (trial.record for trial in trials)
    ]
    header = ["cell", "seed", "rate or C", "epoch kept", *map(METRICS.__getitem__, _SHOWN)]
    return Table(
        "trials", "The test scores of each cell on each seed.", header, rows, float_format=".4g"
    )


def blocks_table(findings: Findings) -> Table:
    rows = [
        [
            cell.name,
            cell.blocks["feature"],
            f"{counts.classical_frozen:,}",
            f"{counts.quantum:,}",
            f"{counts.classical_trained:,}",
            cell.executed_on,
        ]
        for cell in findings.results.cells
        if (counts := cell.parameters) and findings.trials[cell.name]
    ]
    header = ["cell", "feature block", "frozen", "trained, quantum", "trained, classical"]
    caption = "Parameters that were frozen (feature block and projection) and that were trained."
    return Table("blocks", caption, [*header, "tested on"], rows)


def p_text(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def _between(interval: tuple[float, float] | None, form: str, scale: int = 1) -> str | None:
    return None if interval is None else " to ".join(format(scale * end, form) for end in interval)


def trained_text(cell: CellResult) -> str | None:
    counts = cell.parameters
    return None if counts is None else f"{counts.quantum + counts.classical_trained:,}"


def _seeds(cell: CellResult) -> int:
    return sum(score is not None for score in cell.scores)
