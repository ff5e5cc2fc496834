"""`qlego evaluate`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from qlego_core.cli import flags

if TYPE_CHECKING:
    from qlego_core.cli.terminal import Terminal
    from qlego_core.runs.evaluation import Task


@click.command("evaluate")
@click.argument("run", type=flags.PATH)
@flags.data_flags
@flags.circuit_flags
@flags.json_flag
def command(run: Path, *, dry_run: bool, as_json: bool, **given: Any) -> None:
    """Score a saved run on any backend, with its own test split or with --data."""
    from qlego_core.cli.summary import show_dry_run
    from qlego_core.cli.terminal import Terminal

    chosen = flags.settings(given)
    flags.check_names(chosen)

    from qlego_core.runs.evaluation import Evaluation, prepare_task
    from qlego_core.runs.folder import RunFolder

    terminal = Terminal(output_is_data=as_json)
    task = prepare_task(RunFolder.open(run), Evaluation.from_flags(chosen), terminal, labelled=True)
    if dry_run:
        samples = task.samples.x, task.samples.y
        show_dry_run(
            terminal, task.summary(), task.assembly, task.requests, as_json=as_json, samples=samples
        )
        return
    carry_out(terminal, task, as_json=as_json)


def carry_out(terminal: Terminal, task: Task, *, as_json: bool) -> None:
    from qlego_core.analysis.reports.run import try_report_of_evaluations
    from qlego_core.cli.summary import show_assembly, show_result

    path = task.run.path
    show_assembly(terminal, task.summary())
    show_result(terminal, task.evaluate(), path, as_json=as_json)
    if try_report_of_evaluations(task.run, terminal):
        terminal.say(f"\nSaved in {path}. Report: {path / 'report.html'}")
