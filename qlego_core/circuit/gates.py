"""Gates, and the slots that their angles are read from."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from qlego_core._util.errors import QlegoError, unknown
from qlego_core._util.limits import check_range
from qlego_core.circuit import checks
from qlego_core.circuit.checks import distinct, natural, real, set_fields
from qlego_core.circuit.lattices import grid, heavy_hex
from qlego_core.circuit.table import PREPARATIONS, row_of

ENTANGLERS = ("chain", "ring", "heavy-hex", "grid", "none")
_WITHOUT = "heavy-hex without "
MAX_CONDITIONS = 8


@dataclass(frozen=True)
class Slot:
    """The angle ``scale × value + offset``, where the value is filled in for each run.

    Several gates may read one slot.

    Parameters
    ----------
    index : int
        The column of the (batch, slots) array of per-sample values, or the shared vector's entry.
    shared : bool
        Whether one value serves the whole batch, as a trained weight does.
    scale, offset : float
        Constants.

    Examples
    --------
    >>> from qlego_core import Slot
    >>> Slot(3, shared=True, scale=2)
    Slot(index=3, shared=True, scale=2.0, offset=0.0)
    """

    index: int
    _: KW_ONLY
    shared: bool = False
    scale: float = 1.0
    offset: float = 0.0

    def __post_init__(self) -> None:
        set_fields(self, index=natural("A slot's index", self.index), shared=bool(self.shared))
        set_fields(self, scale=real("A scale", self.scale), offset=real("An offset", self.offset))


@dataclass(frozen=True, repr=False)
class Gate:
    """One step of a circuit. In a matrix or a state, the first qubit is the highest bit.

    Parameters
    ----------
    name : str
        With no angle: I, X, Y, Z, H, S, SDG, T, TDG, SX, SXDG, CNOT, CY, CZ, CH, SWAP, ISWAP,
        TOFFOLI, CCZ, CSWAP, MEASURE or RESET. With one: R and any Pauli word P (RY, RZZ, RXYZ),
        which is exp(-iθP/2), PHASE, CRX, CRY, CRZ, CPHASE or XY. With a matrix: UNITARY or KRAUS.
        AMPLITUDES and STATE prepare qubits that no gate has touched.
    qubits : sequence of int
        Controls come first.
    angle : Slot or float, optional
        For AMPLITUDES on k qubits, the first of 2^k slots that hold real amplitudes. STATE reads
        twice as many, as pairs of a real and an imaginary part. Both normalise what they read.
    matrix : array_like, optional
        The constant matrix of UNITARY, or the list of a KRAUS channel's.
    cond : mapping of int to int, optional
        Apply the gate only if the latest MEASURE of each of these qubits gave this bit.

    Examples
    --------
    >>> from qlego_core import Gate, Slot
    >>> ising = Gate("RZZ", (0, 1), Slot(0, shared=True))
    >>> Gate("X", (1,), cond={0: 1})
    Gate(name='X', qubits=(1,), angle=None, cond=((0, 1),))
    """

    name: str
    qubits: tuple[int, ...]
    angle: Slot | float | None = None
    _: KW_ONLY
    matrix: Any = None
    cond: Mapping[int, int] | tuple[tuple[int, int], ...] | None = None

    def __post_init__(self) -> None:
        name, row = self.name, row_of(self.name)
        set_fields(self, qubits=distinct(name, self.qubits))
        if row.width not in (None, len(self.qubits)):
            raise QlegoError(f"{name} acts on {row.width} distinct qubits, not {self.qubits}.")
        if name in PREPARATIONS:
            self._check_preparation()
        elif (self.angle is None) != (row.generator is None):
            raise QlegoError(f"{name} takes {'an' if row.generator else 'no'} angle: got {self}.")
        elif not isinstance(self.angle, Slot | None):
            set_fields(self, angle=real("An angle", self.angle))
        if (self.matrix is not None) != (name in ("UNITARY", "KRAUS")):
            raise QlegoError(f"UNITARY and KRAUS take matrix=, and no other gate does: got {name}.")
        if self.matrix is not None:
            self._check_matrix()
        if self.cond is not None:
            self._check_cond()

    def __repr__(self) -> str:
        # Journals and trials hash this, so what a gate doesn't use is left out.
        extras = {"matrix": self.matrix, "cond": self.cond}
        more = "".join(f", {name}={value}" for name, value in extras.items() if value is not None)
        return f"Gate(name={self.name!r}, qubits={self.qubits}, angle={self.angle}{more})"

    @property
    def reads(self) -> int:
        """How many slots it reads, if it has one."""
        return PREPARATIONS[self.name] << len(self.qubits) if self.name in PREPARATIONS else 1

    def _check_preparation(self) -> None:
        slot = self.angle
        if not isinstance(slot, Slot) or (slot.scale, slot.offset) != (1, 0):
            raise QlegoError(
                f"{self.name} takes the Slot of its first amplitude, with no scale or offset."
            )
        check_range(f"The qubits of {self.name}", len(self.qubits), checks.MAX_VECTOR_QUBITS)

    def _check_matrix(self) -> None:
        name, width = self.name, len(self.qubits)
        matrix = checks.square(name, self.matrix, width, stacked=name == "KRAUS")
        column = matrix.reshape(-1, 2**width)
        check_range(f"The number of rows of {name}", len(column), 2**checks.MAX_MATRIX_QUBITS)
        if (error := np.abs(column.conj().T @ column - np.eye(2**width)).max()) > checks.TOLERANCE:
            product = "The sum of K†K" if name == "KRAUS" else "U†U"
            raise QlegoError(f"{product} must be the identity, and {name} is off by {error:.2g}.")
        set_fields(self, matrix=checks.nested(matrix))

    def _check_cond(self) -> None:
        try:
            bits = dict(self.cond or ())
        except (TypeError, ValueError):
            raise QlegoError(f"cond maps measured qubits to bits: not {self.cond!r}.") from None
        if any(bit not in (0, 1) for bit in bits.values()) or len(bits) > MAX_CONDITIONS:
            raise QlegoError(f"cond gives 0 or 1 for up to {MAX_CONDITIONS} qubits, not {bits}.")
        if bits and self.name in ("KRAUS", "MEASURE", "RESET", *PREPARATIONS):
            raise QlegoError(f"Only a unitary gate can have cond, and {self.name} isn't one.")
        pairs = sorted((natural("A qubit", qubit), int(bit)) for qubit, bit in bits.items())
        set_fields(self, cond=tuple(pairs) or None)


def entangling_layer(qubits: int, entangler: str) -> tuple[Gate, ...]:
    """The CNOTs of one layer of the built-in heads.

    Parameters
    ----------
    qubits : int
        The circuit's width, U.
    entangler : {"chain", "ring", "heavy-hex", "grid", "none"}
        A chain is CNOT(u, u+1) for u ascending, and a ring adds CNOT(U-1, 0). On Heron's
        heavy-hex lattice, or on a square grid, the CNOTs join all neighbours and commute.
        "heavy-hex without 1-2 4-7" leaves those pairs out.

    Examples
    --------
    >>> from qlego_core import entangling_layer
    >>> [gate.qubits for gate in entangling_layer(3, "ring")]
    [(0, 1), (1, 2), (2, 0)]
    """
    if entangler.startswith(_WITHOUT):
        left_out = entangler.removeprefix(_WITHOUT).split()
        named = {"{}-{}".format(*sorted(pair)): pair for pair in heavy_hex(qubits)}
        if strange := [name for name in left_out if name not in named]:
            raise unknown(f"pair of the heavy-hex lattice of {qubits} qubits:", strange[0], named)
        return tuple(Gate("CNOT", pair) for name, pair in named.items() if name not in left_out)
    if entangler not in ENTANGLERS:
        raise unknown("entangler", entangler, ENTANGLERS)
    if entangler == "none" or qubits < 2:
        return ()
    if lattice := {"heavy-hex": heavy_hex, "grid": grid}.get(entangler):
        return tuple(Gate("CNOT", pair) for pair in lattice(qubits))
    controls = range(qubits if entangler == "ring" else qubits - 1)
    return tuple(Gate("CNOT", (control, (control + 1) % qubits)) for control in controls)
