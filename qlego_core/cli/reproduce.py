"""`qlego reproduce`."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from qlego_core._util.errors import QlegoError
from qlego_core.analysis.studies.paper import FIGURES, study_file
from qlego_core.cli import flags, studying

if TYPE_CHECKING:
    from qlego_core.analysis.studies.paper.panels import Reproduced
    from qlego_core.cli.terminal import Terminal

_DATA_FLAGS = ("data", "labels", "label_column", "group_column", "negatives", "test_data")


@click.command("reproduce")
@click.argument("figure", type=click.Choice([*FIGURES, "all"], case_sensitive=False))
@click.option("--quick", is_flag=True, help="2 layers, 4 epochs, 1 seed and 100 test samples.")
@click.option("--seeds", type=int, help="How many splits. Claims are tested from 5 on. [3]")
@flags.data_flags
@flags.circuit_flags
@studying.worker_flags
@click.option("--out", type=flags.PATH, help="The folder for all figures. [runs/reproduction]")
@flags.json_flag
def command(
    *,
    figure: str,
    quick: bool,
    jobs: int | None,
    scheduler: str | None,
    overwrite: bool,
    out: Path | None,
    dry_run: bool,
    as_json: bool,
    **given: Any,
) -> None:
    """Run one of the paper's experiments, or all, and set our figures beside the paper's.

    The data is generated, unless --data names the authors' files for one figure. Heron is a local
    snapshot, unless --set backend.device names a real one. A cell that figures share runs once.
    """
    from qlego_core.analysis.studies.workers import Labour
    from qlego_core.cli.terminal import Terminal, print_json

    labour = Labour(jobs, scheduler, overwrite)
    typed = flags.settings(given)
    _check_flags(figure, typed)
    figures = FIGURES if figure == "all" else (figure,)
    trained = [name for name in figures if name != "fig2"]

    from qlego_core._util.storage import write_json
    from qlego_core.analysis.studies.conducting import run_plans
    from qlego_core.analysis.studies.folder import StudyFolder
    from qlego_core.analysis.studies.paper import panels
    from qlego_core.analysis.studies.planning import Once, plan_studies
    from qlego_core.analysis.studies.results import planned_results

    path = out or _default_folder(typed, quick=quick)
    folder = StudyFolder(path)
    terminal = Terminal(output_is_data=as_json)
    progress = Once(terminal)
    studies = [panels.paper_study(name, typed, quick=quick) for name in trained]
    diagrams = panels.diagram_sources(typed, progress) if "fig2" in figures else []
    plans, plan = plan_studies(studies, progress), {}
    if dry_run:
        done = [panels.write_diagrams(diagrams, None)] if diagrams else []
        for name, planned in zip(trained, plans, strict=True):
            done.append(panels.Reproduced(**dict(planned_results(planned)), figure=name))
        plan = studying.show_dry_run(terminal, plans, folder, redo=overwrite)
        terminal.say(f"\nThe study files are in {study_file(figure).parent}.")
    else:
        for name, planned in zip(trained, [] if overwrite else plans, strict=False):
            folder.protect(planned, f"{name}.json")
        with studying.stoppable(), folder.locked():
            found = run_plans(plans, folder, labour, progress)
            done = [panels.write_diagrams(diagrams, path)] if diagrams else []
            for name, findings in zip(trained, found, strict=True):
                done.append(panels.write_panel(name, findings, path, progress, quick=quick))
            for result in done:
                write_json(path / f"{result.figure}.json", result.model_dump(mode="json"))
        _show(terminal, done)
    if as_json:
        each = [result.model_dump(mode="json") for result in done]
        print_json(({"schema_version": 1, "figures": each} if figure == "all" else each[0]) | plan)
    if not dry_run:
        studying.refuse_failures(done)


def _check_flags(figure: str, typed: Mapping[str, Any]) -> None:
    named = [name for name in _DATA_FLAGS if name in typed]
    if figure == "all" and named:
        raise QlegoError(
            f"{_flag(named[0])} is for one figure at a time, since the figures differ in their "
            "data. Name one, as in: qlego reproduce fig3a --data csds.npy --labels labels.npy"
        )
    others = [name for name, value in typed.items() if value != {} and name not in (*named, "seed")]
    if figure == "fig2" and others:
        given = "--set or a cap" if others[0] == "options" else _flag(others[0])
        raise QlegoError(f"Fig. 2 only draws the data, so {given} has nothing to change.")


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _default_folder(typed: Mapping[str, Any], *, quick: bool) -> Path:
    """A short version, or one on other data, never replaces the full version's pages."""
    data = [Path(typed["data"]).name.partition(".")[0]] if "data" in typed else []
    return Path("runs") / "-".join(["reproduction", *data, *["quick"] * quick])


def _show(terminal: Terminal, done: list[Reproduced]) -> None:
    from qlego_core.analysis.studies.paper.claims import claims_table

    for result in done:
        if result.cells:
            studying.show_results(terminal, result)
            table = claims_table(result.claims)
            terminal.say()
            terminal.table(table.header, table.cells())
    terminal.say("\nWhat differs from the paper", "bold")
    for line in dict.fromkeys(line for result in done for line in result.differs):
        terminal.say(f"- {line}")
    terminal.facts(((result.figure, result.report) for result in done), title="Reports")
