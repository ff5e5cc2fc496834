"""`qlego resume`."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from qlego_core.cli import flags
from qlego_core.cli.terminal import Terminal


@click.command("resume")
@click.argument("run", type=flags.PATH)
@flags.cap_flags
@flags.own_head_flag
@flags.terminal_flag
def command(run: Path, *, objects: dict[str, Any], terminal: Terminal, **given: Any) -> None:
    """Finish a run that was stopped, or its evaluation on a device.

    Jobs that were sent are collected, never sent again. A real device needs its cap typed again.
    """
    from qlego_core.cli.summary import show_assembly, show_evaluation, show_finished
    from qlego_core.runs.assembling import resume_run
    from qlego_core.runs.destination import PENDING, reclaimed
    from qlego_core.runs.evaluation import pending_evaluation, prepare_evaluation
    from qlego_core.runs.folder import RunFolder
    from qlego_core.training.untrusted import stored_settings

    caps = flags.settings(given)["options"]
    with reclaimed(run) as folder, stored_settings():
        # What was paid for is collected first, since a replacement would discard it.
        evaluated = RunFolder.open(run) if (run / PENDING).exists() else None
        if evaluated and (evaluation := pending_evaluation(evaluated, caps)):
            work = prepare_evaluation(evaluated, evaluation, terminal, objects, labelled=True)
            show_evaluation(terminal, work)
            if folder != run:
                terminal.note("The run that is to replace this one is unfinished. Resume again.")
            return
        finished = resume_run(folder, caps, terminal, partial(show_assembly, terminal), objects)
        show_finished(terminal, finished)
