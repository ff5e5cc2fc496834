"""A run's test scores as a table."""

from qlego_core.analysis.reports.tables import Table
from qlego_core.runs.manifest import Summary
from qlego_core.training.metrics import METRICS
from qlego_core.training.objectives import OBJECTIVES


def score_table(summary: Summary) -> Table:
    """The head beside a linear model on the same features, and beside a constant."""
    objective, head = OBJECTIVES[summary.task], summary.called["head"]
    order = objective.ranked(summary.test)
    scored = {
        f"{head}, mitigated" if summary.test_unmitigated else head: summary.test,
        f"{head}, not mitigated": summary.test_unmitigated,
        objective.probe_name: summary.linear_probe,
        **objective.constant(summary.test),
    }
    rows = [[name, *(getattr(s, m) for m in order)] for name, s in scored.items() if s]
    caption = (
        f"Scores on {summary.data.test:,} test samples. {objective.probe_name.capitalize()} gets "
        "the same projected features as the head."
    )
    header = ["model", *(METRICS[metric] for metric in order)]
    return Table("scores", caption, header, rows, float_format=objective.score_format)


def intervals_tables(summary: Summary, name: str = "intervals") -> list[Table]:
    """The table of the scores' intervals, in a list that is empty if the run has none."""
    objective = OBJECTIVES[summary.task]
    rows = [
        [METRICS[metric], getattr(summary.test, metric), *summary.intervals[metric]]
        for metric in objective.ranked(summary.test)
        if metric in summary.intervals
    ]
    caption = (
        "The head's 95% intervals. They cover the luck of the test samples, and not that of "
        "training."
    )
    header = ["metric", "score", "low", "high"]
    return [Table(name, caption, header, rows, float_format=objective.score_format)] if rows else []
