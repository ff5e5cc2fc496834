"""From a figure's name to its study, and from its findings to its page."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from qlego_core._util.progress import Progress
from qlego_core._util.storage import write_atomic
from qlego_core.analysis.reports.page import Bullets, Element, Page, Section, write_page
from qlego_core.analysis.studies.paper import study_file
from qlego_core.analysis.studies.paper.claims import Checked, check_claims, claims_table
from qlego_core.analysis.studies.paper.diagrams import check_diagrams, diagrams_plot
from qlego_core.analysis.studies.paper.differences import QUICK, data_difference, what_differs
from qlego_core.analysis.studies.plots import curves_plot
from qlego_core.analysis.studies.report import write_study_report
from qlego_core.analysis.studies.results import Findings, Results
from qlego_core.analysis.studies.sources import Source
from qlego_core.analysis.studies.study import Rules, Study
from qlego_core.data.spec import DataSpec
from qlego_core.runs.config import RunConfig, read_config

# The widths stay, since a shallow chain is cheap at any width and Fig. 3c is about them.
QUICK_SETTINGS = {"layers": 2, "epochs": 4, "seeds": 1, "limit": 100}

_DIAGRAMS = ("quantum-dots-clean", "quantum-dots")
_TITLE = "Fig. 2: charge stability diagrams"


class Reproduced(Results):
    figure: str
    claims: Sequence[Checked] = ()
    differs: Sequence[str] = ()


def paper_study(figure: str, typed: Mapping[str, Any], *, quick: bool) -> Study:
    """The figure's study, under the flags that were typed."""
    file = study_file(figure)
    stored = read_config(file, [*RunConfig.model_fields, *Rules.model_fields, "cell"])
    options = {"options": stored["options"] | typed["options"]}
    return Study.from_settings(
        {**stored, **(QUICK_SETTINGS if quick else {}), **typed, **options}, file
    )


def write_panel(
    figure: str, findings: Findings, folder: Path, progress: Progress, *, quick: bool
) -> Reproduced:
    """Write FIGURE.html with its figures and tables, and a copy of the study file."""
    claims, differs = check_claims(figure, findings), [QUICK] * quick + what_differs(findings)
    panel = curves_plot(findings, figure, loss=figure == "fig4")
    beside: list[Element] = [*([panel] if panel else []), claims_table(claims)]
    opening = [Section("Beside the paper", beside), Section("What differs", [Bullets(differs)])]
    report = write_study_report(folder / f"{figure}.html", findings, progress, opening)
    copy = folder / study_file(figure).name
    # One that is there may have been edited.
    if not copy.exists():
        write_atomic(copy, study_file(figure).read_bytes())
    found = dict(findings.results)
    found["report"] = str(report)
    return Reproduced(**found, figure=figure, claims=claims, differs=differs)


def diagram_sources(typed: Mapping[str, Any], progress: Progress) -> list[Source]:
    flags = {name: typed[name] for name in (*DataSpec.model_fields, "seed") if name in typed}
    names = [flags.pop("data")] if "data" in flags else _DIAGRAMS
    configs = [RunConfig.from_flags({**flags, "data": name}) for name in names]
    sources = [Source.read(config.data, config.seed, progress) for config in configs]
    for source in sources:
        check_diagrams(source)
    return sources


def write_diagrams(sources: Sequence[Source], folder: Path | None) -> Reproduced:
    """Write fig2.html, unless there is no folder: that is a dry run."""
    differs = list(dict.fromkeys(map(data_difference, sources)))
    result = Reproduced(
        figure="fig2", title=_TITLE, metric="accuracy", seeds=[], cells=[], differs=differs
    )
    if folder:
        sections = [
            Section("Diagrams", [diagrams_plot(sources)]),
            Section("What differs", [Bullets(differs)]),
        ]
        page = Page(_TITLE, " and ".join(source.described for source in sources), sections)
        result.report = str(write_page(folder / "fig2.html", page))
    return result
