"""`qlego new-plugin`."""

from pathlib import Path
from shlex import quote

import click

from qlego_core.cli import flags
from qlego_core.cli.terminal import Terminal
from qlego_core.registry.records import KINDS, Kind


@click.command("new-plugin")
@click.argument("name")
@click.option("--kind", type=click.Choice(KINDS), required=True, help="The kind of block.")
@click.option("--out", type=flags.PATH, help="The folder to write into. [qlego-KIND-NAME]")
@flags.terminal_flag
def command(name: str, *, kind: Kind, out: Path | None, terminal: Terminal) -> None:
    """Write a plugin with a small working block called NAME, its tests and a README."""
    from qlego_core.conformance.scaffold import Plugin

    plugin = Plugin(kind, name)
    folder = out or Path(plugin.distribution)
    files = plugin.write(folder)
    terminal.say(f"Wrote {plugin.distribution}. The block is in {folder / plugin.block_file}.")
    # pip would take a folder's bare name for that of a package to download.
    path = str(folder) if folder.is_absolute() else f"./{folder}"
    terminal.say(f"\nNext:\n  pip install --editable {quote(path)}")
    terminal.say(f"  qlego check-block {name}\n  {plugin.example}")
    terminal.json(distribution=plugin.distribution, out=str(folder), files=[*map(str, files)])
