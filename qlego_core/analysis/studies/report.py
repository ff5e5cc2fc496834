"""The report of one study."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from qlego_core._util.progress import Progress
from qlego_core._util.wording import count
from qlego_core.analysis.reports.circuit import circuit_plot
from qlego_core.analysis.reports.figures import Plot
from qlego_core.analysis.reports.page import (
    Callout,
    Element,
    Page,
    Section,
    fragment,
    warnings_section,
    write_page,
)
from qlego_core.analysis.reports.predictions import mistake_elements, result_elements
from qlego_core.analysis.reports.tables import Table, respelt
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
    sections, warnings = list(opening), warnings_section([*results.failures(), *results.warnings])
    if any(findings.trials.values()):
        curves = curves_plot(findings, path.stem if opening else "curves")
        if opening and curves:
            sections[0] = Section(opening[0].title, [curves, *opening[0].elements])
        sections += [
            Section("Results", _results(findings)),
            warnings,
            Section("All scores", [tables.cells_table(results), tables.scores_table(findings)]),
            Section("Training", [curves] if curves and not opening else []),
            Section("Trained and frozen", [tables.blocks_table(findings), *_circuit(findings)]),
            Section("The reference", _first_trial(findings, progress)),
            Section("Methods", study_methods(findings)),
        ]
    else:
        sections.append(warnings)
    title = results.title or f"qlego study: {path.resolve().parent.name}"
    subtitle = (
        f"{count(len(plan.cells), 'model')} on {count(len(results.seeds), 'split')} of {data}"
    )
    spelt = [Section(each.title, _in_words(each.elements, findings)) for each in sections]
    return write_page(path, Page(title, subtitle, spelt))


def notebook_html(findings: Findings, verdict: str) -> str:
    results = findings.results
    said = warnings_section([*results.failures(), *results.warnings]).elements
    elements = [Callout(verdict), tables.paper_table(results), *study_plots(findings), *said]
    return fragment(_in_words(elements, findings))


def _in_words(elements: Sequence[Element], findings: Findings) -> list[Element]:
    """With each cell called by its label. Only CSV files keep the names, as the JSON has them."""
    words = findings.labels
    quoted = {f"“{name}”": f"“{label}”" for name, label in words.items()}

    def spelt(element: Element) -> Element:
        match element:
            case str():
                return respelt(element, quoted)
            case list():
                return [respelt(item, quoted) for item in element]
            case Callout():
                return Callout(respelt(element.text, quoted))
            case Table(header=["cell", *_]) | Table(name="comparisons"):
                header = [respelt(name, words) for name in element.header]
                return replace(element, words=words, header=header)
            case Plot():
                data = element.data and replace(element.data, words=words)
                return replace(element, caption=respelt(element.caption, quoted), data=data)
        return element

    return [*map(spelt, elements)]


def _results(findings: Findings) -> list[Element]:
    results = findings.results
    return [
        Callout(str(results.verdict)),
        *score_plots(findings),
        tables.paper_table(results),
        *([tables.comparisons_table(results)] if results.comparisons else []),
    ]


def _circuit(findings: Findings) -> list[Element]:
    for cell in findings.plan.cells:
        if cell.prepared and not cell.searches and (circuit := cell.prepared.manifest.circuit):
            drawing = circuit_plot(circuit, cell.resolved.layers, cell.prepared.manifest.written)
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
