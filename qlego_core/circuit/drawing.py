"""A circuit laid out in columns, and as text."""

from collections.abc import Iterator, Sequence
from itertools import starmap
from typing import Literal, NamedTuple

from qlego_core.circuit import Circuit, Gate, Slot
from qlego_core.circuit.outputs import Joint, Output, Pauli, PauliSum, Variance
from qlego_core.circuit.table import GATES, row_of

CONTROL, TARGET, SWAPPED, CROSSED = "●", "⊕", "×", "┼"
MARKS = (CONTROL, TARGET, SWAPPED, CROSSED)

Reads = Literal["sample", "shared", "both", "nothing"]
"""What a gate's angles depend on: the sample, the weights that all samples share, or both."""

WrittenGate = tuple[str, tuple[int, ...], Reads]
"""A gate as its author wrote it, before any decomposition: any name, its qubits, what it reads."""

_ARGUMENTS = {"sample": "(x)", "both": "(w,x)"}


class Cell(NamedTuple):
    """One gate on one wire. `span` is the first and the last wire that the gate touches."""

    symbol: str
    reads: Reads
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


def gate_columns(circuit: Circuit, written: Sequence[WrittenGate] = ()) -> list[Column]:
    """Its gates, or those `written`, each as far left as it goes on the wires that it spans."""
    columns: list[Column] = []
    free = [0] * circuit.qubits
    barrier, was_alone = 0, True
    for cells in starmap(_written_cells, written) if written else map(_cells, circuit.gates):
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


def as_written(gate: Gate) -> WrittenGate:
    if not isinstance(gate.angle, Slot):
        return gate.name, gate.qubits, "nothing"
    return gate.name, gate.qubits, "shared" if gate.angle.shared else "sample"


def _cells(gate: Gate) -> Column:
    (_, qubits, reads), names = as_written(gate), row_of(gate.name).symbols
    is_number = reads == "nothing" and gate.angle is not None
    argument = f"({gate.angle:z.2g})" if is_number else _ARGUMENTS.get(reads, "")
    if not names:
        # Numbered where the order of the qubits matters, and isn't that of the wires.
        plain = list(qubits) == sorted(qubits) or len(set(gate.name[1:])) == 1
        names = tuple(
            gate.name if plain else f"{gate.name}:{place}" for place in range(len(qubits))
        )
    symbols = {q: s if s in MARKS else s + argument for q, s in zip(qubits, names, strict=True)}
    for qubit, bit in dict(gate.cond or ()).items():
        symbols[qubit] = f"{symbols.get(qubit, '')} if {bit}".lstrip()
    return _spanning(symbols, qubits, reads)


def _written_cells(name: str, qubits: tuple[int, ...], reads: Reads) -> Column:
    names = (GATES[name].symbols if name in GATES else ()) or (name,) * len(qubits)
    symbols = (s if s in MARKS else s + _ARGUMENTS.get(reads, "") for s in names)
    return _spanning(dict(zip(qubits, symbols, strict=True)), qubits, reads)


def _spanning(symbols: dict[int, str], qubits: tuple[int, ...], reads: Reads) -> Column:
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
