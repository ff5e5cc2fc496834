"""A run's test scores as tables."""

from collections.abc import Sequence

from qlego_core._util.arrays import Ints
from qlego_core.analysis.reports.tables import Table
from qlego_core.protocols.dataset import Label
from qlego_core.runs.manifest import Summary
from qlego_core.training.objectives.classification import IMBALANCE

METRICS = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "roc_auc": "ROC-AUC",
    "average_precision": "average precision",
    "loss": "loss",
}
_RANKING_FIRST = ("roc_auc", "average_precision", "balanced_accuracy", "accuracy", "loss")


def accuracy_flatters(summary: Summary) -> bool:
    """Whether the test samples' largest class is so large that ranking scores should come first."""
    return (summary.test.majority_rate or 0.0) >= IMBALANCE / (IMBALANCE + 1)


def score_table(summary: Summary) -> Table:
    """The head beside logistic regression on the same features, and the majority class."""
    order = _RANKING_FIRST if accuracy_flatters(summary) else tuple(METRICS)
    head = summary.blocks["head"]
    scored = {
        f"{head}, mitigated" if summary.test_unmitigated else head: summary.test,
        f"{head}, not mitigated": summary.test_unmitigated,
        "logistic regression": summary.linear_probe,
    }
    rows = [[name, *(getattr(s, m) for m in order)] for name, s in scored.items() if s]
    majority = [summary.test.majority_rate if m == "accuracy" else None for m in order]
    caption = (
        f"Scores on {summary.data.test:,} test samples. Logistic regression gets the same "
        "projected features as the head."
    )
    header = ["model", *(METRICS[metric] for metric in order)]
    return Table("scores", caption, header, [*rows, ["majority class", *majority]])


def class_table(counts: Ints, labels: Sequence[Label]) -> Table:
    """Precision and recall, from a confusion matrix."""
    tallies = (counts.sum(axis=1).tolist(), counts.sum(axis=0).tolist(), counts.diagonal().tolist())
    rows = [
        [str(label), true, predicted, _share(right, predicted), _share(right, true)]
        for label, true, predicted, right in zip(labels, *tallies, strict=True)
    ]
    header = ["class", "test samples", "predicted", "precision", "recall"]
    return Table("classes", "Test results by class.", header, rows)


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None
