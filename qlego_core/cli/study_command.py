"""The public base of a plugin's command that runs study files."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qlego_core._util.storage import write_json
from qlego_core.cli import flags, studying
from qlego_core.cli.terminal import Terminal

if TYPE_CHECKING:
    from qlego_core.analysis.reports.page import Element
    from qlego_core.analysis.reports.tables import Table
    from qlego_core.api.study import StudyResult
    from qlego_core.protocols.dataset import Dataset


@dataclass(frozen=True)
class Exhibit:
    """A table or a figure for a report of `StudyCommand`.

    Parameters
    ----------
    name : str
        The stem of its files beside the report: CSV and LaTeX, or PNG and PDF.
    caption : str
        The text below it.
    content : DataFrame or matplotlib.figure.Figure
        What is shown.

    Examples
    --------
    >>> import pandas as pd
    >>> from qlego_core import Exhibit
    >>> Exhibit("claims", "What holds.", pd.DataFrame({"holds": [True]})).name
    'claims'
    """

    name: str
    caption: str
    content: Any


class StudyCommand:
    """Runs study files for a plugin's command, as ``qlego compare`` runs one.

    Parameters
    ----------
    given : mapping
        The values of the flags that the decorator `StudyCommand.options` adds to a click command.
        Any further key is a setting of a study file, such as ``seeds``.

    Attributes
    ----------
    settings : dict
        The settings that were typed, with ``--set`` and the caps under ``"options"``.
    dry_run : bool
        Whether ``--dry-run`` was given. Nothing is then trained or written.
    terminal : object
        Prints with ``say(text)``, ``table(header, rows)`` and ``facts(pairs)``, and leaves
        standard output to ``--json``.

    Examples
    --------
    >>> from pathlib import Path
    >>> import click
    >>> from qlego_core import StudyCommand
    >>> @click.command()
    ... @StudyCommand.options
    ... def widths(**given):
    ...     command = StudyCommand(given)
    ...     study = command.run({"widths": Path("widths.toml")}, Path("runs/widths"))["widths"]
    ...     command.finish(command.report(Path("runs/widths/widths.html"), study))
    """

    options = staticmethod(
        flags.group(
            flags.data_flags, flags.circuit_flags, studying.worker_flags, flags.terminal_flag
        )
    )

    def __init__(self, given: Mapping[str, Any]) -> None:
        given = dict(given)
        self._workers = studying.take_workers(given)
        self.dry_run: bool = given.pop("dry_run")
        self.terminal: Terminal = given.pop("terminal")
        self.settings = flags.settings(given)
        self._progress = self.terminal.recording()
        self._price: dict[str, Any] = {}
        self._studies: dict[str, StudyResult] = {}

    def read(self, data: str) -> tuple[Dataset, bool]:
        """A file or a named set, read under the typed flags, and whether it is generated."""
        from qlego_core.analysis.studies.sources import Source
        from qlego_core.data.reading import read
        from qlego_core.runs.config import RunConfig

        config = RunConfig.from_flags({**self.settings, "data": data})
        corpus = read(config.data, config.seed, self._progress)
        source = Source.of(config.data, corpus, config.seed, self._progress)
        return source.first.data, source.generated

    def run(
        self, files: Mapping[str, Path], out: Path, settings: Mapping[str, Any] | None = None
    ) -> dict[str, StudyResult]:
        """Run the named studies in one folder, under one cap. A cell that they share runs once.

        `settings` override the files, and typed flags override both. A dry run shows the plan.
        """
        from qlego_core.analysis.studies.folder import StudyFolder
        from qlego_core.analysis.studies.planning import plan_studies
        from qlego_core.analysis.studies.results import planned_findings
        from qlego_core.analysis.studies.running import run_plans
        from qlego_core.analysis.studies.study import KEYS, Study
        from qlego_core.api.study import StudyResult
        from qlego_core.runs.config import merge_settings, read_config

        folder, redo = StudyFolder(out), self._workers.redo
        studies = []
        for file in files.values():
            merged = merge_settings(read_config(file, KEYS), settings or {}, self.settings)
            studies.append(Study.from_settings(merged, file))
        plans = plan_studies(studies, self._progress, defaults=folder.defaults(redo=redo))
        if self.dry_run:
            self._price = studying.show_dry_run(self.terminal, plans, folder, redo=redo)
            found = [planned_findings(plan) for plan in plans]
        else:
            if not redo:
                for name, plan in zip(files, plans, strict=True):
                    folder.protect(plan, f"{name}.json")
            with studying.stoppable(), folder.locked():
                found = run_plans(plans, folder, self._workers, self._progress)
        self._studies = dict(zip(files, map(StudyResult, found), strict=True))
        return self._studies

    def show(self, study: StudyResult, *tables: Exhibit) -> None:
        """Print the study's cells, and then these tables."""
        studying.show_results(self.terminal, study._findings.results)
        for table in map(_table, tables):
            self.terminal.say()
            self.terminal.table(table.header, table.cells())

    def report(
        self,
        path: Path,
        study: StudyResult | str,
        sections: Mapping[str, Sequence[str | list[str] | Exhibit]] | None = None,
        keys: Mapping[str, Any] | None = None,
    ) -> dict[str, Any]:
        """Write NAME.html and NAME.json, and return the JSON: the study's results with `keys`.

        The page opens with `sections`, by their titles. In them a string is a paragraph, and a list
        is bullet points. A title in place of a study gives a page of the sections alone.
        """
        from qlego_core.analysis.reports.page import Page, Section, write_page
        from qlego_core.analysis.studies.report import write_study_report
        from qlego_core.analysis.studies.results import Results

        if isinstance(study, str):
            results = Results(title=study, metric="accuracy", seeds=[], cells=[])
        else:
            results = study._findings.results
        found = {**results.model_dump(mode="json"), **(keys or {})}
        if self.dry_run:
            return found
        opening = [Section(title, [*map(_element, own)]) for title, own in (sections or {}).items()]
        if isinstance(study, str):
            write_page(path, Page(study, "", opening))
        else:
            write_study_report(path, study._findings, self._progress, opening)
        found["report"] = str(path)
        write_json(path.with_suffix(".json"), found)
        return found

    def finish(self, result: Mapping[str, Any]) -> None:
        """Print `result` if --json was given, with a dry run's price. Fail if a cell did."""
        self.terminal.json(**{**result, **self._price})
        if not self.dry_run:
            studying.refuse_failures([study._findings.results for study in self._studies.values()])


def _element(given: str | list[str] | Exhibit) -> Element:
    from matplotlib.figure import Figure

    from qlego_core.analysis.reports.figures import Plot

    if not isinstance(given, Exhibit):
        return given
    if isinstance(given.content, Figure):
        return Plot.of(given.name, given.caption, given.content)
    return _table(given)


def _table(exhibit: Exhibit) -> Table:
    from qlego_core.analysis.reports.tables import Table

    frame = exhibit.content
    rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    return Table(exhibit.name, exhibit.caption, [*map(str, frame.columns)], rows)
