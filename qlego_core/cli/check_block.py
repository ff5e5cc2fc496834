"""`qlego check-block`."""

from typing import Any

import click

from qlego_core import registry
from qlego_core._util.errors import QlegoError
from qlego_core.cli import flags
from qlego_core.cli.terminal import Terminal
from qlego_core.registry.records import KINDS, Kind


@click.command("check-block")
@click.argument("name", shell_complete=flags.block_names(*KINDS))
@click.option("--kind", type=click.Choice(KINDS), help="For a name that several kinds share. [all]")
@flags.set_flag
@flags.source_flag
@flags.reading_flags
@flags.terminal_flag
def command(name: str, *, kind: Kind | None, terminal: Terminal, **given: Any) -> None:
    """Check that a block keeps the rules of its kind, and exit with 1 if it doesn't.

    A feature block is tried on generated samples, or on a few from --data. A backend whose device
    may be billed is refused.
    """
    is_feature = any(entry.kind == "feature" for entry in registry.named(name))
    chosen = flags.settings(given)
    options = chosen.pop("options")
    if chosen and "data" not in chosen:
        flag = min(chosen).replace("_", "-")
        raise QlegoError(f"--{flag} says how to read --data. Give --data too, or leave it out.")

    from qlego_core.conformance import checks_for
    from qlego_core.data.reading import read
    from qlego_core.data.splitting import split
    from qlego_core.runs.config import RunConfig

    data, results = None, []
    if chosen:
        config = RunConfig.from_flags(chosen)
        corpus = read(config.data, config.seed, terminal, name if is_feature else None)
        data = split(corpus, config.seed, test=False).data
    for check in checks_for(name, kind=kind, options=options, data=data):
        failure, rule = check.failure(), check.rule.__name__
        results.append(
            {"kind": check.subject.kind, "name": rule, "passed": not failure, "failure": failure}
        )
        if failure:
            terminal.say(f"FAIL  {check}", "bold red")
            terminal.say(f"      {failure}")
        else:
            terminal.say(f"ok    {check}")
    passed = sum(1 for result in results if result["passed"])
    terminal.say(f"{name} passed {passed} of {len(results)} checks.", "bold")
    terminal.json(block=name, passed=passed == len(results), checks=results)
    if passed < len(results):
        raise click.exceptions.Exit(1)
