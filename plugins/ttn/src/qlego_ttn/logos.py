"""Position weight matrices as sequence logos."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import PathPatch
from matplotlib.textpath import TextPath
from matplotlib.transforms import Bbox, BboxTransform
from numpy.typing import NDArray

_COLOURS = {"A": "#009e73", "C": "#0072b2", "G": "#e69f00", "T": "#d55e00"}
_COLUMNS = 3
_FAINTEST = 0.01  # bits


def logos(matrices: NDArray[np.floating], titles: Sequence[str]) -> Figure:
    """`matrices` is (motif, place, base), of probabilities."""
    rows = -(-len(matrices) // _COLUMNS)
    figure = Figure(figsize=(8, 1.35 * rows), layout="constrained")
    for number, (matrix, title) in enumerate(zip(matrices, titles, strict=True)):
        axes = figure.add_subplot(rows, _COLUMNS, number + 1)
        _draw(axes, matrix)
        axes.set_title(title, fontsize=9, parse_math=False)
        axes.set_ylabel("" if number % _COLUMNS else "bits", fontsize=8.5)
    return figure


def _draw(axes: Axes, matrix: NDArray[np.floating]) -> None:
    font = FontProperties(family="DejaVu Sans", weight="bold")
    glyphs = [TextPath((0, 0), base, size=1, prop=font) for base in _COLOURS]
    boxes, colours = [glyph.get_extents() for glyph in glyphs], list(_COLOURS.values())
    bits = 2 + (matrix * np.log2(matrix.clip(1e-9))).sum(axis=1, keepdims=True)
    for place, heights in enumerate(matrix * bits):
        order = np.argsort(heights)
        for base, top in zip(order, heights[order].cumsum(), strict=True):
            if heights[base] > _FAINTEST:
                cell = Bbox.from_extents(place + 0.55, top - heights[base], place + 1.45, top)
                letter = glyphs[base].transformed(BboxTransform(boxes[base], cell))
                axes.add_artist(PathPatch(letter, facecolor=colours[base], linewidth=0))
    axes.set(xlim=(0.5, len(matrix) + 0.5), ylim=(0, 2), xticks=[], yticks=[0, 1, 2])
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=8.5)
