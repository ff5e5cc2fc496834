"""OpenQASM 3."""

from collections.abc import Iterable, Sequence

from qlego_core._util.arrays import Floats
from qlego_core.circuit import Circuit, Slot
from qlego_core.circuit.table import GATES

_TO_Z = {"X": ("h",), "Y": ("sdg", "h"), "Z": ()}


def qasm_program(
    qubits: int,
    steps: Iterable[tuple[str, Sequence[int], object]],
    declarations: Iterable[str] = (),
    bits: str | None = "bits",
) -> str:
    """Write an OpenQASM 3 program, in a service's own names for gates.

    Parameters
    ----------
    qubits : int
        The size of the register ``q``.
    steps : iterable of (name, qubits, argument or None)
        The statements. A name that starts with ``#pragma`` gets no semicolon.
    declarations : iterable of str
        Whole lines to put first: includes, comments and inputs.
    bits : str or None
        The register whose bit k measures qubit k at the end. None measures nothing.

    Examples
    --------
    >>> from qlego_core.remote import qasm_program
    >>> print(qasm_program(1, [("rx", [0], 0.5)], bits=None), end="")
    OPENQASM 3.0;
    qubit[1] q;
    rx(0.5) q[0];
    """
    lines = ["OPENQASM 3.0;", *declarations, f"qubit[{qubits}] q;"]
    for name, targets, argument in steps:
        call = name if argument is None else f"{name}({argument})"
        end = "" if name.startswith("#pragma") else ";"
        lines.append(f"{call} {', '.join(f'q[{qubit}]' for qubit in targets)}{end}")
    lines += [f"bit[{qubits}] {bits};", f"{bits} = measure q;"] if bits else []
    return "\n".join(lines) + "\n"


def circuit_qasm(circuit: Circuit, shared: Floats, comments: list[str]) -> str:
    """Shared slots become constants and per-sample slots inputs. Bit q measures qubit q.

    Its gates are those with a name in stdgates.inc. Observables that need several bases leave the
    measurement to the reader.
    """
    names = input_names(circuit)
    declarations = [
        'include "stdgates.inc";',
        *(f"// {comment}" for comment in comments),
        *(f"input float[64] {name};" for name in names.values()),
    ]
    steps = [
        (str(GATES[gate.name].qasm), gate.qubits, _argument(gate.angle, names, shared))
        for gate in circuit.gates
    ]
    basis, *others = circuit.bases()
    if not others:
        steps += [(name, (q,), None) for q, letter in enumerate(basis) for name in _TO_Z[letter]]
    return qasm_program(circuit.qubits, steps, declarations, None if others else "bits")


def input_names(circuit: Circuit) -> dict[int, str]:
    """The name of each per-sample slot that a gate reads."""
    read = sorted({slot.index for slot in circuit.slots if not slot.shared})
    # Qiskit binds values in the names' sorted order, where an unpadded 10 would come before 2.
    digits = len(str(circuit.sample_slots - 1))
    return {index: f"angle_{index:0{digits}}" for index in read}


def _argument(
    angle: Slot | float | None, names: dict[int, str], shared: Floats
) -> str | float | None:
    if not isinstance(angle, Slot):
        return angle
    if angle.shared:
        return angle.scale * float(shared[angle.index]) + angle.offset
    scale = "" if angle.scale == 1 else f"{angle.scale!r} * "
    return f"{scale}{names[angle.index]}{f' + {angle.offset!r}' if angle.offset else ''}"
