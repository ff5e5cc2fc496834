"""The `qlego` command: its subcommands, and how an error reaches the user."""

import io
import sys
from importlib import import_module
from typing import Any

import click

from qlego_core import registry
from qlego_core._util.errors import QlegoError, unknown
from qlego_core._util.wording import naming_flags
from qlego_core.cli.flags import refuse_repeats
from qlego_core.cli.process import configure_process
from qlego_core.cli.terminal import printable

COMMANDS = (
    "assemble",
    "evaluate",
    "predict",
    "resume",
    "pretrain",
    "compare",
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


def _core_command(name: str) -> click.Command:
    command: click.Command = import_module(f"qlego_core.cli.{name.replace('-', '_')}").command
    return command


class _Commands(click.Group):
    def __call__(self, *args: Any, **keywords: Any) -> Any:
        """The way in for the `qlego` script."""
        words = set(sys.argv[1:])
        configure_process(computes=bool(words) and words.isdisjoint(_LIGHT))
        return super().__call__(*args, **keywords)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(dict.fromkeys([*COMMANDS, *registry.commands()]))

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the plugins' commands from their records, so that --help imports none of them."""
        width = formatter.width - 6 - max(map(len, self.list_commands(ctx)))
        rows = [(name, _core_command(name).get_short_help_str(width)) for name in COMMANDS]
        rows += (
            (name, f"Unavailable. {entry.reason}" if entry.reason else entry.info.summary)
            for name, entry in registry.commands().items()
            if name not in COMMANDS
        )
        with formatter.section("Commands"):
            formatter.write_dl(rows)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        try:
            command = self._find(ctx, cmd_name)
        except (QlegoError, click.UsageError):
            if ctx.resilient_parsing:
                return None
            raise
        if not any("--debug" in param.opts for param in command.params):
            command.params.append(_debug_option())
        return command

    def _find(self, ctx: click.Context, name: str) -> click.Command:
        entry = registry.commands().get(name)
        if name in COMMANDS:
            if entry and not ctx.resilient_parsing:
                click.echo(
                    f"Warning: The command {name} is provided by both {registry.CORE} and "
                    f"{entry.provider}. The one that runs is {registry.CORE}'s.",
                    err=True,
                )
            return _core_command(name)
        if entry:
            command = entry.load()
            if not isinstance(command, click.Command):
                raise QlegoError(f"The target of the command {entry} is not a click command.")
            return command
        if folder := registry.FIRST_PARTY_COMMANDS.get(name):
            raise QlegoError(
                f"The command {name!r} comes from a plugin that is missing. "
                f"{registry.install_hint(folder)}{registry.broken_plugins()}"
            )
        error = unknown("command", name, self.list_commands(ctx))
        raise click.UsageError(f"{error}{registry.broken_plugins()}", ctx)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, words = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            refuse_repeats(command, ctx, words)
        return name, command, words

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
            click.echo("\nStopped. `qlego resume RUN` continues a run that had begun.", err=True)
            ctx.exit(130)
        except Exception as error:
            if ctx.meta.get("debug"):
                raise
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
