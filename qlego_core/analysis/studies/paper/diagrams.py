"""Fig. 2: charge stability diagrams of single and double dots."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from qlego_core._util.errors import QlegoError
from qlego_core._util.wording import setting
from qlego_core.analysis.reports.figures import Plot, house_style, plain
from qlego_core.analysis.studies.sources import Source

_OF_EACH_CLASS = 3
_CLASSES = ("single dot", "double dot")


def check_diagrams(source: Source) -> None:
    kind, classes = source.corpus.kind, len(source.corpus.labels)
    if (kind, classes) != ("image", len(_CLASSES)):
        raise QlegoError(
            f"Fig. 2 draws images of two classes, and {source.name} is {kind} data of {classes}. "
            f"Give the authors' {setting('data', 'csds.npy')} {setting('labels', 'labels.npy')}, "
            f"or leave {setting('data')} out."
        )


@house_style()
def diagrams_plot(sources: Sequence[Source]) -> Plot:
    """A row for each source, with its first few diagrams of each class."""
    figure = Figure(figsize=(8.4, 1.85 * len(sources)), layout="constrained")
    for row, source in zip(
        figure.subfigures(len(sources), squeeze=False)[:, 0], sources, strict=True
    ):
        data, labels = source.first.data, source.corpus.labels
        row.suptitle(plain(source.described), fontsize=10)
        panels = row.subplots(1, len(labels) * _OF_EACH_CLASS).reshape(len(labels), -1)
        for number, own in enumerate(panels):
            members = np.flatnonzero(source.corpus.y == number)[:_OF_EACH_CLASS]
            meaning = f": {_CLASSES[number]}" if labels == (0, 1) else ""
            for axes in own:
                axes.set_axis_off()
            for axes, image in zip(own, data.x[members], strict=False):
                axes.imshow(image.mean(axis=0), origin="lower", interpolation="none")
                axes.set_title(plain(f"{labels[number]}{meaning}", 18), fontsize=8.5)
    caption = "The first diagrams of each class, each on its own colour scale."
    return Plot.of("fig2", caption, figure)
