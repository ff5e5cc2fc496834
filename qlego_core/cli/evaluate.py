"""`qlego evaluate`."""

from pathlib import Path
from typing import Any

import click

from qlego_core.cli import flags
from qlego_core.cli.terminal import Terminal


@click.command("evaluate")
@click.argument("run", type=flags.PATH)
@flags.data_flags
@flags.circuit_flags
@flags.own_head_flag
@flags.terminal_flag
def command(
    run: Path, *, dry_run: bool, objects: dict[str, Any], terminal: Terminal, **given: Any
) -> None:
    """Score a saved run on any backend, with its own test split or with --data."""
    chosen = flags.run_settings(given)

    from qlego_core.cli.summary import show_evaluation, show_preview
    from qlego_core.runs.evaluation import Evaluation, prepare_evaluation
    from qlego_core.runs.folder import RunFolder

    folder, asked = RunFolder.open(run), Evaluation.from_flags(chosen)
    work = prepare_evaluation(folder, asked, terminal, objects, labelled=True)
    if dry_run:
        show_preview(terminal, work, work.samples.y)
    else:
        show_evaluation(terminal, work)
