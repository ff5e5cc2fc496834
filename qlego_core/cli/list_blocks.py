"""`qlego list-blocks`."""

import click

from qlego_core import registry
from qlego_core.cli import flags
from qlego_core.cli.terminal import Terminal, print_json
from qlego_core.registry.records import KINDS


@click.command("list-blocks")
@click.option("--kind", type=click.Choice(KINDS), help="Only blocks of this kind.")
@flags.terminal_flag
def command(*, kind: str | None, terminal: Terminal) -> None:
    """List the installed blocks, and any plugin that is broken."""
    listed = [
        {
            "kind": entry.kind,
            "name": entry.name,
            "summary": entry.info.summary if entry.info else None,
            "provider": entry.provider,
            "available": entry.available,
            "reason": entry.reason,
        }
        for entry in registry.entries()
        if kind in (None, entry.kind)
    ]
    if terminal.as_json:
        print_json(listed)
        return
    rows = (
        [
            block["kind"] or "broken plugin",
            block["name"],
            block["summary"] if block["available"] else f"Unavailable. {block['reason']}",
            block["provider"],
        ]
        for block in listed
    )
    terminal.table(["kind", "name", "summary", "provider"], rows)
