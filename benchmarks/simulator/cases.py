"""The circuits that are timed, as plain lists of gates that every simulator can be given."""

import runpy
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

# By its path, since a peer's environment can't import the package.
_LATTICES = runpy.run_path(str(Path(__file__).parents[2] / "qlego_core/circuit/lattices.py"))
LATTICES = {"heavy-hex": _LATTICES["heavy_hex"], "grid": _LATTICES["grid"]}

NOISE = {
    "depolarizing": 0.002,
    "dephasing": 0.002,
    "damping": 0.002,
    "two_qubit": 0.01,
    "readout": 0.02,
}


class Operation(NamedTuple):
    """A gate, with its angle's place among a sample's inputs or among one layer's weights."""

    name: str
    qubits: tuple[int, ...]
    angle: int | None = None


class Case(NamedTuple):
    """`shape` is the entangler of the paper's circuit, or else `strong` for PennyLane's
    StronglyEntanglingLayers, or `iqp` for its IQPEmbedding on all pairs, before a ring."""

    qubits: int
    layers: int
    shape: str
    noisy: bool = False
    batch: int = 32

    def __str__(self) -> str:
        batch = f"-batch{self.batch}" * (self.batch != 32)
        return f"{self.qubits}x{self.layers}-{self.shape}{'-noisy' * self.noisy}{batch}"

    @property
    def encoding(self) -> list[Operation]:
        singles = [(qubit,) for qubit in range(self.qubits)]
        if self.shape != "iqp":
            return [Operation("RY", on, at) for at, on in enumerate(singles)]
        groups = enumerate([*singles, *combinations(range(self.qubits), 2)])
        phases = [Operation("R" + "Z" * len(on), on, at) for at, on in groups]
        return [*(Operation("H", on) for on in singles), *phases]

    @property
    def inputs(self) -> int:
        return sum(gate.angle is not None for gate in self.encoding)

    @property
    def repeats(self) -> bool:
        """Whether every layer has the same gates."""
        return self.shape != "strong"

    def layer(self, index: int) -> list[Operation]:
        width = self.qubits
        names = ("RX", "RY", "RZ") if self.repeats else ("RZ", "RY", "RZ")
        reach = 1 if self.repeats else index % (width - 1) + 1
        rotations = [
            Operation(name, (qubit,), 3 * qubit + axis)
            for qubit in range(width)
            for axis, name in enumerate(names)
        ]
        pairs = [(u, (u + reach) % width) for u in range(width - (self.shape == "chain"))]
        if self.shape in LATTICES:
            pairs = LATTICES[self.shape](width)
        return rotations + [Operation("CNOT", pair) for pair in pairs]
