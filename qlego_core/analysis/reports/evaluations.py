"""A run's saved evaluations, as a section of its report."""

from dataclasses import replace

from qlego_core._util.progress import Progress
from qlego_core.analysis.reports.layout import layout_plots
from qlego_core.analysis.reports.page import Callout, Element, Facts, Section
from qlego_core.analysis.reports.scores import intervals_tables, score_table
from qlego_core.runs.evaluations import SavedEvaluation, saved_evaluations
from qlego_core.runs.folder import RunFolder


def evaluations_section(run: RunFolder, progress: Progress) -> Section:
    """The section that lists the saved evaluations, newest first."""
    saved = reversed(saved_evaluations(run, progress))
    return Section("Evaluations", [element for each in saved for element in _elements(each)])


def _elements(saved: SavedEvaluation) -> list[Element]:
    summary = saved.summary
    given = ", ".join(f"{name}={value}" for name, value in saved.settings.items())
    facts = [
        ("Settings", given or None),
        ("Shots", summary.shots_words),
        ("Noise", summary.noise),
        *summary.device_facts(),
        *(("Warning", warning) for warning in summary.warnings),
    ]
    return [
        Callout(f"{saved.created:%Y-%m-%d %H:%M} UTC. Executed on {summary.executed_on}."),
        Facts(facts),
        replace(score_table(summary), name=f"{saved.name}-scores"),
        *intervals_tables(summary, f"{saved.name}-intervals"),
        *layout_plots(f"{saved.name}-layout", summary.compiled, saved.chip),
    ]
