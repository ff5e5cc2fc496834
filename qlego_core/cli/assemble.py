"""`qlego assemble`."""

import secrets
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import click

from qlego_core.cli import flags
from qlego_core.cli.terminal import Terminal


@click.command("assemble")
@flags.block_flag("feature", "The frozen feature block. [by the kind of data]")
@flags.block_flag("encoder", "From features to a quantum state. [tpe]")
@flags.block_flag(
    "head",
    "The trained block, auto to let validation choose, or your own torch model as "
    "module:function. [vqc; dressed for regression]",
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
@flags.terminal_flag
def command(*, overwrite: bool, dry_run: bool, terminal: Terminal, **given: Any) -> None:
    """Build a model from blocks, then train, test and save it.

    The data is quantum-dots, which is generated, unless --data names your own.
    """
    from qlego_core.runs.config import RunConfig
    from qlego_core.runs.destination import claimed

    chosen = flags.run_settings(given)
    new = f"runs/{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
    out = Path(str(chosen.pop("out", None) or new))
    config, objects = RunConfig.from_python(chosen)
    if dry_run:
        from qlego_core.cli.summary import show_plan

        show_plan(terminal, config, objects)
        return
    with claimed(out, overwrite=overwrite, config=config) as folder:
        from qlego_core.cli.summary import show_assembly, show_finished
        from qlego_core.runs.assembling import assemble_run

        announce = partial(show_assembly, terminal)
        show_finished(terminal, assemble_run(config, folder, terminal, announce, objects))
