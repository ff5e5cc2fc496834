"""`qlego pretrain`."""

from pathlib import Path
from shlex import quote
from typing import Any

import click

from qlego_core._util.errors import QlegoError
from qlego_core.cli import flags
from qlego_core.cli.terminal import Terminal


@click.command("pretrain")
@click.argument("feature", shell_complete=flags.block_names("feature"))
@flags.source_flag
@flags.reading_flags
@flags.task_flag
@flags.set_flag
@click.option("--out", type=flags.PATH, required=True, help="The block file to write.")
@click.option("--overwrite", is_flag=True, help="Replace the file in --out.")
@flags.terminal_flag
def command(*, out: Path, overwrite: bool, terminal: Terminal, **given: Any) -> None:
    """Train a feature block on all of --data, for use as --set feature.weights=FILE."""
    from qlego_core.runs.config import RunConfig

    chosen = flags.run_settings(given)
    if "data" not in chosen:
        raise QlegoError("Give the source data with --data.")
    flags.refuse_to_replace_input(out, chosen)
    _refuse_to_replace(out, overwrite=overwrite)
    config = RunConfig.from_flags(chosen)

    from qlego_core.features.pretraining import pretrain

    pretrained = pretrain(str(config.feature), config.options, config.data, config.seed, terminal)
    _refuse_to_replace(out, overwrite=overwrite)  # Another command may have written it meanwhile.
    pretrained.write(out)
    origin = pretrained.provenance
    terminal.say(f"Pre-trained {origin.feature} on {origin.samples:,} samples of {origin.source}.")
    terminal.say(f"Use it with: --feature {origin.feature} --set {quote(f'feature.weights={out}')}")
    terminal.json(out=str(out), provenance=origin.model_dump())


def _refuse_to_replace(out: Path, *, overwrite: bool) -> None:
    if out.exists() and not overwrite:
        raise QlegoError(f"{out} exists. Choose another name, or replace it with --overwrite.")
