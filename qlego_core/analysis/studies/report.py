"""The report of one study."""

from collections.abc import Sequence
from pathlib import Path

from qlego_core._util.progress import Progress
from qlego_core.analysis.reports.circuit import circuit_plot
from qlego_core.analysis.reports.page import (
    Bullets,
    Callout,
    Element,
    Page,
    Section,
    fragment,
    write_page,
)
from qlego_core.analysis.reports.predictions import mistake_elements, result_elements
from qlego_core.analysis.studies import tables
from qlego_core.analysis.studies.methods import study_methods
from qlego_core.analysis.studies.plots import curves_plot, score_plots, study_plots
from qlego_core.analysis.studies.results import Findings
from qlego_core.analysis.studies.sources import shrunk
from qlego_core.features.extraction import Part, sample_ids
from qlego_core.runs.defaults import objective_of


def write_study_report(
    path: Path, findings: Findings, progress: Progress, opening: Sequence[Section] = ()
) -> Path:
    """Write NAME.html, with its figures and tables in the folder NAME.

    An `opening` goes before the results. The learning curves then lead it, under the page's name.
    """
    results, plan = findings.results, findings.plan
    data = " and ".join(dict.fromkeys(cell.source.described for cell in plan.cells))
    sections = list(opening)
    if any(findings.trials.values()):
        curves = curves_plot(findings, path.stem if opening else "curves")
        if opening and curves:
            sections[0] = Section(opening[0].title, [curves, *opening[0].elements])
        sections += [
            Section("Results", _results(findings)),
            Section("Training", [curves] if curves and not opening else []),
            Section("Trained and frozen", [tables.blocks_table(findings), *_circuit(findings)]),
            Section("The reference", _first_trial(findings, progress)),
            Section("Methods", [study_methods(findings)]),
        ]
    page = Page(
        title=results.title or f"qlego study: {path.resolve().parent.name}",
        subtitle=f"Cells: {len(plan.cells)}. Seeds: {len(results.seeds)}. Data: {data}.",
        sections=sections,
        warnings=[*results.failures(), *results.warnings],
    )
    return write_page(path, page)


def notebook_html(findings: Findings, verdict: str) -> str:
    results = findings.results
    said = Bullets([*results.failures(), *results.warnings])
    return fragment([Callout(verdict), said, tables.paper_table(results), *study_plots(findings)])


def _results(findings: Findings) -> list[Element]:
    results = findings.results
    return [
        Callout(str(results.verdict)),
        *score_plots(findings),
        tables.cells_table(results),
        *([tables.comparisons_table(results)] if results.comparisons else []),
        tables.scores_table(findings),
        tables.paper_table(results),
    ]


def _circuit(findings: Findings) -> list[Element]:
    for cell in findings.plan.cells:
        if cell.prepared and not cell.searches and (circuit := cell.prepared.manifest.circuit):
            drawing = circuit_plot(circuit, cell.prepared.manifest.summary.layers)
            return [f"This is the circuit of “{cell.name}”.", drawing]
    return []


def _first_trial(findings: Findings, progress: Progress) -> list[Element]:
    done = [cell for cell in findings.plan.cells if findings.trials[cell.name]]
    cell = next((cell for cell in done if cell.name in findings.plan.references), done[0])
    trial, source = findings.trials[cell.name][0], cell.source
    seed = trial.record.seed
    splits = source.first if seed == cell.seeds[0] else source.split(seed, progress)
    rows, splits = cell.tested_rows(splits), shrunk(splits, cell.train_size)
    tested = Part(trial.logits, trial.y, sample_ids(splits.data)[rows])
    objective = objective_of(splits.without_validation() if cell.searches else splits)
    return [
        f"These are the test samples of “{cell.name}” on seed {seed}.",
        *result_elements(objective, trial.logits, trial.y),
        *mistake_elements(objective, tested, trial.logits, splits.schema, splits.data.take(rows)),
    ]
