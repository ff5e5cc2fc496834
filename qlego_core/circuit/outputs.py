"""What a circuit measures."""

from dataclasses import dataclass

from qlego_core._util.errors import QlegoError
from qlego_core.circuit.checks import distinct, settle


@dataclass(frozen=True)
class Pauli:
    """A Pauli string: `Pauli("ZX", (0, 3))` is Z on qubit 0 times X on qubit 3."""

    letters: str
    qubits: tuple[int, ...]

    def __post_init__(self) -> None:
        settle(self, qubits=distinct("A Pauli string", self.qubits))
        if len(self.letters) != len(self.qubits) or not set(self.letters) <= set("XYZ"):
            raise QlegoError(f"A Pauli string has one of X, Y, Z for each of its qubits: {self}.")
