"""The report of one study."""

from collections.abc import Sequence
from pathlib import Path

from qlego_core._util.progress import Progress
from qlego_core.analysis.reports.circuit import circuit_plot
from qlego_core.analysis.reports.mistakes import mistake_elements
from qlego_core.analysis.reports.page import (
    Bullets,
    Callout,
    Element,
    Page,
    Section,
    fragment,
    write_page,
)
from qlego_core.analysis.reports.results import result_elements
from qlego_core.analysis.studies import tables
from qlego_core.analysis.studies.methods import methods_paragraph
from qlego_core.analysis.studies.plots import curves_plot, differences_plot, study_plots
from qlego_core.analysis.studies.results import Findings
from qlego_core.data.splitting import split
from qlego_core.features.extraction import Part, sample_ids
from qlego_core.runs.defaults import objective_of


def write_study_report(
    path: Path, findings: Findings, progress: Progress, opening: Sequence[Section] = ()
) -> Path:
    """Write NAME.html, with its figures and tables in the folder NAME.

    An `opening` goes before the results, and draws the learning curves itself.
    """
    results, plan = findings.results, findings.plan
    failures = [f"“{cell.name}” failed. {cell.error}" for cell in results.cells if cell.error]
    data = " and ".join(dict.fromkeys(cell.source.described for cell in plan.cells))
    sections = list(opening)
    if any(findings.trials.values()):
        curves = None if opening else curves_plot(findings)
        sections += [
            Section("Results", _results(findings)),
            Section("Training", [curves] if curves else []),
            Section("Trained and frozen", [tables.blocks_table(findings), *_circuit(findings)]),
            Section("The first cell", _first_trial(findings, progress)),
            Section("Methods", [methods_paragraph(findings)]),
        ]
    page = Page(
        title=results.title or f"qlego study: {path.resolve().parent.name}",
        subtitle=f"Cells: {len(plan.cells)}. Seeds: {len(results.seeds)}. Data: {data}.",
        sections=sections,
        warnings=[*failures, *results.warnings],
    )
    return write_page(path, page)


def notebook_html(findings: Findings, verdict: str) -> str:
    results = findings.results
    failures = (f"“{cell.name}” failed. {cell.error}" for cell in results.cells if cell.error)
    said = Bullets([*failures, *results.warnings])
    return fragment([Callout(verdict), said, tables.paper_table(results), *study_plots(findings)])


def _results(findings: Findings) -> list[Element]:
    results = findings.results
    scored = any(cell.mean is not None for cell in results.cells)
    return [
        Callout(str(results.verdict)),
        *([differences_plot(findings)] if scored else []),
        tables.cells_table(results),
        *([tables.comparisons_table(results)] if results.comparisons else []),
        tables.scores_table(results),
    ]


def _circuit(findings: Findings) -> list[Element]:
    for cell in findings.plan.cells:
        if cell.prepared and (circuit := cell.prepared.manifest.circuit):
            drawing = circuit_plot(circuit, cell.prepared.manifest.summary.layers)
            return [f"This is the circuit of “{cell.name}”.", drawing]
    return []


def _first_trial(findings: Findings, progress: Progress) -> list[Element]:
    cell = next(cell for cell in findings.plan.cells if findings.trials[cell.name])
    trial, source = findings.trials[cell.name][0], cell.source
    seed = trial.record.seed
    first = seed == findings.plan.study.seeds[0]
    splits = source.first if first else split(source.corpus, seed, progress)
    rows = splits.test[
        objective_of(splits).limited_rows(source.corpus.y[splits.test], cell.config.limit)
    ]
    tested = Part(trial.logits, trial.y, sample_ids(splits.data)[rows])
    objective = objective_of(splits)
    return [
        f"These are the test samples of “{cell.name}” on seed {seed}.",
        *result_elements(objective, trial.logits, trial.y),
        *mistake_elements(objective, tested, trial.logits, splits.schema, splits.data.take(rows)),
    ]
