"""A study's results as tables, for the terminal and for the report."""

from collections.abc import Callable

from qlego_core.analysis.reports.tables import Table
from qlego_core.analysis.studies.evidence import Comparison, Scale
from qlego_core.analysis.studies.results import CellResult, Findings, Results
from qlego_core.training.metrics import METRICS

TESTS = {
    "nadeau-bengio": "Nadeau and Bengio's corrected t-test over the splits",
    "rolling": "a corrected t-test over the periods, allowing for their autocorrelation",
    "bootstrap": "a paired bootstrap over the test samples (or groups or times) and the seeds",
}


def cells_table(results: Results) -> Table:
    metric, form = METRICS[results.metric], results.scale.form
    rows = [
        [
            cell.name,
            cell.mean,
            _between(cell.interval, f"{{:{form}}}".format),
            trained_text(cell),
            sum(score is not None for score in cell.scores),
            getattr(cell.validation, results.metric),
        ]
        for cell in results.cells
    ]
    header = ["cell", metric, "95% interval", "trained parameters", "seeds", "validation"]
    caption = (
        f"Test {metric}, as the mean over seeds. The validation score is of the samples that chose "
        "each model's settings, so it flatters a little."
    )
    return Table("cells", caption, header, rows, float_format=form)


def comparisons_table(results: Results) -> Table:
    scale, first = results.scale, results.comparisons[0].a
    several = any(c.a != first for c in results.comparisons)
    rows = [
        [
            f"{c.a} against {c.b}" if several or c.a != first else c.b,
            scale.gap(c.difference),
            _between(c.interval, scale.gap),
            _p(c),
            _detectable(c, scale),
            c.verdict,
        ]
        for c in results.comparisons
        + [c for c in results.ablations if c not in results.comparisons]
    ]
    header = ["difference", "95% interval", "p (Holm)", "smallest detectable", "verdict"]
    return Table(
        "comparisons", _tested(results), ["pair" if several else f"{first} against", *header], rows
    )


def paper_table(results: Results) -> Table:
    """Each cell's score beside its comparison."""
    cells, scale = cells_table(results), results.scale
    against = {c.b: [scale.gap(c.difference), _p(c)] for c in results.comparisons}
    rows = [[*row[:4], *against.get(str(row[0]), [None, None])] for row in cells.rows]
    caption = f"Test {METRICS[results.metric]}, as the mean over seeds."
    if against:
        caption += f" Each difference is the reference minus that row. {_tested(results)}"
    header = [*cells.header[:4], "difference", "p (Holm)"]
    return Table("summary", caption, header, rows, float_format=scale.form)


def scores_table(findings: Findings) -> Table:
    objective = findings.plan.cells[0].objective
    rows = [
        [name, *(getattr(scores, metric) for metric in objective.metrics)]
        for cell in findings.results.cells
        for name, scores in (
            (cell.name, cell.test),
            (f"{cell.name}, not mitigated", cell.test_unmitigated),
        )
        if scores
    ]
    header = ["cell", *(METRICS[metric] for metric in objective.metrics)]
    caption = "Every test score, as the mean over seeds."
    return Table("scores", caption, header, rows, float_format=objective.score_format)


def trials_table(findings: Findings) -> Table:
    shown, metric = findings.plan.cells[0].objective.metrics, findings.results.metric
    rows = [
        [
            *(name, r.seed, r.tuned, r.best_epoch),
            *(getattr(r.test, each) for each in shown),
            getattr(r.validated, metric),
            "; ".join(f"{setting}={value}" for setting, value in r.chosen.items()),
        ]
        for name, trials in findings.trials.items()
        for r in (trial.record for trial in trials)
    ]
    header = ["cell", "seed", "rate or C", "epoch kept", *(METRICS[each] for each in shown)]
    header += [f"validation {METRICS[metric]}", "chosen"]
    caption = "The test scores of each cell on each seed."
    return Table("trials", caption, header, rows, float_format="z.4g")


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


def trained_text(cell: CellResult) -> str | None:
    counts = cell.parameters
    return None if counts is None else f"{counts.quantum + counts.classical_trained:,}"


def _p(comparison: Comparison) -> str | None:
    return None if comparison.interval is None else p_text(comparison.p_adjusted)


def _detectable(comparison: Comparison, scale: Scale) -> str | None:
    if (gap := comparison.smallest_detectable) is None:
        return None
    return ">100" if scale.share and gap > 1 else scale.gap(gap, "")


def _tested(results: Results) -> str:
    scale = results.scale
    tests = " or ".join(dict.fromkeys(TESTS[c.test] for c in results.comparisons))
    direction = " Lower is better." if scale.sign < 0 else ""
    return (
        f"Paired differences in {METRICS[results.metric]}{scale.unit}, by {tests}."
        f"{direction} The p-values are adjusted for the number of comparisons, and the intervals "
        "are not."
    )


def _between(interval: tuple[float, float] | None, text: Callable[[float], str]) -> str | None:
    return None if interval is None else " to ".join(map(text, interval))
