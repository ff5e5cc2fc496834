"""Names in figures. They are wrapped and never cut, and the figure grows to hold them."""

import textwrap

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from qlego_core.analysis.reports.figures import LEGEND, plain

_LETTERS = 44
_INCHES_A_COLUMN = 3.2


def whole(name: str, letters: int = _LETTERS) -> str:
    lines = textwrap.wrap(name, letters, break_on_hyphens=False)
    return "\n".join(plain(line, letters) for line in lines)


def legend_below(figure: Figure, *panels: Axes) -> None:
    """One entry for each label in the panels."""
    entries = {
        label: handle
        for axes in panels
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    longest = max(len(line) for label in entries for line in label.splitlines())
    inches = _INCHES_A_COLUMN * (longest + 8) / (_LETTERS + 8)
    columns = max(1, min(len(entries), int(figure.get_figwidth() / inches)))
    legend = figure.legend(
        entries.values(), entries, loc="outside lower center", ncols=columns, **LEGEND
    )
    figure.set_figheight(figure.get_figheight() + legend.get_window_extent().height / figure.dpi)
