"""`qlego cache`."""

import click
from rich.filesize import decimal

from qlego_core._util.cache import SECTIONS, cache_entries, cache_folder, clear_cache
from qlego_core.cli import flags
from qlego_core.cli.terminal import Terminal


@click.command("cache")
@click.argument("action", type=click.Choice(["show", "clear"]), default="show")
@flags.terminal_flag
def command(action: str, *, terminal: Terminal) -> None:
    """Show or clear the cached features and pre-trained blocks.

    QLEGO_CACHE_DIR moves the cache. No run depends on it.
    """
    if action == "clear":
        clear_cache()
    sizes = {name: [path.stat().st_size for path in cache_entries(name)] for name in SECTIONS}
    sections = {name: {"entries": len(each), "bytes": sum(each)} for name, each in sizes.items()}
    terminal.json(folder=str(cache_folder()), **sections)
    if not terminal.as_json:
        terminal.say(f"{'Cleared' if action == 'clear' else 'Cache:'} {cache_folder()}")
        rows = ([name, len(each), decimal(sum(each))] for name, each in sizes.items())
        terminal.table(["holds", "entries", "size"], rows)
