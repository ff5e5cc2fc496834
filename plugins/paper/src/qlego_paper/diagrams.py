"""Fig. 2: charge stability diagrams of single and double dots."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure

from qlego_core import Dataset, Exhibit, QlegoError, StudyCommand, setting
from qlego_paper.differences import data_difference

_TITLE = "Fig. 2: charge stability diagrams"
_GENERATED = ("quantum-dots-clean", "quantum-dots")
_CLASSES = ("single dot", "double dot")
_OF_EACH_CLASS = 3


@dataclass(frozen=True)
class Diagrams:
    name: str
    data: Dataset
    generated: bool


def read(command: StudyCommand) -> list[Diagrams]:
    """The data that was named, or else the clean and the noisy generated diagrams."""
    names = [command.settings["data"]] if "data" in command.settings else _GENERATED
    found = [Diagrams(Path(name).name or name, *command.read(name)) for name in names]
    for diagrams in found:
        kind, classes = diagrams.data.kind, len(diagrams.data.labels)
        if (kind, classes) != ("image", len(_CLASSES)):
            raise QlegoError(
                f"Fig. 2 draws images of two classes, and {diagrams.name} is {kind} data of "
                f"{classes}. Give the authors' {setting('data', 'csds.npy')} "
                f"{setting('labels', 'labels.npy')}, or leave {setting('data')} out."
            )
    return found


def report(command: StudyCommand, drawn: Sequence[Diagrams], folder: Path) -> dict[str, Any]:
    """Write fig2.html, unless this is a dry run, and give the figure's JSON."""
    differs = list(dict.fromkeys(data_difference(d.name, "image", d.generated) for d in drawn))
    caption = "The first diagrams of each class, each on its own colour scale."
    sections: dict[str, list[Any]] = {
        "Diagrams": [Exhibit("fig2", caption, _figure(drawn))],
        "What differs": [differs],
    }
    keys = {"figure": "fig2", "claims": [], "differs": differs}
    return command.report(folder / "fig2.html", _TITLE, sections, keys)


# A user's matplotlibrc may hand every label to LaTeX, and a $ in a label is no formula.
@matplotlib.style.context(["default", {"text.parse_math": False}])
def _figure(drawn: Sequence[Diagrams]) -> Figure:
    """A row for each data set, with its first few diagrams of each class."""
    figure = Figure(figsize=(8.4, 1.85 * len(drawn)), layout="constrained")
    rows = figure.subfigures(len(drawn), squeeze=False)[:, 0]
    for row, diagrams in zip(rows, drawn, strict=True):
        data = diagrams.data
        name = f"{diagrams.name} (generated)" if diagrams.generated else diagrams.name
        row.suptitle(name, fontsize=10)
        panels = row.subplots(1, len(_CLASSES) * _OF_EACH_CLASS).reshape(len(_CLASSES), -1)
        for number, (label, own) in enumerate(zip(data.labels, panels, strict=True)):
            members = np.flatnonzero(data.y == number)[:_OF_EACH_CLASS]
            title = f"{label}: {_CLASSES[number]}" if data.labels == (0, 1) else str(label)
            for axes in own:
                axes.set_axis_off()
            for axes, image in zip(own, data.x[members], strict=False):
                axes.imshow(image.mean(axis=0), origin="lower", interpolation="none")
                axes.set_title(textwrap.fill(title, 18, max_lines=2, placeholder="…"), size=8.5)
    return figure
