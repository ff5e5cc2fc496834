"""`qlego assemble`."""

from __future__ import annotations

import secrets
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from qlego_core.cli import flags

if TYPE_CHECKING:
    from qlego_core.cli.terminal import Terminal
    from qlego_core.runs.assembling import Finished
    from qlego_core.runs.config import RunConfig


@click.command("assemble")
@flags.block_flag("feature", "The frozen feature block. [by the kind of data]")
@flags.block_flag("encoder", "From features to a quantum state. [tpe]")
@flags.block_flag(
    "head", "The trained block, or auto to let validation choose. [vqc; dressed for regression]"
)
@click.option("--qubits", type=int, help="The circuit's width. [twice the classes, at least 8]")
@click.option("--layers", type=int, help="The circuit's depth. [4]")
@flags.data_flags
@flags.circuit_flags
@flags.training_flags
@click.option("--tune", type=int, metavar="N", help="Try N settings by cross-validation first.")
@click.option(
    "--calibrate",
    is_flag=True,
    default=None,
    help="Scale the probabilities by a temperature, fitted on the validation split.",
)
@click.option("--out", type=flags.PATH, help="The run folder. [a new one under runs/]")
@click.option("--overwrite", is_flag=True, help="Replace the run in --out.")
@flags.json_flag
def command(*, overwrite: bool, dry_run: bool, as_json: bool, **given: Any) -> None:
    """Build a model from blocks, then train, test and save it.

    The data is quantum-dots, which is generated, unless --data names your own.
    """
    from qlego_core.cli.terminal import Terminal
    from qlego_core.runs.config import RunConfig
    from qlego_core.runs.destination import claimed

    chosen = flags.settings(given)
    out = Path(str(chosen.pop("out", None) or _new_folder()))
    config = RunConfig.from_flags(chosen)
    flags.check_names(chosen)
    terminal = Terminal(output_is_data=as_json)
    if dry_run:
        _plan(terminal, config, as_json=as_json)
        return
    with claimed(out, overwrite=overwrite, config=config) as folder:
        from qlego_core.cli.summary import show_assembly
        from qlego_core.runs.assembling import assemble_run

        finished = assemble_run(config, folder, terminal, partial(show_assembly, terminal))
        show_finished(terminal, finished, as_json=as_json)


def show_finished(terminal: Terminal, finished: Finished, *, as_json: bool) -> None:
    from qlego_core.analysis.reports.run import try_run_report
    from qlego_core.cli.summary import show_result

    run = finished.run
    show_result(terminal, run.manifest.summary, run.path, as_json=as_json)
    if try_run_report(run, terminal, finished.test_samples):
        terminal.say(f"\nSaved in {run.path}. Report: {run.path / 'report.html'}")


def _plan(terminal: Terminal, config: RunConfig, *, as_json: bool) -> None:
    from qlego_core.cli.summary import show_dry_run
    from qlego_core.runs.assembling import read_and_prepare
    from qlego_core.runs.tuning import starting_point, wants_search
    from qlego_core.training.forecast import planned_requests, planned_seconds

    prepared = read_and_prepare(starting_point(config), terminal)
    if wants_search(config):
        terminal.note(
            "This is the search's first candidate. The search sends nothing to a device, and its "
            "winner is priced before it runs."
        )
    summary, assembly = prepared.manifest.summary, prepared.assembly
    work = assembly, summary.data.sizes
    requests, seconds = planned_requests(*work), planned_seconds(*work)
    show_dry_run(terminal, summary, assembly, requests, as_json=as_json, seconds=seconds)


def _new_folder() -> Path:
    return Path("runs") / f"{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
