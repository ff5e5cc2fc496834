"""The figures of a test on a device: the layout, and measured against rehearsed values."""

import numpy as np
from matplotlib.collections import LineCollection
from scipy.sparse import csgraph

from qlego_core._util.arrays import Floats
from qlego_core.analysis.reports.figures import COLOURS, Plot, house_style, new_figure
from qlego_core.analysis.reports.tables import Table
from qlego_core.runs.manifest import Summary
from qlego_core.training.preview import TwinComparison
from qlego_core.training.usage import Chip, Compilation

_IDLE, _WIDTH = "#d9d9d9", 5.6


def device_plots(summary: Summary, chip: Chip | None, prefix: str = "") -> list[Plot]:
    """There is no layout where the service chooses the qubits, and no comparison if none ran."""
    plots = []
    if summary.compiled and summary.compiled.layout and chip:
        plots.append(_layout_plot(f"{prefix}layout", summary.compiled, chip))
    if summary.against_twin:
        plots.append(_comparison_plot(f"{prefix}against-twin", summary.against_twin))
    return plots


@house_style()
def _comparison_plot(name: str, comparison: TwinComparison) -> Plot:
    measured, rehearsed = np.array(comparison.points).T
    figure, (axes,) = new_figure(3.6, 3.4)
    axes.axline((rehearsed[0], rehearsed[0]), slope=1, color=_IDLE, zorder=0)
    axes.scatter(rehearsed, measured, 9, alpha=0.6, linewidths=0)
    axes.set(xlabel="rehearsed on the twin", ylabel="measured on the device")
    caption = (
        f"Measured against rehearsed values, for {len(measured):,} of the test's expectations, "
        "before any mitigation. On the grey line they agree, and a flatter cloud means a noisier "
        f"device. The twin is {comparison.twin}."
    )
    rows = [[str(value) for value in point] for point in comparison.points]
    return Plot.of(name, caption, figure, Table(name, caption, ["measured", "rehearsed"], rows))


@house_style()
def _layout_plot(name: str, compilation: Compilation, chip: Chip) -> Plot:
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
