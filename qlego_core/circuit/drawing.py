"""A circuit as text."""

from qlego_core.circuit import Circuit, Gate, Slot


def draw_circuit(circuit: Circuit, width: int = 100, most_qubits: int = 20) -> str:
    """One line a qubit, cut off with … past `width` characters or `most_qubits` lines.

    `RY(x)` reads a per-sample slot, a bare `RY` a shared one, and `RY(0.5)` is a constant.
    """
    shown = min(circuit.qubits, most_qubits)
    lines = [f"q{qubit}".ljust(len(str(shown - 1)) + 2) + "─" for qubit in range(shown)]
    endings = wire_endings(circuit)[:shown]
    room = width - max(map(len, endings)) - 2
    for column in gate_columns(circuit):
        cells = [column.get(qubit, "") for qubit in range(shown)]
        size = max(map(len, cells))
        if not size:
            continue
        if len(lines[0]) + size + 1 > room:
            lines = [line + "…" for line in lines]
            break
        lines = [
            line + cell.center(size, "─") + "─" for line, cell in zip(lines, cells, strict=True)
        ]
    lines = [f"{line} {ending}".rstrip() for line, ending in zip(lines, endings, strict=True)]
    if shown < circuit.qubits:
        lines.append(f"… and {circuit.qubits - shown} more qubits")
    return "\n".join(lines)


def gate_columns(circuit: Circuit) -> list[dict[int, str]]:
    """Each gate as far left as it goes. A two-qubit gate also takes the wires that it crosses."""
    columns: list[dict[int, str]] = []
    free = [0] * circuit.qubits
    barrier = 0
    previous_width = 1
    for gate in circuit.gates:
        # Rotations wait for the end of a ladder, so that layers read as layers.
        if len(gate.qubits) != previous_width:
            barrier, previous_width = len(columns), len(gate.qubits)
        span = range(min(gate.qubits), max(gate.qubits) + 1)
        place = max(barrier, *(free[qubit] for qubit in span))
        if place == len(columns):
            columns.append({})
        cells = dict.fromkeys(span, "┼") | dict(zip(gate.qubits, _symbols(gate), strict=True))
        columns[place] |= cells
        for qubit in span:
            free[qubit] = place + 1
    return columns


def _symbols(gate: Gate) -> tuple[str, ...]:
    if len(gate.qubits) == 2:
        return ("●", "⊕" if gate.name == "CNOT" else "●")
    if isinstance(gate.angle, Slot):
        return (gate.name if gate.angle.shared else f"{gate.name}(x)",)
    return (gate.name if gate.angle is None else f"{gate.name}({gate.angle:.2g})",)


def wire_endings(circuit: Circuit) -> list[str]:
    """What is measured on each qubit."""
    measured: list[set[str]] = [set() for _ in range(circuit.qubits)]
    for observable in circuit.observables:
        for letter, qubit in zip(observable.letters, observable.qubits, strict=True):
            measured[qubit].add(letter)
    return [f"⟨{','.join(sorted(letters))}⟩" if letters else "" for letters in measured]
