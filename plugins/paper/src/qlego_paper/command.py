"""`qlego reproduce`. It imports numpy and the like only when it runs, so --help is quick."""

from __future__ import annotations

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from qlego_core import QlegoError, StudyCommand

if TYPE_CHECKING:
    from qlego_core import StudyResult

FIGURES = ("fig2", "fig3a", "fig3b", "fig3c", "fig3d", "fig3e", "fig3f", "fig4")
# A study file for each figure but Fig. 2, which trains nothing.
STUDIES = Path(__file__).with_name("studies")

# The widths stay, since a shallow chain is cheap at any width and Fig. 3c is about them.
_QUICK_SETTINGS = {"layers": 2, "epochs": 4, "seeds": 1, "limit": 100}
_QUICK = "This is the short version, with fewer layers, epochs, seeds and test samples."
_DATA_FLAGS = ("data", "labels", "label_column", "group_column", "negatives", "test_data")


@click.command()
@click.argument("figure", type=click.Choice([*FIGURES, "all"], case_sensitive=False))
@click.option("--quick", is_flag=True, help="2 layers, 4 epochs, 1 seed and 100 test samples.")
@click.option("--seeds", type=int, help="How many splits. Claims are tested from 5 on. [3]")
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    help="The folder for all figures. [runs/reproduction]",
)
@StudyCommand.options
def reproduce(*, figure: str, quick: bool, out: Path | None, **flags: Any) -> None:
    """Run one of the paper's experiments, or all, and set our figures beside the paper's.

    The data is generated, unless --data names the authors' files for one figure. Heron is a local
    snapshot, unless --set backend.device names a real one. A cell that figures share runs once.
    """
    from qlego_paper import diagrams

    command = StudyCommand(flags)
    _check_flags(figure, command.settings)
    figures = FIGURES if figure == "all" else (figure,)
    folder = out or _default_folder(command.settings, quick=quick)
    drawn = diagrams.read(command) if "fig2" in figures else []
    files = {name: STUDIES / f"{name}.toml" for name in figures if name != "fig2"}
    studies = command.run(files, folder, _QUICK_SETTINGS if quick else {})
    results = [diagrams.report(command, drawn, folder)] if drawn else []
    if command.dry_run:
        empty: dict[str, list[Any]] = {"claims": [], "differs": []}
        results += ({**study.results, "figure": name, **empty} for name, study in studies.items())
        command.terminal.say(f"\nThe study files are in {STUDIES}.")
    else:
        for name, study in studies.items():
            results.append(_report(command, name, study, folder, quick=quick))
        command.terminal.say("\nWhat differs from the paper", "bold")
        for line in dict.fromkeys(line for result in results for line in result["differs"]):
            command.terminal.say(f"- {line}")
        command.terminal.facts(((r["figure"], r["report"]) for r in results), title="Reports")
    command.finish({"schema_version": 1, "figures": results} if figure == "all" else results[0])


def _report(
    command: StudyCommand, figure: str, study: StudyResult, folder: Path, *, quick: bool
) -> dict[str, Any]:
    """Show the figure's results, and write its report and a copy of its study file."""
    from qlego_paper.claims import check_claims, claims_table
    from qlego_paper.differences import what_differs

    claims = check_claims(figure, study)
    differs = [_QUICK, *what_differs(study)] if quick else what_differs(study)
    table = claims_table(claims)
    command.show(study, table)
    copy = folder / f"{figure}.toml"
    if not copy.exists():  # One that is there may have been edited.
        shutil.copyfile(STUDIES / copy.name, copy)
    sections: dict[str, list[Any]] = {"Beside the paper": [table], "What differs": [differs]}
    keys = {"figure": figure, "claims": claims, "differs": differs}
    return command.report(folder / f"{figure}.html", study, sections, keys)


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
    name = "reproduction"
    if "data" in typed:
        name += f"-{Path(typed['data']).name.partition('.')[0]}"
    return Path("runs", f"{name}-quick" if quick else name)
