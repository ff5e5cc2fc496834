"""`qlego cache`."""

import click

from qlego_core.cli import flags


@click.command("cache")
@click.argument("action", type=click.Choice(["show", "clear"]), default="show")
@flags.json_flag
def command(action: str, *, as_json: bool) -> None:
    """Show or clear the cached features and pre-trained blocks.

    QLEGO_CACHE_DIR moves the cache. No run depends on it.
    """
    from qlego_core._util.cache import SECTIONS, cache_entries, cache_folder, clear_cache
    from qlego_core.cli.terminal import Terminal, print_json, size_text

    if action == "clear":
        clear_cache()
    sizes = {name: [path.stat().st_size for path in cache_entries(name)] for name in SECTIONS}
    if as_json:
        sections = {
            name: {"entries": len(each), "bytes": sum(each)} for name, each in sizes.items()
        }
        print_json({"schema_version": 1, "folder": str(cache_folder()), **sections})
        return
    terminal = Terminal()
    terminal.say(f"{'Cleared' if action == 'clear' else 'Cache:'} {cache_folder()}")
    rows = ([name, len(each), size_text(sum(each))] for name, each in sizes.items())
    terminal.table(["holds", "entries", "size"], rows)
