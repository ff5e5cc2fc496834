"""A circuit as a paper draws it: a repeated layer once, and a wide one without its middle wires."""

from collections.abc import Sequence
from itertools import accumulate

from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from qlego_core._util.wording import count
from qlego_core.analysis.reports.figures import COLOURS, Plot, house_style
from qlego_core.circuit import Circuit
from qlego_core.circuit.drawing import (
    CONTROL,
    CROSSED,
    MARKS,
    SWAPPED,
    TARGET,
    Column,
    WrittenGate,
    gate_columns,
    wire_endings,
    wrapped,
)

_MOST_WIRES = 10
_FIRST_WIRES, _LAST_WIRES = 5, 2  # of a wider circuit, whose others share one row
_MOST_UNREPEATED = 16  # columns before and after the layers
_ROOM = 21.0  # for gates, in units of the distance between wires
_INCHES = 0.36  # between wires
_MOST_BANDS = 12  # rows that a long circuit continues on
_MARGIN, _FRAME = 1.45, 0.3
_INK = COLOURS[-2]
_FILLS = {"sample": "#fbdcc0", "shared": "#cde5f5", "both": "#c9ecdd", "nothing": "#e8e8e8"}

_Placed = list[tuple[float, Column]]


@house_style()
def circuit_plot(circuit: Circuit, layers: int = 1, written: Sequence[WrittenGate] = ()) -> Plot:
    """As many gates as can be read across a page, and the rest below them.

    Any `written` gates are drawn in place of the circuit's own.
    """
    rows, endings = _rows(circuit.qubits), wire_endings(circuit)
    before, layer, after = (
        [c for c in piece if any(q in rows and c[q].symbol != CROSSED for q in c)]
        for piece in fold_layers(gate_columns(circuit, written), layers)
    )
    # An empty column stands at each side of the frame.
    columns = [*before, {}, *layer, {}, *after] if layer else before + after
    sides = (len(before), len(before) + len(layer) + 1)
    widths = [
        max((_width(c.symbol) + 0.14 for c in each.values()), default=_FRAME) for each in columns
    ]
    bands = list(wrapped(widths, _ROOM))
    cut, bands, last = len(bands) > _MOST_BANDS, bands[:_MOST_BANDS], max(rows.values())
    width = max(sum(widths[place] for place in band) for band in bands) + 2 * _MARGIN
    width += 0.25 * max(0, max(map(len, endings)) - 3)
    top = -1.3 if layer or len(bands) > 1 else -0.7
    figure = Figure(figsize=(_INCHES * width, _INCHES * (last + 0.7 - top) * len(bands)))
    for number, band in enumerate(bands, 1):
        axes = figure.add_axes((0, 1 - number / len(bands), 1, 1 / len(bands)))
        axes.set(xlim=(-_MARGIN, width - _MARGIN), ylim=(last + 0.7, top))
        axes.set_axis_off()
        edges = [0.0, *accumulate(widths[place] for place in band)]
        middles = {
            place: edge + widths[place] / 2 for place, edge in zip(band, edges, strict=False)
        }
        _draw_wires(axes, rows, edges[-1], endings if band.stop == len(columns) else None)
        placed = [(x, columns[place]) for place, x in middles.items()]
        _draw_boxes(axes, placed, rows)
        _draw_links(axes, placed, rows)
        if layer and sides[0] < band.stop and sides[1] >= band.start:
            left, right = middles.get(sides[0], -0.15), middles.get(sides[1], edges[-1] + 0.1)
            _draw_frame(axes, left, right, last, f"× {layers}" if sides[1] in band else "")
    sizes = [len(gate[1]) for gate in written] or [len(gate.qubits) for gate in circuit.gates]
    caption = (
        f"{'As it was written, the' if written else 'The'} circuit has "
        f"{count(circuit.qubits, 'qubit')} and {count(len(sizes), 'gate')}, "
        f"{sum(size > 1 for size in sizes):,} of them on two qubits"
        f"{' or more' if max(sizes, default=0) > 2 else ''}. Orange gates' angles depend on the "
        "sample, and blue ones' on the trained weights alone."
    )
    if any(reads == "both" for _, _, reads in written):
        caption += " Green ones' depend on both the weights w and the sample x."
    if layer:
        caption += f" The dashed layer is applied {layers} times."
    if cut:
        caption += f" It is cut off after {_MOST_BANDS} rows; a model's draw() gives all of it."
    return Plot.of("circuit", caption, figure)


def fold_layers(columns: list[Column], layers: int) -> list[list[Column]]:
    """The columns before the layers, of one layer, and after. Layers that differ aren't folded."""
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


def _width(symbol: str) -> float:
    return 0.36 if symbol in MARKS else 0.3 + 0.2 * len(symbol)


def _draw_wires(axes: Axes, rows: dict[int, int], end: float, endings: list[str] | None) -> None:
    axes.hlines(list(rows.values()), -0.3, end + 0.2, color=_INK, linewidth=0.7, zorder=0)
    for qubit, row in rows.items():
        axes.text(-0.45, row, f"q{qubit}", ha="right", va="center", fontsize=8.5)
        axes.text(end + 0.3, row, endings[qubit] if endings else "…", va="center", fontsize=8.5)
    if len(rows) <= max(rows):
        for x in (-0.7, end + 0.65):
            axes.text(x, _FIRST_WIRES, "⋮", ha="center", va="center")


def _draw_frame(axes: Axes, left: float, right: float, last_row: int, label: str) -> None:
    style = {"fill": False, "edgecolor": COLOURS[2], "linestyle": "--", "linewidth": 0.9}
    axes.add_patch(Rectangle((left, -0.55), right - left, last_row + 1.1)).set(**style)
    axes.text(right, -0.75, label, ha="right", fontsize=9.5)


def _draw_boxes(axes: Axes, placed: _Placed, rows: dict[int, int]) -> None:
    boxes, fills = [], []
    for x, column in placed:
        for qubit, (symbol, reads, _) in column.items():
            if qubit in rows and symbol not in MARKS:
                width = _width(symbol)
                boxes.append(Rectangle((x - width / 2, rows[qubit] - 0.33), width, 0.66))
                fills.append(_FILLS[reads])
                axes.text(x, rows[qubit] + 0.12, symbol, ha="center", fontsize=8)
    axes.add_collection(PatchCollection(boxes, facecolor=fills, edgecolor=_INK, linewidth=0.5))


def _draw_links(axes: Axes, placed: _Placed, rows: dict[int, int]) -> None:
    cells = [(x, qubit, cell) for x, column in placed for qubit, cell in column.items()]
    links = [(x, cell.span) for x, qubit, cell in cells if qubit == cell.span[0] < cell.span[1]]
    tops, bottoms = ([rows.get(span[end], _FIRST_WIRES) for _, span in links] for end in (0, 1))
    axes.vlines([x for x, _ in links], tops, bottoms, color=_INK, linewidth=0.8, zorder=0)
    for symbol, marker, size, face in (
        (CONTROL, "o", 4, _INK),
        (TARGET, "o", 8, "white"),
        (TARGET, "+", 8, "white"),
        (SWAPPED, "x", 6, _INK),
    ):
        shown = [(x, rows[q]) for x, q, cell in cells if cell.symbol == symbol and q in rows]
        axes.plot(
            [x for x, _ in shown],
            [row for _, row in shown],
            marker,
            color=_INK,
            markersize=size,
            markerfacecolor=face,
            markeredgewidth=0.8,
        )
