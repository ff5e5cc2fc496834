"""Figures through matplotlib's object API: no pyplot, no window, and no lasting setting."""

from __future__ import annotations

import io
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import matplotlib
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from qlego_core.analysis.reports.tables import Table

# Okabe and Ito's palette, which colour-blind readers can tell apart, then two greys.
COLOURS = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#333333",
    "#999999",
)
LEGEND = {"frameon": False, "fontsize": 8.5}

_DPI = 200

_LETTERS = 44
_MOST_COLUMNS = 5


@contextmanager
def house_style() -> Iterator[None]:
    """matplotlib's defaults, whatever the user's matplotlibrc says. It also works as a decorator.

    A physicist's often sets `text.usetex`, which would hand every label to LaTeX as code.
    """
    with matplotlib.rc_context():
        matplotlib.rcdefaults()
        # Publishers refuse the default Type 3 fonts.
        matplotlib.rcParams["pdf.fonttype"] = 42
        yield


@dataclass(frozen=True, eq=False)
class Plot:
    """A figure as its files. `name` is their stem, and `data` is saved but not shown."""

    name: str
    caption: str
    png: bytes
    pdf: bytes
    figure: Figure
    data: Table | None = None

    @classmethod
    def of(cls, name: str, caption: str, figure: Figure, data: Table | None = None) -> Plot:
        png, pdf = io.BytesIO(), io.BytesIO()
        with house_style():
            figure.savefig(png, format="png", dpi=_DPI, pil_kwargs={"compress_level": 3})
            # The layout is solved by now, and solving it again would double the PDF's cost.
            figure.set_layout_engine("none")
            figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        return cls(name, caption, png.getvalue(), pdf.getvalue(), figure, data)

    @property
    def inches(self) -> float:
        return self.figure.get_figwidth()

    def files(self) -> dict[str, bytes]:
        own = {f"{self.name}.png": self.png, f"{self.name}.pdf": self.pdf}
        return own | (self.data.files() if self.data else {})


class _Shown(Figure):
    """A figure that a notebook shows even where pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        png = io.BytesIO()
        with house_style():
            self.savefig(png, format="png")
        return png.getvalue()


def new_figure(width: float, height: float, panels: int = 1) -> tuple[Figure, list[Axes]]:
    """A figure of that size in inches, with its panels side by side."""
    figure = _Shown(figsize=(width, height), layout="constrained")
    row: list[Axes] = list(figure.subplots(1, panels, squeeze=False)[0])
    for axes in row:
        axes.set_prop_cycle(color=COLOURS)
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=8.5)
        axes.set_axisbelow(True)
    return figure, row


def plain(label: object, most: int = 60) -> str:
    """A user's text as matplotlib draws it unchanged, cut at `most` characters."""
    text = " ".join(str(label).split())
    text = text if len(text) <= most else f"{text[: most - 1]}…"
    text = "".join(letter if is_drawable(letter) else "\N{WHITE SQUARE}" for letter in text)
    # A legend leaves out a label that starts with an underscore.
    guard = "\N{ZERO WIDTH SPACE}" if text.startswith("_") else ""
    return guard + text.replace("$", r"\$")


def is_drawable(text: str) -> bool:
    """Whether the figures' font has all of its letters. It has no Chinese, for one."""
    return all(ord(letter) in _code_points() for letter in text)


@cache
@house_style()
def _code_points() -> frozenset[int]:
    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    return frozenset(font.get_charmap())


def wrapped_label(name: str, letters: int = _LETTERS) -> str:
    """A name that is wrapped and never cut."""
    lines = textwrap.wrap(name, letters, break_on_hyphens=False)
    return "\n".join(plain(line, letters) for line in lines)


def legend_below(figure: Figure, *panels: Axes) -> None:
    """One entry for each label in the panels."""
    entries = {
        label: handle
        for axes in panels
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    for columns in range(min(len(entries), _MOST_COLUMNS), 0, -1):
        legend = figure.legend(
            entries.values(), entries, loc="outside lower center", ncols=columns, **LEGEND
        )
        if columns == 1 or legend.get_window_extent().width <= figure.bbox.width:
            break
        legend.remove()
    figure.set_figheight(figure.get_figheight() + legend.get_window_extent().height / figure.dpi)
