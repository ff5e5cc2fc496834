"""What `compare` returns."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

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
    """

    def __init__(self, findings: Findings, plan: Mapping[str, Any] | None = None) -> None:
        self._findings = findings
        self.results: dict[str, Any] = {**findings.results.model_dump(mode="json"), **(plan or {})}
        self.verdict = findings.results.verdict or "This was a dry run: nothing was trained."
        self.warnings = findings.results.warnings

    @property
    def cells(self) -> pd.DataFrame:
        """A row for each cell, with its settings and scores, as in ``results["cells"]``."""
        return _frame(self.results["cells"], ["name", "mean", "low", "high"])

    @property
    def comparisons(self) -> pd.DataFrame:
        """A row for each difference, ``a`` minus ``b``, with its interval, p-value and verdict."""
        first = ["a", "b", "difference", "low", "high", "p_adjusted", "verdict"]
        return _frame(self.results["comparisons"], first)

    @cached_property
    def figures(self) -> dict[str, Figure]:
        """The report's matplotlib figures, by the names of their files."""
        from qlego_core.analysis.studies.plots import study_plots

        return {plot.name: plot.figure for plot in study_plots(self._findings)}

    def latex(self) -> str:
        """The cells and their comparisons as one LaTeX table."""
        from qlego_core.analysis.studies.tables import paper_table

        return paper_table(self._findings.results).latex()

    def __repr__(self) -> str:
        shown = self.cells[["name", "mean", "low", "high"]].rename(columns={"name": "cell"})
        table = shown.rename(columns={"mean": self.results["metric"]}).to_string(
            index=False, float_format="{:z.4g}".format
        )
        return f"{table}\n\n{self.verdict}"

    def _repr_html_(self) -> str:
        from qlego_core.analysis.studies.report import notebook_html

        return notebook_html(self._findings, self.verdict)


def _frame(records: list[dict[str, Any]], first: list[str]) -> pd.DataFrame:
    """Nested keys are joined by dots, and an interval's ends are `low` and `high` too."""
    ends = [
        dict(zip(("low", "high"), r["interval"] or (np.nan,) * 2, strict=True)) for r in records
    ]
    frame = pd.json_normalize([record | own for record, own in zip(records, ends, strict=True)])
    return frame.reindex(columns=[*first, *frame.columns.drop(first, errors="ignore")])
