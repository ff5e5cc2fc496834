"""What `compare` returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from qlego_core._util.errors import QlegoError, unknown
from qlego_core.analysis.studies.evidence import Comparison, Pair, compare
from qlego_core.analysis.studies.results import Findings

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class StudyResult:
    """What `compare` found. A notebook shows its verdict, tables and figures.

    Attributes
    ----------
    results : dict
        What ``qlego compare --json`` prints.
    verdict : str
        The comparisons in words.
    warnings : list of str
        All that was warned of.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from qlego_core import compare
    >>> X, y = load_iris(return_X_y=True)
    >>> study = compare(X, y, head=["mlp", "linear"], seeds=2, epochs=1, tune=1, controls=False)
    >>> study.trials["seed"].tolist()
    [0, 1, 0, 1]
    >>> study.contrasts([{"linear": 1, "mlp": -1}])["verdict"].tolist()
    ['too few seeds']
    """

    def __init__(self, _findings: Findings, _price: Mapping[str, Any] | None = None) -> None:
        self._findings, results = _findings, _findings.results
        self.results: dict[str, Any] = {**results.model_dump(mode="json"), **(_price or {})}
        self.verdict = results.verdict or "This was a dry run: nothing was trained."
        self.warnings = results.warnings

    @property
    def cells(self) -> pd.DataFrame:
        """A row for each cell, with its settings and scores, as in ``results["cells"]``."""
        return _frame(self.results["cells"], ["name", "mean", "low", "high"])

    @property
    def comparisons(self) -> pd.DataFrame:
        """A row for each difference, ``a`` minus ``b``, with its interval, p-value and verdict."""
        return _comparisons_frame(self._findings.results.comparisons)

    @property
    def trials(self) -> pd.DataFrame:
        """A row for each cell on each seed, with all its scores and where it was run."""
        records = [
            {"cell": name, **trial.record.model_dump(mode="json", exclude={"format", "history"})}
            for name, trials in self._findings.trials.items()
            for trial in trials
        ]
        return _with_first(pd.json_normalize(records), ["cell", "seed"])

    def contrasts(self, contrasts: Sequence[Mapping[str, int]]) -> pd.DataFrame:
        """Test differences of your own choice, with one Holm adjustment over all of them.

        Each maps cells' names to weights that sum to 0: ``{"vqc": 1, "mlp": -1}`` is a difference,
        and four cells can make a difference of differences. The rows are as in `comparisons`.
        """
        return _comparisons_frame(compare([self._pair(weights) for weights in contrasts]))

    def _pair(self, weights: Mapping[str, int]) -> Pair:
        evidence = self._findings.evidence
        for name in weights.keys() - evidence.keys():
            raise unknown("cell", name, evidence)
        if len(weights) < 2 or sum(weights.values()) != 0:
            raise QlegoError(f"A contrast needs weights that sum to 0, unlike {weights}.")
        first, second, *_ = weights
        shared = evidence[first]
        if any(evidence[name] is not shared for name in weights) or not shared.seeds(*weights):
            raise QlegoError(f"The cells of {weights} have no scores on the same samples.")
        return Pair(shared, first, second, weights)

    @cached_property
    def figures(self) -> dict[str, Figure]:
        """The report's matplotlib figures, by the names of their files."""
        from qlego_core.analysis.studies.plots import study_plots

        return {plot.name: plot.figure for plot in study_plots(self._findings)}

    def latex(self) -> str:
        """The cells and their comparisons as one LaTeX table."""
        from qlego_core.analysis.studies.tables import paper_table

        return replace(paper_table(self._findings.results), words=self._findings.labels).latex()

    def __repr__(self) -> str:
        shown = self.cells[["name", "mean", "low", "high"]].rename(columns={"name": "cell"})
        table = shown.rename(columns={"mean": self.results["metric"]}).to_string(
            index=False, float_format="{:z.4g}".format
        )
        return f"{table}\n\n{self.verdict}"

    def _repr_html_(self) -> str:
        from qlego_core.analysis.studies.report import notebook_html

        return notebook_html(self._findings, self.verdict)


def _comparisons_frame(comparisons: Sequence[Comparison]) -> pd.DataFrame:
    first = ["a", "b", "difference", "low", "high", "p_adjusted", "verdict"]
    return _frame([comparison.model_dump(mode="json") for comparison in comparisons], first)


def _frame(records: list[dict[str, Any]], first: list[str]) -> pd.DataFrame:
    """Nested keys are joined by dots, and an interval's ends are `low` and `high` too."""
    ends = [
        dict(zip(("low", "high"), r["interval"] or (np.nan,) * 2, strict=True)) for r in records
    ]
    frame = pd.json_normalize([record | own for record, own in zip(records, ends, strict=True)])
    return _with_first(frame, first)


def _with_first(frame: pd.DataFrame, first: list[str]) -> pd.DataFrame:
    return frame.reindex(columns=[*first, *frame.columns.drop(first, errors="ignore")])
