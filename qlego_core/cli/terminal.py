"""Printing. Users' text is never read as markup, and never carries a control code.

rich is imported on first use, so that --help doesn't wait for it.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from operator import length_hint
from time import monotonic
from typing import Any, TypeVar

import click

from qlego_core._util.progress import Progress

T = TypeVar("T")

_SECONDS_BETWEEN_LINES = 10
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: object) -> str:
    return _CONTROL.sub(lambda code: repr(code.group())[1:-1], str(text))


class Terminal(Progress):
    """Results go to standard output, unless JSON takes it. All else goes to standard error."""

    def __init__(self, *, as_json: bool = False, output_is_data: bool = False) -> None:
        super().__init__()
        self.as_json = as_json
        output_is_data |= as_json
        self.out, self.err = _console(stderr=output_is_data), _console(stderr=True)

    def say(self, text: object = "", style: str = "") -> None:
        self.out.print(printable(text), style=style, soft_wrap=True)

    def json(self, **fields: object) -> None:
        """The command's result, if --json asked for it."""
        if self.as_json:
            print_json({"schema_version": 1, **fields})

    def table(
        self, header: Sequence[str], rows: Iterable[Iterable[object]], title: str = ""
    ) -> None:
        from rich import box
        from rich.table import Table

        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for name in header:
            table.add_column(printable(name), overflow="fold")
        for row in rows:
            table.add_row(*map(printable, row))
        self._titled(title, table)

    def facts(self, pairs: Iterable[tuple[str, object]], title: str = "") -> None:
        """Names and values in two columns. A value of None is left out."""
        from rich.table import Table

        grid = Table.grid(padding=(0, 2))
        grid.add_column(style="dim", no_wrap=True)
        grid.add_column(overflow="fold")
        for name, value in pairs:
            if value is not None:
                grid.add_row(printable(name), printable(value))
        self._titled(title, grid)

    def track(self, items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
        from rich.progress import track

        if self.err.is_terminal and not self.quiet:
            return iter(track(items, description, total, console=self.err, transient=True))
        return self._logged(items, description, total or length_hint(items))

    def show(self, text: str, *, warning: bool) -> None:
        from rich.text import Text

        start = Text("Warning:", "bold yellow")
        if not self.quiet:
            parts = (start, printable(text)) if warning else (Text(printable(text), "dim"),)
            self.err.print(*parts, soft_wrap=True)

    def _logged(self, items: Iterable[T], description: str, total: int) -> Iterator[T]:
        """Progress for a pipe or a log: a line now and then, and none for quick work."""
        start = said = monotonic()
        for done, item in enumerate(items, 1):
            yield item
            if (now := monotonic()) - said >= _SECONDS_BETWEEN_LINES:
                said, whole = now, f" of {total:,}" if total else ""
                self.show(
                    f"{description}: {done:,}{whole}, after {now - start:,.0f} s", warning=False
                )

    def _titled(self, title: str, table: Any) -> None:
        from rich.text import Text

        if title:
            self.say(f"\n{title}", "bold")
        # Line by line, to drop the padding that would trail in a log or a pasted result.
        for segments in self.out.render_lines(table, pad=False):
            line = Text.assemble(*((part.text, part.style or "") for part in segments))
            line.rstrip()
            self.out.print(line, soft_wrap=True)


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2, allow_nan=False))


def _console(*, stderr: bool) -> Any:
    from rich.console import Console

    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = max(console.width, 120)
    return console
