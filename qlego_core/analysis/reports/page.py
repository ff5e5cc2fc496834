"""One HTML file that needs no script, no network and no other file."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from qlego_core._util.storage import write_atomic
from qlego_core.analysis.reports.figures import Plot
from qlego_core.analysis.reports.tables import Table

_SAVED = (".png", ".pdf", ".csv", ".tex")


@dataclass(frozen=True)
class Facts:
    """Names and values in two columns. A value of None is left out."""

    pairs: Sequence[tuple[str, object]]


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Callout:
    """A paragraph that stands out, such as a verdict."""

    text: str


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Gallery:
    """Small PNG images, each with the lines of text below it. `data` is saved but not shown."""

    items: Sequence[tuple[bytes, Sequence[str]]]
    data: Table

    def files(self) -> dict[str, bytes]:
        return self.data.files()


Element = str | Facts | Bullets | Callout | Code | Gallery | Table | Plot
"""A string is a paragraph. Plots that follow each other share a line where they fit."""


@dataclass(frozen=True)
class Section:
    title: str
    elements: Sequence[Element]


@dataclass(frozen=True)
class Page:
    """All text is escaped. A section with no elements is left out."""

    title: str
    subtitle: str
    sections: Sequence[Section]
    warnings: Sequence[str] = ()
    footer: str = ""


def write_page(path: Path, page: Page) -> Path:
    """Write NAME.html, and its figures and tables in the folder NAME, in place of earlier ones."""
    folder = path.with_suffix("")
    files = {
        name: content
        for section in page.sections
        for element in section.elements
        if isinstance(element, Table | Plot | Gallery)
        for name, content in element.files().items()
    }
    for name, content in files.items():
        write_atomic(folder / name, content)
    for earlier in list(folder.glob("*")):
        if earlier.suffix in _SAVED and earlier.name not in files:
            earlier.unlink()
    write_atomic(path, _environment().get_template("page.html").render(page=page, folder=folder))
    return path


def fragment(elements: Sequence[Element]) -> str:
    """The elements alone, for a notebook, which brings its own style."""
    macros = _environment().get_template("elements.html").make_module({"folder": None})
    return "".join(getattr(macros, type(each).__name__.lower())(each) for each in elements)


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("qlego_core.analysis.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda element: type(element).__name__.lower()
    environment.filters["png"] = lambda data: (
        f"data:image/png;base64,{base64.b64encode(data).decode()}"
    )
    return environment
