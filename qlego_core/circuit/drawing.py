"""A circuit laid out in columns, and as text."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from qlego_core.circuit import Circuit, Gate, Slot
from qlego_core.circuit.outputs import Joint, Output, Pauli, PauliSum, Variance
from qlego_core.circuit.table import row_of

CONTROL, TARGET, SWAPPED, CROSSED = "●", "⊕", "×", "┼"
MARKS = (CONTROL, TARGET, SWAPPED, CROSSED)


class Cell(NamedTuple):
    """One gate on one wire. `span` is the first and the last wire that the gate touches."""

    symbol: str
    reads: Literal["sample", "shared", "nothing"]
    span: tuple[int, int]


Column = dict[int, Cell]


def draw_circuit(circuit: Circuit, width: int = 100, *, whole: bool = False) -> str:
    """One line a qubit, continued below past `width`: 20 qubits and 5 rows, unless `whole`.

    `RY(x)` reads a per-sample slot, a bare `RY` a shared one, and `RY(0.5)` is a constant.
    """
    shown = circuit.qubits if whole else min(circuit.qubits, 20)
    starts = [f"q{qubit}".ljust(len(str(shown - 1)) + 2) + "─" for qubit in range(shown)]
    endings = wire_endings(circuit)[:shown]
    room = width - len(starts[0]) - max(map(len, endings)) - 2
    columns = [cells for column in gate_columns(circuit) if any(cells := _texts(column, shown))]
    sizes = [max(map(len, cells)) for cells in columns]
    bands = list(wrapped([size + 1 for size in sizes], room))
    drawn = []
    for band in bands if whole else bands[:5]:
        drawn.append(
            "\n".join(
                start
                + "".join(columns[place][qubit].center(sizes[place], "─") + "─" for place in band)
                + (f" {endings[qubit]}".rstrip() if band.stop == len(columns) else "…")
                for qubit, start in enumerate(starts)
            )
        )
    left = {"rows": len(bands) - len(drawn), "qubits": circuit.qubits - shown}
    notes = "".join(f"\n… and {number} more {what}" for what, number in left.items() if number)
    return "\n\n".join(drawn) + notes


def wrapped(widths: Sequence[float], room: float) -> Iterator[range]:
    """The columns of each row. One that is wider than the room has a row to itself."""
    first, used = 0, 0.0
    for place, width in enumerate(widths):
        if used + width > room and place > first:
            yield range(first, place)
            first, used = place, 0.0
        used += width
    yield range(first, len(widths))


def gate_columns(circuit: Circuit) -> list[Column]:
    """Each gate as far left as it goes. A gate also takes the wires that it crosses."""
    columns: list[Column] = []
    free = [0] * circuit.qubits
    barrier, was_alone = 0, True
    for gate in circuit.gates:
        cells = _cells(gate)
        # Rotations wait for the end of a ladder, so that layers read as layers.
        if (len(cells) == 1) != was_alone:
            barrier, was_alone = len(columns), not was_alone
        place = max(barrier, *(free[qubit] for qubit in cells))
        if place == len(columns):
            columns.append({})
        columns[place] |= cells
        for qubit in cells:
            free[qubit] = place + 1
    return columns


def wire_endings(circuit: Circuit) -> list[str]:
    """What is measured on each qubit: Pauli letters, O for a matrix, Var, or the bit itself."""
    measured: list[set[str]] = [set() for _ in range(circuit.qubits)]
    for output in circuit.observables:
        for word, qubit in _measured(output):
            measured[qubit].add(word)
    return [f"⟨{','.join(sorted(words))}⟩" if words else "" for words in measured]


def _measured(output: Output) -> list[tuple[str, int]]:
    if isinstance(output, Pauli):
        return list(zip(output.letters, output.qubits, strict=True))
    if isinstance(output, PauliSum):
        return [each for _, pauli in output.terms for each in _measured(pauli)]
    word = "bit" if isinstance(output, Joint) else "Var" if isinstance(output, Variance) else "O"
    return [(word, qubit) for qubit in output.qubits]


def _cells(gate: Gate) -> Column:
    angle, qubits, names = gate.angle, gate.qubits, row_of(gate.name).symbols
    reads: Literal["sample", "shared", "nothing"] = "nothing"
    if isinstance(angle, Slot):
        reads, argument = ("shared", "") if angle.shared else ("sample", "(x)")
    else:
        argument = "" if angle is None else f"({angle:z.2g})"
    if not names:
        # Numbered where the order of the qubits matters, and isn't that of the wires.
        plain = list(qubits) == sorted(qubits) or len(set(gate.name[1:])) == 1
        names = tuple(
            gate.name if plain else f"{gate.name}:{place}" for place in range(len(qubits))
        )
    symbols = {q: s if s in MARKS else s + argument for q, s in zip(qubits, names, strict=True)}
    for qubit, bit in dict(gate.cond or ()).items():
        symbols[qubit] = f"{symbols.get(qubit, '')} if {bit}".lstrip()
    span = min(symbols), max(symbols)
    wires = range(span[0], span[1] + 1)
    return {
        q: Cell(symbols.get(q, CROSSED), reads if q in qubits else "nothing", span) for q in wires
    }


def _texts(column: Column, wires: int) -> list[str]:
    texts = [""] * wires
    for qubit, (symbol, _, (first, last)) in column.items():
        # With no dot at either end, only a bracket tells which wires belong together.
        bracketed = first < last and not {column[first].symbol, column[last].symbol} & set(MARKS)
        corner = {first: "╭", last: "╰"}.get(qubit, "" if symbol == CROSSED else "├")
        if qubit < wires:
            texts[qubit] = corner + symbol if bracketed else symbol
    return texts
