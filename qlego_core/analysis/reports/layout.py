"""A circuit's copies, drawn on the chip."""

import numpy as np
from matplotlib.collections import LineCollection
from scipy.sparse import csgraph

from qlego_core._util.arrays import Floats
from qlego_core.analysis.reports.figures import COLOURS, Plot, house_style, new_figure
from qlego_core.analysis.reports.tables import Table
from qlego_core.training.usage import Chip, Compilation

_IDLE, _WIDTH = "#d9d9d9", 5.6


def layout_plots(name: str, compilation: Compilation | None, chip: Chip | None) -> list[Plot]:
    """The layout's figure, in a list that is empty where the service chooses the qubits."""
    return [_plot(name, compilation, chip)] if compilation and compilation.layout and chip else []


@house_style()
def _plot(name: str, compilation: Compilation, chip: Chip) -> Plot:
    places, regions = _positions(chip), compilation.layout
    colours = {q: COLOURS[copy % 7] for copy, region in enumerate(regions) for q in region}
    width, height = np.ptp(places, axis=0) + 1
    figure, (axes,) = new_figure(_WIDTH, float(np.clip(_WIDTH * height / width, 1, _WIDTH)))
    inside = [first in colours and second in colours for first, second in chip.couplers]
    links = LineCollection(
        list(places[np.array(chip.couplers)]),
        colors=[
            colours[a] if own else _IDLE for (a, _), own in zip(chip.couplers, inside, strict=True)
        ],
        linewidths=[3 if own else 1 for own in inside],
    )
    axes.add_collection(links)
    fills = [colours.get(qubit, _IDLE) for qubit in range(len(places))]
    sizes = [230 if qubit in colours else 45 for qubit in range(len(places))]
    axes.scatter(places[:, 0], places[:, 1], sizes, fills, zorder=2, linewidths=0, clip_on=False)
    for qubit in colours:
        x, y = places[qubit]
        axes.text(x, y, str(qubit), ha="center", va="center_baseline", size=6, color="white")
    axes.invert_yaxis()
    axes.set_axis_off()
    rows = [[str(copy), " ".join(map(str, region))] for copy, region in enumerate(regions, 1)]
    each = "Each colour is one copy of the circuit" if regions[1:] else "The circuit is in colour"
    caption = (
        f"The layout on the chip. {each}. Grey qubits are idle, and dead couplers are left out."
    )
    return Plot.of(name, caption, figure, Table(name, caption, ["copy", "physical qubits"], rows))


def _positions(chip: Chip) -> Floats:
    """The device's own positions, or else a multidimensional scaling of its coupling graph."""
    if chip.positions:
        return np.array(chip.positions)
    first, second = np.array(chip.couplers).T
    coupled = np.zeros((max(*first, *second) + 1,) * 2)
    coupled[first, second] = 1
    steps = csgraph.shortest_path(coupled, directed=False)
    squares = np.minimum(steps, steps[np.isfinite(steps)].max()) ** 2
    centre = np.eye(len(squares)) - 1 / len(squares)
    values, vectors = np.linalg.eigh(-centre @ squares @ centre / 2)
    return np.asarray(vectors[:, :-3:-1] * np.sqrt(values[:-3:-1].clip(0)))
