"""Rewriting a circuit's gates as the eight basic ones, which every backend runs.

Measurements are deferred, and channels dilated, onto spare qubits after the circuit's own.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import count

import numpy as np

from qlego_core._util.arrays import Array
from qlego_core._util.errors import QlegoError
from qlego_core._util.limits import MAX_QUBITS
from qlego_core.circuit import Circuit, Gate, Slot
from qlego_core.circuit.synthesis import multiplexor, pauli_rotation, scaled, signs, unitary
from qlego_core.circuit.table import BASIC, PREPARATIONS, row_of

# Each fixed basic gate as rotations, which a measured bit can switch off.
_AS_ROTATIONS = {
    "X": "RX(1) 0",
    "S": "RZ(0.5) 0",
    "H": "RZ(1) 0, RY(0.5) 0",
    "CNOT": "RZ(0.5) 0, RX(0.5) 1, RZX(-0.5) 0 1",
    "CZ": "RZ(0.5) 0, RZ(0.5) 1, RZZ(-0.5) 0 1",
}


def lower_gates(circuit: Circuit, keep: Collection[str] = ()) -> Circuit:
    """The same slots and outputs, from basic gates and those named in `keep`.

    State preparations stay, since their angles would be no affine function of the slots.
    """
    kept = {*BASIC, *PREPARATIONS, *keep} - {"MEASURE", "RESET"}
    if all(gate.name in kept and not gate.cond for gate in circuit.gates):
        return circuit
    spare = count(circuit.qubits)
    gates = tuple(_deferred(circuit, kept, spare))
    if (qubits := next(spare)) > MAX_QUBITS:
        raise QlegoError(
            f"With spare qubits for its measurements, resets and channels, the circuit has "
            f"{qubits:,} qubits, and the limit is {MAX_QUBITS}. Use fewer of those."
        )
    return replace(circuit, qubits=qubits, gates=gates)


def _deferred(circuit: Circuit, kept: set[str], spare: Iterator[int]) -> Iterator[Gate]:
    last_use = {qubit: place for place, gate in enumerate(circuit.gates) for qubit in gate.qubits}
    last_use |= {qubit: -1 for output in circuit.observables for qubit in output.qubits}
    records: dict[int, int] = {}  # where the bit last measured from each qubit is
    just_measured: set[int] = set()
    for place, gate in enumerate(circuit.gates):
        qubit = gate.qubits[0]
        if gate.name == "MEASURE":
            # A qubit that nothing uses again is its own record.
            records[qubit] = qubit if last_use[qubit] == place else next(spare)
            if records[qubit] != qubit:
                yield Gate("CNOT", (qubit, records[qubit]))
            just_measured.add(qubit)
            continue
        if gate.name == "RESET" and qubit in just_measured:
            yield Gate("CNOT", (records[qubit], qubit))
        elif gate.name == "RESET":
            yield from _parts("CNOT 0 1, CNOT 1 0", (qubit, next(spare)))
        elif gate.name == "KRAUS" and gate.name not in kept:
            yield from _dilated(np.array(gate.matrix), gate.qubits, spare)
        elif gate.cond:
            bits = {records[measured]: bit for measured, bit in dict(gate.cond).items()}
            yield from _conditional(replace(gate, cond=None), bits)
        else:
            yield from _lowered(gate, kept)
        just_measured.difference_update(gate.qubits)


def _lowered(gate: Gate, kept: Collection[str] = BASIC) -> Iterator[Gate]:
    row = row_of(gate.name)
    if gate.name in kept:
        yield gate
    elif gate.matrix is not None:
        yield from unitary(_nearest_unitary(np.array(gate.matrix)), gate.qubits)
    elif row.generator and gate.angle is not None:
        for word, weight in row.generator.items():
            yield from pauli_rotation(word, gate.qubits, scaled(gate.angle, weight))
    else:
        for part in _parts(row.parts, gate.qubits):
            yield from _lowered(part, kept)


def _parts(text: str, qubits: Sequence[int]) -> Iterator[Gate]:
    for call, *places in map(str.split, filter(None, text.split(","))):
        name, _, multiple = call.rstrip(")").partition("(")
        angle = math.pi * float(multiple) if multiple else None
        yield Gate(name, tuple(qubits[int(place)] for place in places), angle)


def _conditional(gate: Gate, bits: dict[int, int]) -> Iterator[Gate]:
    """The gate, if each of these qubits holds its bit. They are measured, so no phase matters."""
    row, outcome = row_of(gate.name), int("".join(map(str, bits.values())), 2)
    if gate.name in ("X", "Z") and list(bits.values()) == [1]:
        yield Gate("CNOT" if gate.name == "X" else "CZ", (*bits, *gate.qubits))
    elif row.generator and gate.angle is not None:
        # With its angle at 0 such a gate does nothing, so only the angle need depend on the bits.
        shares = signs(len(bits))[outcome] / 2 ** len(bits)
        for part in _lowered(replace(gate, angle=Slot(0))):
            if isinstance(part.angle, Slot):
                angles = [scaled(gate.angle, part.angle.scale * share) for share in shares]
                yield from multiplexor(part.name[1], angles, list(bits), *part.qubits)
            else:
                yield part
    else:
        rotations = _AS_ROTATIONS.get(gate.name)
        for part in _parts(rotations, gate.qubits) if rotations else _lowered(gate):
            yield from _conditional(part, bits)


def _dilated(kraus: Array, qubits: Sequence[int], spare: Iterator[int]) -> Iterator[Gate]:
    """The Stinespring dilation: a unitary that applies matrix i, and leaves i on spare qubits."""
    spares = [next(spare) for _ in range((len(kraus) - 1).bit_length())]
    side = kraus.shape[-1]
    whole = np.zeros((side << len(spares),) * 2, complex)
    whole[: len(kraus) * side, :side] = kraus.reshape(-1, side)
    return unitary(_nearest_unitary(whole), (*spares, *qubits))


def _nearest_unitary(matrix: Array) -> Array:
    left, _, right = np.linalg.svd(matrix)
    nearest: Array = left @ right
    return nearest
