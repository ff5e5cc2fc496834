"""Printing. Users' text is never read as markup, and never carries a control code."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from operator import length_hint
from time import monotonic
from typing import TypeVar

import click
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from qlego_core._util.progress import Progress

T = TypeVar("T")

_SECONDS_BETWEEN_LINES = 10
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: object) -> str:
    return _CONTROL.sub(lambda code: repr(code.group())[1:-1], str(text))


class Terminal(Progress):
    """Results go to standard output, unless JSON takes it. All else goes to standard error."""

    def __init__(self, *, output_is_data: bool = False) -> None:
        super().__init__()
        self.out, self.err = _console(stderr=output_is_data), _console(stderr=True)

    def say(self, text: object = "", style: str = "") -> None:
        self.out.print(Text(printable(text), style), soft_wrap=True)

    def table(
        self, header: Sequence[str], rows: Iterable[Iterable[object]], title: str = ""
    ) -> None:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for name in header:
            table.add_column(Text(printable(name)), overflow="fold")
        for row in rows:
            table.add_row(*(Text(printable(cell)) for cell in row))
        self._titled(title, table)

    def facts(self, pairs: Iterable[tuple[str, object]], title: str = "") -> None:
        """Names and values in two columns. A value of None is left out."""
        grid = Table.grid(padding=(0, 2))
        grid.add_column(style="dim", no_wrap=True)
        grid.add_column(overflow="fold")
        for name, value in pairs:
            if value is not None:
                grid.add_row(Text(printable(name)), Text(printable(value)))
        self._titled(title, grid)

    def track(self, items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
        from rich.progress import track

        if self.err.is_terminal and not self.quiet:
            return iter(track(items, description, total, console=self.err, transient=True))
        return self._logged(items, description, total or length_hint(items))

    def show(self, text: str, *, warning: bool) -> None:
        if self.quiet:
            return
        line = Text(printable(text), "dim")
        if warning:
            line = Text.assemble(("Warning: ", "bold yellow"), printable(text))
        self.err.print(line, soft_wrap=True)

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

    def _titled(self, title: str, table: Table) -> None:
        if title:
            self.say(f"\n{title}", "bold")
        # Line by line, to drop the padding that would trail in a log or a pasted result.
        for segments in self.out.render_lines(table, pad=False):
            line = Text.assemble(*((part.text, part.style or "") for part in segments))
            line.rstrip()
            self.out.print(line, soft_wrap=True)


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2, allow_nan=False))


def size_text(size: float) -> str:
    from rich.filesize import decimal

    return decimal(int(size))


def _console(*, stderr: bool) -> Console:
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = max(console.width, 120)
    return console
