"""`qlego resume`."""

from pathlib import Path
from typing import Any

import click

from qlego_core.cli import evaluate, flags


@click.command("resume")
@click.argument("run", type=flags.PATH)
@flags.cap_flags
@flags.json_flag
def command(run: Path, *, as_json: bool, **given: Any) -> None:
    """Finish a run that was stopped, or its evaluation on a device.

    Jobs that were sent are collected, never sent again. A real device needs its cap typed again.
    """
    from qlego_core.cli.assemble import carry_out, show_finished
    from qlego_core.cli.summary import show_assembly
    from qlego_core.cli.terminal import Terminal
    from qlego_core.runs.assembling import resume_run
    from qlego_core.runs.evaluation import pending_evaluation, prepare_task
    from qlego_core.runs.folder import MANIFEST, RunFolder
    from qlego_core.runs.order import read_order

    terminal, caps = Terminal(output_is_data=as_json), flags.settings(given)["options"]
    if not (run / MANIFEST).exists() and (order := read_order(run)):
        carry_out(terminal, order.with_options(caps), run, overwrite=False, as_json=as_json)
        return
    folder = RunFolder.open(run, finished=False)
    if evaluation := pending_evaluation(folder, caps):
        task = prepare_task(folder, evaluation, terminal, labelled=True)
        evaluate.carry_out(terminal, task, as_json=as_json)
        return
    show_assembly(terminal, folder.latest().manifest.summary)
    show_finished(terminal, resume_run(run, caps, terminal), as_json=as_json)
