"""`qlego evaluate`."""

from pathlib import Path
from typing import Any

import click

from qlego_core.cli import flags


@click.command("evaluate")
@click.argument("run", type=flags.PATH)
@flags.data_flags
@flags.circuit_flags
@flags.json_flag
def command(run: Path, *, dry_run: bool, as_json: bool, **given: Any) -> None:
    """Score a saved run on any backend, with its own test split or with --data."""
    from qlego_core.cli.summary import show_assembly, show_dry_run, show_result
    from qlego_core.cli.terminal import Terminal

    chosen = flags.settings(given)
    flags.check_names(chosen)

    from qlego_core.runs.evaluation import Evaluation, prepare_task
    from qlego_core.runs.folder import RunFolder

    terminal = Terminal(output_is_data=as_json)
    task = prepare_task(RunFolder.open(run), Evaluation.from_flags(chosen), terminal, labelled=True)
    if dry_run:
        show_dry_run(terminal, task.summary(), task.assembly, task.requests, as_json=as_json)
        return
    show_assembly(terminal, task.summary())
    show_result(terminal, task.evaluate(), run, as_json=as_json)
