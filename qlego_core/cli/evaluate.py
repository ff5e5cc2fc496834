"""`qlego evaluate`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from qlego_core.cli import flags

if TYPE_CHECKING:
    from qlego_core.cli.terminal import Terminal
    from qlego_core.runs.evaluation import PreparedEvaluation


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

    from qlego_core.runs.evaluation import Evaluation, prepare_evaluation
    from qlego_core.runs.folder import RunFolder

    terminal = Terminal(output_is_data=as_json)
    work = prepare_evaluation(
        RunFolder.open(run), Evaluation.from_flags(chosen), terminal, labelled=True
    )
    if dry_run:
        samples = work.samples.x, work.samples.y
        show_dry_run(
            terminal, work.summary(), work.assembly, work.requests, as_json=as_json, samples=samples
        )
        return
    evaluate_and_show(terminal, work, as_json=as_json)


def evaluate_and_show(terminal: Terminal, work: PreparedEvaluation, *, as_json: bool) -> None:
    from qlego_core.analysis.reports.run import try_report_of_evaluations
    from qlego_core.cli.summary import show_assembly, show_result

    path = work.run.path
    show_assembly(terminal, work.summary())
    show_result(terminal, work.evaluate(), path, as_json=as_json)
    if try_report_of_evaluations(work.run, terminal):
        terminal.say(f"\nSaved in {path}. Report: {path / 'report.html'}")
