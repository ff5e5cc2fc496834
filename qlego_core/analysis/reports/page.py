"""One HTML file that needs no script, no network and no other file."""

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from qlego_core._util.storage import write_atomic
from qlego_core.analysis.reports.figures import Plot
from qlego_core.analysis.reports.tables import Table, likeness

_SAVED = (".png", ".pdf", ".csv", ".tex")


@dataclass(frozen=True)
class Facts:
    """Names and values in two columns. A value of None is left out."""

    pairs: Sequence[tuple[str, object]]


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


Element = str | list[str] | Facts | Callout | Code | Gallery | Table | Plot
"""A string is a paragraph, and a list is bullet points. Neighbouring plots share a line."""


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


def warnings_section(warnings: Sequence[str]) -> Section:
    """Warnings that differ only in their numbers are said once."""
    alike: dict[str, list[str]] = {}
    for text in warnings:
        alike.setdefault(likeness(text), []).append(text)
    said = [
        f"{first} ({len(others)} more like it.)" if others else first
        for first, *others in alike.values()
    ]
    return Section("Warnings", [said] if said else [])


def write_page(path: Path, page: Page) -> Path:
    """Write NAME.html, and its figures and tables in the folder NAME, in place of earlier ones."""
    folder = path.with_suffix("")
    files = _write_files(folder, [element for each in page.sections for element in each.elements])
    for earlier in list(folder.glob("*")):
        if earlier.suffix in _SAVED and earlier.name not in files:
            earlier.unlink()
    write_atomic(path, _environment().get_template("page.html").render(page=page, folder=folder))
    return path


def add_section(path: Path, section: Section) -> None:
    """Put a section after a written page's first, in place of an earlier one with its title."""
    folder, name = path.with_suffix(""), section.title.lower()
    _write_files(folder, section.elements)
    link = f'<a href="#{name}">{section.title}</a>'
    body = f'<section id="{name}">\n<h2>{section.title}</h2>\n{fragment(section.elements, folder)}'
    page = re.sub(rf'(?s)<section id="{name}">.*?</section>', "", path.read_text(encoding="utf-8"))
    page = page.replace("</section>", f"</section>{body}</section>", 1)
    write_atomic(path, page if link in page else page.replace("</a>", f"</a>\n{link}", 1))


def fragment(elements: Sequence[Element], folder: Path | None = None) -> str:
    """The elements alone, as for a notebook, which brings its own style."""
    macros = _environment().get_template("elements.html").make_module({"folder": folder})
    return "".join(getattr(macros, type(each).__name__.lower())(each) for each in elements)


def _write_files(folder: Path, elements: Sequence[Element]) -> dict[str, bytes]:
    saved = (element for element in elements if isinstance(element, Table | Plot | Gallery))
    files = {name: content for element in saved for name, content in element.files().items()}
    for name, content in files.items():
        write_atomic(folder / name, content)
    return files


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
