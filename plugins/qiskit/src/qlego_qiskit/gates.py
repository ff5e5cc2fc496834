"""Qiskit's instructions as qlego's gates. Qubit k stays qubit k."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Clbit, ControlFlowOp, ForLoopOp, IfElseOp, ParameterExpression
from qiskit.circuit.library import UnitaryGate
from qiskit.exceptions import QiskitError

from qlego_core import Gate, QlegoError, Slot

MAX_STEPS = 200_000

_FIXED = "x y z h s sdg t tdg sx sxdg cy cz ch swap iswap ccz cswap"
_NAMES = {name: name.upper() for name in f"{_FIXED} rx ry rz rxx ryy rzz rzx crx cry crz".split()}
_NAMES |= {"cx": "CNOT", "ccx": "TOFFOLI", "p": "PHASE", "u1": "PHASE", "cp": "CPHASE"}
_WITHOUT_EFFECT = ("barrier", "delay", "global_phase", "id")
_WIDEST_MATRIX = 8
_MOST_CONDITIONS = 8


class Translation:
    """`gates` read `Slot(i)` for the i-th of `angles`, which are Qiskit's expressions.

    `amplitudes` are the places among those that hold a state's entries instead.
    `measured` are the qubits that the circuit measures at its end. No gate stands for those.
    `readings` has the measurement that last wrote each classical bit.
    With `constants_in_slots`, the angles that are numbers are among `angles` too.
    """

    def __init__(self, circuit: Any, *, constants_in_slots: bool = False) -> None:
        self.qubits: int = circuit.num_qubits
        self.readings: dict[int, Gate] = {}
        self.measures_in_branch = False
        self._constants_in_slots = constants_in_slots
        self.angles: list[Any] = []
        self.amplitudes: set[int] = set()
        self._places: dict[Any, int] = {}
        self.gates: list[Gate] = []
        self._touched: set[int] = set()
        self._sources: dict[int, int | None] = {}  # the qubit that each classical bit was read from
        self._steps = 0
        for gate in self._each(circuit, range(circuit.num_qubits), range(circuit.num_clbits)):
            if gate.name != "RESET" or gate.qubits[0] in self._touched:
                self.gates.append(gate)
                self._touched.update(gate.qubits)
        self.measured = self._take_final_measurements()

    def _take_final_measurements(self) -> list[int]:
        kept, final, used = [], set(), set[int]()
        for gate in reversed(self.gates):
            if gate.name == "MEASURE" and gate.qubits[0] not in used:
                final.add(gate.qubits[0])
            else:
                kept.append(gate)
                used.update(gate.qubits, dict(gate.cond or ()))
        self.gates = kept[::-1]
        return sorted(final)

    def _each(self, circuit: Any, qubits: Sequence[int], bits: Sequence[int]) -> Iterator[Gate]:
        places = dict(zip([*circuit.qubits, *circuit.clbits], [*qubits, *bits], strict=True))
        self._count()
        for step in circuit.data:
            self._count()
            on, into = (tuple(places[bit] for bit in kind) for kind in (step.qubits, step.clbits))
            name, standard = step.name, step.is_standard_gate()
            if standard and name in _NAMES:
                yield Gate(_NAMES[name], on, *map(self._angle, step.params))
            elif standard and name in ("u", "u3"):
                theta, phi, lam = map(self._angle, step.params)
                yield from (Gate("RZ", on, lam), Gate("RY", on, theta), Gate("RZ", on, phi))
            elif name == "measure":
                self._sources = {b: None if q == on[0] else q for b, q in self._sources.items()}
                self._sources[into[0]] = on[0]
                self.readings[into[0]] = Gate("MEASURE", on)
                yield self.readings[into[0]]
            elif name == "reset":
                yield Gate("RESET", on)
            elif isinstance(step.operation, IfElseOp):
                yield from self._branches(step.operation, on, into, places)
            elif name not in _WITHOUT_EFFECT:
                yield from self._composite(step.operation, on, into)

    def _composite(
        self, operation: Any, on: tuple[int, ...], into: Sequence[int]
    ) -> Iterator[Gate]:
        # Qiskit's first qubit is a matrix's lowest bit, and qlego's is its highest.
        if isinstance(operation, UnitaryGate) and len(on) <= _WIDEST_MATRIX:
            yield Gate("UNITARY", on[::-1], matrix=operation.to_matrix())
        elif operation.name == "kraus":
            yield Gate("KRAUS", on[::-1], matrix=operation.params)
        elif operation.name == "ParameterizedInitialize" and all(map(_is_open, operation.params)):
            first = len(self.angles)
            self.angles += operation.params
            self.amplitudes.update(range(first, len(self.angles)))
            yield Gate("AMPLITUDES", on[::-1], Slot(first))
        elif isinstance(operation, ForLoopOp):
            numbers, counter, body = operation.params
            for number in numbers:
                bound = body.assign_parameters({counter: number} if counter else {}, strict=False)
                yield from self._each(bound, on, into)
        elif operation.name == "box":
            yield from self._each(operation.body, on, into)
        else:
            yield from self._each(_definition(operation), on, into)

    def _branches(
        self, operation: Any, on: Sequence[int], into: Sequence[int], places: Mapping[Any, int]
    ) -> Iterator[Gate]:
        if not isinstance(operation.condition, tuple):
            raise QlegoError("An `if` may only compare one bit, or one register, with a number.")
        target, wanted = operation.condition
        bits = [places[bit] for bit in ([target] if isinstance(target, Clbit) else target)]
        # A bit that nothing has written is 0.
        read = {place: self._sources[bit] for place, bit in enumerate(bits) if bit in self._sources}
        qubits = [qubit for qubit in read.values() if qubit is not None]
        if len(qubits) < len(read) or len(read) > _MOST_CONDITIONS:
            raise QlegoError(
                f"An `if` may read up to {_MOST_CONDITIONS} bits, each from the latest measurement "
                "of its qubit."
            )
        bodies = [list(self._each(block, on, into)) for block in operation.blocks]
        self.measures_in_branch |= any(gate.name == "MEASURE" for body in bodies for gate in body)
        for outcome in product((0, 1), repeat=len(read)):
            number = sum(bit << place for place, bit in zip(read, outcome, strict=True))
            cond = dict(zip(qubits, outcome, strict=True))
            for gate in (*bodies, [])[int(number != wanted)]:
                self._count()
                inner = dict(gate.cond or ())
                if inner | cond == cond | inner:
                    yield replace(gate, cond=inner | cond)

    def _angle(self, value: Any) -> Slot | float:
        if _is_open(value):
            if self._places.setdefault(value, len(self.angles)) == len(self.angles):
                self.angles.append(value)
            return Slot(self._places[value])
        if self._constants_in_slots:
            self.angles.append(float(value))
            return Slot(len(self.angles) - 1)
        return float(value)

    def _count(self) -> None:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise QlegoError(f"The circuit unrolls to over {MAX_STEPS:,} instructions.")


def _is_open(value: Any) -> bool:
    return isinstance(value, ParameterExpression) and bool(value.parameters)


def _definition(operation: Any) -> Any:
    """Its own, or else what Qiskit's compiler makes of it."""
    refusal = QlegoError(f"The instruction {operation.name} doesn't decompose into gates.")
    try:
        if (own := getattr(operation, "definition", None)) is not None:
            return own
    except QiskitError as error:
        raise refusal from error
    if isinstance(operation, ControlFlowOp) or not operation.num_qubits:
        raise refusal
    alone = QuantumCircuit(operation.num_qubits, operation.num_clbits)
    alone.append(operation, alone.qubits, alone.clbits)
    try:
        compiled = transpile(
            alone, basis_gates=list(_NAMES), optimization_level=0, qubits_initially_zero=False
        )
    except QiskitError as error:
        raise refusal from error
    if operation.name in compiled.count_ops():
        raise refusal
    return compiled
