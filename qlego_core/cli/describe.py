"""`qlego describe`."""

from typing import Any

import click

from qlego_core import registry
from qlego_core.cli import flags
from qlego_core.cli.terminal import Terminal
from qlego_core.registry.records import KINDS, Option


@click.command("describe")
@click.argument("name", shell_complete=flags.block_names(*KINDS))
@flags.terminal_flag
def command(name: str, *, terminal: Terminal) -> None:
    """Show what a block does, and the options that --set gives it."""
    blocks = [_describe(entry) for entry in registry.named(name)]
    terminal.json(blocks=blocks)
    for block in () if terminal.as_json else blocks:
        terminal.say(f"{name}: {block['summary']}", "bold")
        inputs = ", ".join(block["inputs"]) if block["kind"] == "feature" else None
        terminal.facts(
            [("Kind", block["kind"]), ("Provider", block["provider"]), ("Takes", inputs)]
        )
        rows = [
            [o["name"], _values(o), "" if o["default"] is None else o["default"], o["help"]]
            for o in block["options"]
        ]
        if rows:
            terminal.table(["option", "values", "default", "meaning"], rows, title="Options")


def _describe(entry: registry.Entry) -> dict[str, Any]:
    assert entry.kind is not None
    info = registry.find(entry.kind, entry.name)

    from qlego_core.registry.making import core_options

    options = (*info.options, *core_options(registry.load_class(entry.kind, entry.name)))
    return {
        "kind": entry.kind,
        "name": info.name,
        "summary": info.summary,
        "provider": entry.provider,
        "inputs": list(info.inputs),
        "options": [_option(entry.kind, option) for option in options],
    }


def _option(kind: str, option: Option) -> dict[str, Any]:
    return vars(option) | {"name": f"{kind}.{option.name}", "type": option.type.__name__}


def _values(option: dict[str, Any]) -> str:
    bounds = [(sign, option[key]) for sign, key in (("≥", "minimum"), ("≤", "maximum"))]
    limits = [f"{sign} {bound:g}" for sign, bound in bounds if bound is not None]
    typed = option["choices"] or [" ".join([option["type"], *limits])]
    return ", ".join([*typed, *option["words"]])
