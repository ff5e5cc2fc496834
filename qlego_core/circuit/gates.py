"""Gates, and the slots that their angles are read from."""

from dataclasses import KW_ONLY, dataclass

from qlego_core._util.errors import QlegoError, unknown
from qlego_core.circuit.checks import distinct, natural, real, settle
from qlego_core.circuit.table import GATES

ENTANGLERS = ("chain", "ring", "none")


@dataclass(frozen=True)
class Slot:
    """The angle `scale × value + offset`, where the value is filled in for each run.

    A per-sample slot reads column `index` of a (batch, slots) array. A shared slot reads entry
    `index` of one vector that serves the whole batch. Several gates may read one slot.
    """

    index: int
    _: KW_ONLY
    shared: bool = False
    scale: float = 1.0
    offset: float = 0.0

    def __post_init__(self) -> None:
        settle(self, index=natural("A slot's index", self.index), shared=bool(self.shared))
        settle(self, scale=real("A scale", self.scale), offset=real("An offset", self.offset))


@dataclass(frozen=True)
class Gate:
    """RX, RY or RZ (each exp(-iθP/2)) with an angle; H, S or X; CNOT (control first) or CZ."""

    name: str
    qubits: tuple[int, ...]
    angle: Slot | float | None = None

    def __post_init__(self) -> None:
        if (row := GATES.get(self.name)) is None:
            raise unknown("gate", self.name, GATES)
        settle(self, qubits=distinct(self.name, self.qubits))
        if len(self.qubits) != row.width:
            raise QlegoError(f"{self.name} acts on {row.width} distinct qubits, not {self.qubits}.")
        if (self.angle is not None) != row.turns:
            raise QlegoError(f"{self.name} takes {'an' if row.turns else 'no'} angle: got {self}.")
        if self.angle is not None and not isinstance(self.angle, Slot):
            settle(self, angle=real("An angle", self.angle))


def entangling_layer(qubits: int, entangler: str) -> tuple[Gate, ...]:
    """CNOT(u, u+1) for u ascending (`chain`), then CNOT(U-1, 0) too (`ring`), or `none`."""
    if entangler not in ENTANGLERS:
        raise unknown("entangler", entangler, ENTANGLERS)
    if entangler == "none" or qubits < 2:
        return ()
    controls = range(qubits if entangler == "ring" else qubits - 1)
    return tuple(Gate("CNOT", (control, (control + 1) % qubits)) for control in controls)
