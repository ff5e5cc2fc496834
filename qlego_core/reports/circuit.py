"""A circuit as a figure."""

from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from qlego_core.circuit import Circuit
from qlego_core.drawing import gate_columns, wire_endings
from qlego_core.reports.figures import COLOURS, Plot, house_style

_MOST_QUBITS = 10
_ROOM = 25.0  # for gates, in units of the distance between wires
_INCHES = 0.3  # between wires
_MARGIN = 1.4
_CONTROL, _TARGET, _CROSSED = "●", "⊕", "┼"
_WIRE = "#444444"
_PER_SAMPLE, _SHARED, _CONSTANT = "#fbdcc0", "#cde5f5", "#e8e8e8"

_Placed = list[tuple[float, dict[int, str]]]


@house_style()
def circuit_plot(circuit: Circuit) -> Plot:
    """The first wires and gates: as many as can be read across a page."""
    wires = min(circuit.qubits, _MOST_QUBITS)
    columns = [column for column in gate_columns(circuit) if min(column) < wires]
    placed, end = _place(columns)
    cut = len(placed) < len(columns)
    width, height = end + 2 * _MARGIN + 0.4, wires + 0.2
    figure = Figure(figsize=(_INCHES * width, _INCHES * height))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-_MARGIN, width - _MARGIN), ylim=(wires - 0.4, -0.6))
    axes.set_axis_off()
    axes.hlines(range(wires), -0.3, end + 0.2, color=_WIRE, linewidth=0.7, zorder=0)
    for qubit, ending in enumerate(wire_endings(circuit)[:wires]):
        axes.text(-0.45, qubit, f"q{qubit}", ha="right", va="center", fontsize=8)
        axes.text(end + 0.3, qubit, f"{'… ' * cut}{ending}", va="center", fontsize=8)
    _draw_boxes(axes, placed, wires)
    _draw_links(axes, placed)
    paired = sum(len(gate.qubits) == 2 for gate in circuit.gates)
    caption = (
        f"The circuit has {circuit.qubits} qubits and {len(circuit.gates):,} gates, {paired:,} of "
        "them on two qubits. Orange gates take their angle from the sample, and blue ones from "
        "the trained weights."
    )
    if wires < circuit.qubits:
        caption += f" The first {wires} qubits are shown."
    return Plot.of("circuit", caption + " It is cut off at the right." * cut, figure)


def _place(columns: list[dict[int, str]]) -> tuple[_Placed, float]:
    """The middle of each column that fits, and where the last one ends."""
    placed, end = [], 0.0
    for column in columns:
        width = max(map(_width, column.values())) + 0.12
        if end + width > _ROOM:
            break
        placed.append((end + width / 2, column))
        end += width
    return placed, end


def _width(symbol: str) -> float:
    return 0.36 if symbol in (_CONTROL, _TARGET, _CROSSED) else 0.3 + 0.2 * len(symbol)


def _draw_boxes(axes: Axes, placed: _Placed, wires: int) -> None:
    boxes, fills = [], []
    for x, column in placed:
        for qubit, symbol in column.items():
            if qubit < wires and symbol not in (_CONTROL, _TARGET, _CROSSED):
                width = _width(symbol)
                boxes.append(Rectangle((x - width / 2, qubit - 0.33), width, 0.66))
                fills.append(_fill(symbol))
                axes.text(x, qubit + 0.12, symbol, ha="center", fontsize=7)
    axes.add_collection(PatchCollection(boxes, facecolor=fills, edgecolor=_WIRE, linewidth=0.5))


def _fill(symbol: str) -> str:
    if symbol.endswith("(x)"):
        return _PER_SAMPLE
    return _SHARED if symbol in ("RX", "RY", "RZ") else _CONSTANT


def _draw_links(axes: Axes, placed: _Placed) -> None:
    ends = [
        (x, qubit, column[qubit])
        for x, column in placed
        for qubit in sorted(column)
        if column[qubit] in (_CONTROL, _TARGET)
    ]
    if not ends:
        return
    # No two gates of a column overlap, so its ends pair up in order.
    xs, qubits, _ = zip(*ends, strict=True)
    axes.vlines(xs[::2], qubits[::2], qubits[1::2], color=COLOURS[-2], linewidth=0.8)
    for symbol, marker, size, face in (
        (_CONTROL, "o", 3.5, COLOURS[-2]),
        (_TARGET, "o", 7, "white"),
        (_TARGET, "+", 7, "white"),
    ):
        axes.plot(
            [x for x, _, end in ends if end == symbol],
            [qubit for _, qubit, end in ends if end == symbol],
            marker,
            color=COLOURS[-2],
            markersize=size,
            markerfacecolor=face,
            markeredgewidth=0.8,
        )
