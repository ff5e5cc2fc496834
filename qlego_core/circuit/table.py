"""What each gate is. Lowering, shifting, QASM and drawing all read this table.

A fixed gate's `parts` are simpler gates on its own qubits, numbered from 0, with angles in units
of π. A gate with an angle θ is exp(-iθ/2 · generator), where the generator is a sum of commuting
Pauli words. So it lowers to one rotation for each word, and its shift rule is theirs: ±π/2.
Both hold up to a global phase.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from qlego_core._util.errors import unknown

PAULIS = {
    "I": np.eye(2, dtype=complex),
    "X": np.array([[0, 1], [1, 0]], complex),
    "Y": np.array([[0, -1j], [1j, 0]]),
    "Z": np.array([[1, 0], [0, -1]], complex),
}


class Row(NamedTuple):
    width: int | None  # None for any number of qubits
    qasm: str | None = None  # its name in stdgates.inc
    parts: str = ""
    generator: Mapping[str, float] | None = None
    symbols: tuple[str, ...] = ()  # drawn on each qubit, in place of its name


def _controlled(axis: str) -> Row:
    generator = {f"I{axis}": 0.5, f"Z{axis}": -0.5}
    return Row(2, f"cr{axis.lower()}", generator=generator, symbols=("●", f"R{axis}"))


ROTATIONS = ("RX", "RY", "RZ")
BASIC = frozenset((*ROTATIONS, "H", "S", "X", "CNOT", "CZ"))
"""The gates that every backend runs."""

PREPARATIONS = {"AMPLITUDES": 1, "STATE": 2}
"""The slots that each reads for one amplitude."""

_CCZ = (
    "CNOT 1 2, TDG 2, CNOT 0 2, T 2, CNOT 1 2, TDG 2, CNOT 0 2, "
    "T 1, T 2, CNOT 0 1, T 0, TDG 1, CNOT 0 1"
)
GATES = {
    **{name: Row(1, name.lower(), generator={name[1]: 1}) for name in ROTATIONS},
    "H": Row(1, "h"),
    "S": Row(1, "s"),
    "X": Row(1, "x"),
    "CNOT": Row(2, "cx", symbols=("●", "⊕")),
    "CZ": Row(2, "cz", symbols=("●", "●")),
    "I": Row(1, "id"),
    "Y": Row(1, "y", "RY(1) 0"),
    "Z": Row(1, "z", "RZ(1) 0"),
    "SDG": Row(1, "sdg", "RZ(-0.5) 0"),
    "T": Row(1, "t", "RZ(0.25) 0"),
    "TDG": Row(1, "tdg", "RZ(-0.25) 0"),
    "SX": Row(1, "sx", "RX(0.5) 0"),
    "SXDG": Row(1, None, "RX(-0.5) 0"),
    "CY": Row(2, "cy", "SDG 1, CNOT 0 1, S 1", symbols=("●", "Y")),
    "CH": Row(2, "ch", "RY(-0.25) 1, CZ 0 1, RY(0.25) 1", symbols=("●", "H")),
    "SWAP": Row(2, "swap", "CNOT 0 1, CNOT 1 0, CNOT 0 1", symbols=("×", "×")),
    "ISWAP": Row(2, None, "S 0, S 1, H 0, CNOT 0 1, CNOT 1 0, H 1"),
    "CCZ": Row(3, None, _CCZ, symbols=("●", "●", "●")),
    "TOFFOLI": Row(3, "ccx", "H 2, CCZ 0 1 2, H 2", symbols=("●", "●", "⊕")),
    "CSWAP": Row(3, "cswap", "CNOT 2 1, TOFFOLI 0 1 2, CNOT 2 1", symbols=("●", "×", "×")),
    "PHASE": Row(1, "p", generator={"Z": 1}),
    **{f"CR{axis}": _controlled(axis) for axis in "XYZ"},
    "CPHASE": Row(2, "cp", generator={"ZI": 0.5, "IZ": 0.5, "ZZ": -0.5}, symbols=("●", "PHASE")),
    # These four stand for the rotations about every Pauli word, which `row_of` makes.
    **{f"R{word}": Row(2, generator={word: 1}) for word in ("XX", "YY", "ZZ", "ZX")},
    "XY": Row(2, generator={"XX": -0.5, "YY": -0.5}),
    # What these lower to depends on their matrix, their width or their place.
    **{name: Row(None) for name in ("UNITARY", "KRAUS", *PREPARATIONS)},
    "MEASURE": Row(1, symbols=("M",)),
    "RESET": Row(1, symbols=("|0⟩",)),
}


def row_of(name: str) -> Row:
    if (name := str(name)) in GATES:
        return GATES[name]
    if re.fullmatch("R[XYZ]+", name):
        return Row(len(name) - 1, generator={name[1:]: 1})
    raise unknown("gate", name, GATES)
