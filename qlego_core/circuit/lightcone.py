"""Which angles can affect the output, so that the others are never shifted."""

from functools import lru_cache

from qlego_core.circuit import Circuit, Pauli, Slot
from qlego_core.circuit.outputs import Joint
from qlego_core.circuit.table import BASIC

# A Pauli letter is its (x, z) bits.
_Letter = tuple[int, int]
_I, _X, _Y, _Z = (0, 0), (1, 0), (1, 1), (0, 1)
_LETTERS = {"X": _X, "Y": _Y, "Z": _Z}


@lru_cache(maxsize=32)
def live_angles(circuit: Circuit) -> tuple[bool, ...]:
    """For each of `circuit.slots`, False if no observable depends on that gate's angle.

    The observables are carried backwards through the gates as, for each qubit, the letters that
    they may have there. A rotation that commutes with all of them does nothing. Noise adds no
    letter but I, which every qubit is taken to have, so the answer holds under noise too.
    Any but a basic gate is taken to give its qubits every letter, unless they have only I.
    """
    letters: list[set[_Letter]] = [{_I} for _ in range(circuit.qubits)]
    for observable in circuit.observables:
        for place, qubit in enumerate(observable.qubits):
            if isinstance(observable, Pauli):
                letters[qubit].add(_LETTERS[observable.letters[place]])
            else:
                letters[qubit] |= {_Z} if isinstance(observable, Joint) else {_X, _Y, _Z}
    live = []
    for gate in reversed(circuit.gates):
        here = letters[gate.qubits[0]]
        if gate.name not in BASIC or gate.cond:
            matters = any(len(letters[qubit]) > 1 for qubit in gate.qubits)
            for qubit in (*gate.qubits, *dict(gate.cond or ())) if matters else ():
                letters[qubit] |= {_X, _Y, _Z}
            if isinstance(gate.angle, Slot):
                live.append(matters)
        elif gate.angle is not None:
            anticommuting = {_X, _Y, _Z} - {_LETTERS[gate.name[1]]}
            matters = bool(here & anticommuting)
            if matters:
                here |= anticommuting
            if isinstance(gate.angle, Slot):
                live.append(matters)
        elif gate.name == "H":
            letters[gate.qubits[0]] = {(z, x) for x, z in here}
        elif gate.name == "S":
            letters[gate.qubits[0]] = {(x, z ^ x) for x, z in here}
        elif len(gate.qubits) == 2:
            first, second = gate.qubits
            pairs = [_through(gate.name, a, b) for a in here for b in letters[second]]
            letters[first], letters[second] = {a for a, _ in pairs}, {b for _, b in pairs}
    return tuple(reversed(live))


def _through(name: str, first: _Letter, second: _Letter) -> tuple[_Letter, _Letter]:
    (x1, z1), (x2, z2) = first, second
    if name == "CNOT":
        return (x1, z1 ^ z2), (x2 ^ x1, z2)
    return (x1, z1 ^ x2), (x2, z2 ^ x1)
