"""What each gate is."""

from typing import NamedTuple

import numpy as np

PAULIS = {
    "I": np.eye(2, dtype=complex),
    "X": np.array([[0, 1], [1, 0]], complex),
    "Y": np.array([[0, -1j], [1j, 0]]),
    "Z": np.array([[1, 0], [0, -1]], complex),
}


class Row(NamedTuple):
    width: int
    qasm: str
    turns: bool = False


ROTATIONS = ("RX", "RY", "RZ")
GATES = {
    **{name: Row(1, name.lower(), turns=True) for name in ROTATIONS},
    **{name: Row(1, name.lower()) for name in "HSX"},
    "CNOT": Row(2, "cx"),
    "CZ": Row(2, "cz"),
}
