"""The `qlego` command: its subcommands, and how an error reaches the user."""

import io
import sys
from importlib import import_module
from typing import Any

import click

from qlego_core._util.errors import QlegoError, unknown
from qlego_core._util.wording import naming_flags
from qlego_core.cli.process import settle

COMMANDS = (
    "assemble",
    "evaluate",
    "predict",
    "resume",
    "pretrain",
    "compare",
    "reproduce",
    "diagnose",
    "export",
    "list-blocks",
    "describe",
    "check-block",
    "new-plugin",
    "cache",
)
_LIGHT = ("list-blocks", "describe", "new-plugin", "cache", "--help", "-h", "--version")


def _debug_option() -> click.Option:
    def remember(context: click.Context, _: click.Parameter, value: bool) -> None:
        context.meta["debug"] = value or context.meta.get("debug", False)

    summary = "Show the traceback of an error."
    return click.Option(
        ["--debug"],
        is_flag=True,
        expose_value=False,
        is_eager=True,
        callback=remember,
        help=summary,
    )


class _Commands(click.Group):
    def __call__(self, *args: Any, **keywords: Any) -> Any:
        """The way in for the `qlego` script."""
        words = set(sys.argv[1:])
        settle(computes=bool(words) and words.isdisjoint(_LIGHT))
        return super().__call__(*args, **keywords)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            if ctx.resilient_parsing:
                return None
            raise click.UsageError(str(unknown("command", cmd_name, COMMANDS)), ctx)
        if cmd_name not in self.commands:
            command = import_module(f"qlego_core.cli.{cmd_name.replace('-', '_')}").command
            command.params.append(_debug_option())
            self.add_command(command, cmd_name)
        return self.commands[cmd_name]

    def invoke(self, ctx: click.Context) -> Any:
        # Redirected on Windows, it would have no way to write a circuit or most labels.
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        try:
            with naming_flags():
                return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except KeyboardInterrupt:
            click.echo("\nStopped. `qlego resume RUN` goes on with a run that had begun.", err=True)
            ctx.exit(130)
        except Exception as error:
            if ctx.meta.get("debug"):
                raise
            from qlego_core.cli.terminal import printable

            raise click.ClickException(printable(_explain(error))) from error


def _explain(error: Exception) -> str:
    if isinstance(error, QlegoError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    return f"{type(error).__name__}: {error}\nThis is unexpected. Add --debug to see the traceback."


@click.group(
    "qlego",
    cls=_Commands,
    params=[_debug_option()],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="qlego-learn", prog_name="qlego")
def main() -> None:
    """Quantum LEGO Learning: a frozen feature block feeding a small trainable quantum circuit.

    Start with `qlego assemble`, and see what you can swap with `qlego list-blocks`.
    """
