"""A circuit as a paper draws it: a repeated layer once, and a wide one without its middle wires."""

from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from qlego_core.analysis.reports.figures import COLOURS, Plot, house_style
from qlego_core.circuit import Circuit
from qlego_core.circuit.drawing import gate_columns, wire_endings

_MOST_WIRES = 10
_FIRST_WIRES, _LAST_WIRES = 5, 2  # of a wider circuit, whose others share one row
_MOST_UNREPEATED = 16  # columns before and after the layers
_ROOM = 21.0  # for gates, in units of the distance between wires
_INCHES = 0.36  # between wires
_MARGIN, _FRAME = 1.45, 0.3
_CONTROL, _TARGET, _CROSSED = "●", "⊕", "┼"
_INK = COLOURS[-2]
_PER_SAMPLE, _SHARED, _CONSTANT = "#fbdcc0", "#cde5f5", "#e8e8e8"

_Column = dict[int, str]
_Placed = list[tuple[float, _Column]]


@house_style()
def circuit_plot(circuit: Circuit, layers: int = 1) -> Plot:
    """As many gates as can be read across a page."""
    rows = _rows(circuit.qubits)
    pieces = [
        [column for column in piece if any(column.get(q, _CROSSED) != _CROSSED for q in rows)]
        for piece in fold_layers(gate_columns(circuit), layers)
    ]
    placed, ends = _place(pieces)
    cut, end, last = len(placed) < sum(map(len, pieces)), ends[-1], max(rows.values())
    framed = ends[1] > ends[0]
    width, top = end + 2 * _MARGIN + 0.5 * cut, -0.7 - 0.6 * framed
    figure = Figure(figsize=(_INCHES * width, _INCHES * (last + 0.7 - top)))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-_MARGIN, width - _MARGIN), ylim=(last + 0.7, top))
    axes.set_axis_off()
    axes.hlines(list(rows.values()), -0.3, end + 0.2, color=_INK, linewidth=0.7, zorder=0)
    endings = wire_endings(circuit)
    for qubit, row in rows.items():
        axes.text(-0.45, row, f"q{qubit}", ha="right", va="center", fontsize=8.5)
        axes.text(end + 0.3, row, f"{'… ' * cut}{endings[qubit]}", va="center", fontsize=8.5)
    _draw_boxes(axes, placed, rows)
    _draw_links(axes, placed, rows)
    if len(rows) < circuit.qubits:
        for x in (-0.7, end + 0.65):
            axes.text(x, _FIRST_WIRES, "⋮", ha="center", va="center")
    if framed:
        _draw_frame(axes, ends[0], ends[1], last, layers)
    paired = sum(len(gate.qubits) == 2 for gate in circuit.gates)
    caption = (
        f"The circuit has {circuit.qubits} qubits and {len(circuit.gates):,} gates, {paired:,} of "
        "them on two qubits. Orange gates' angles depend on the sample, and blue ones' on the "
        "trained weights alone."
    )
    caption += f" The dashed layer is applied {layers} times." * framed
    return Plot.of("circuit", caption + " It is cut off at the right." * cut, figure)


def fold_layers(columns: list[_Column], layers: int) -> list[list[_Column]]:
    """What comes before the layers, one layer, and what follows. Unlike layers all come before."""
    periods = range(len(columns) // layers, 0, -1) if layers > 1 else ()
    for period in periods:
        spare = len(columns) - period * layers
        if spare > _MOST_UNREPEATED:
            break
        for start in range(spare + 1):
            layer, stop = columns[start : start + period], start + period * layers
            if columns[start:stop] == layer * layers:
                return [columns[:start], layer, columns[stop:]]
    return [columns, [], []]


def _rows(qubits: int) -> dict[int, int]:
    """The row of each wire that is shown."""
    if qubits <= _MOST_WIRES:
        return {qubit: qubit for qubit in range(qubits)}
    last = enumerate(range(qubits - _LAST_WIRES, qubits), _FIRST_WIRES + 1)
    return _rows(_FIRST_WIRES) | {qubit: row for row, qubit in last}


def _place(pieces: list[list[_Column]]) -> tuple[_Placed, list[float]]:
    """The middle of each column that fits, and where each piece ends."""
    ends: list[float] = []
    placed, end, full = [], 0.0, False
    for piece in pieces:
        gap = _FRAME if ends else 0.0
        for column in piece:
            width = max(map(_width, column.values())) + 0.14
            if full := full or end + width > _ROOM:
                break
            placed.append((end + gap + width / 2, column))
            end, gap = end + gap + width, 0.0
        ends.append(end)
    return placed, [*ends[:-1], end + _FRAME]


def _width(symbol: str) -> float:
    return 0.36 if symbol in (_CONTROL, _TARGET, _CROSSED) else 0.3 + 0.2 * len(symbol)


def _draw_frame(axes: Axes, left: float, right: float, last_row: int, layers: int) -> None:
    corner, width = (left + _FRAME / 2, -0.55), right - left
    style = {"fill": False, "edgecolor": COLOURS[2], "linestyle": "--", "linewidth": 0.9}
    axes.add_patch(Rectangle(corner, width, last_row + 1.1)).set(**style)
    axes.text(corner[0] + width, -0.75, f"× {layers}", ha="right", fontsize=9.5)


def _draw_boxes(axes: Axes, placed: _Placed, rows: dict[int, int]) -> None:
    boxes, fills = [], []
    for x, column in placed:
        for qubit, symbol in column.items():
            if qubit in rows and symbol not in (_CONTROL, _TARGET, _CROSSED):
                width = _width(symbol)
                boxes.append(Rectangle((x - width / 2, rows[qubit] - 0.33), width, 0.66))
                fills.append(_fill(symbol))
                axes.text(x, rows[qubit] + 0.12, symbol, ha="center", fontsize=8)
    axes.add_collection(PatchCollection(boxes, facecolor=fills, edgecolor=_INK, linewidth=0.5))


def _fill(symbol: str) -> str:
    if symbol.endswith("(x)"):
        return _PER_SAMPLE
    return _SHARED if symbol in ("RX", "RY", "RZ") else _CONSTANT


def _draw_links(axes: Axes, placed: _Placed, rows: dict[int, int]) -> None:
    ends = [
        (x, qubit, column[qubit])
        for x, column in placed
        for qubit in sorted(column)
        if column[qubit] in (_CONTROL, _TARGET)
    ]
    # No two gates of a column overlap, so its ends pair up in order.
    xs, ys = [x for x, _, _ in ends], [rows.get(qubit, _FIRST_WIRES) for _, qubit, _ in ends]
    axes.vlines(xs[::2], ys[::2], ys[1::2], color=_INK, linewidth=0.8)
    for symbol, marker, size, face in (
        (_CONTROL, "o", 4, _INK),
        (_TARGET, "o", 8, "white"),
        (_TARGET, "+", 8, "white"),
    ):
        shown = [(x, rows[qubit]) for x, qubit, end in ends if end == symbol and qubit in rows]
        axes.plot(
            [x for x, _ in shown],
            [row for _, row in shown],
            marker,
            color=_INK,
            markersize=size,
            markerfacecolor=face,
            markeredgewidth=0.8,
        )
