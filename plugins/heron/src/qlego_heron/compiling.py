"""From a qlego circuit to one parametrised circuit in a chip's native gates."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister
from qiskit.circuit import ParameterVector
from qiskit.transpiler import PassManager, TranspilerError, generate_preset_pass_manager
from qiskit.transpiler.passes import CountOps

from qlego_core import Circuit, QlegoError, Slot, setting
from qlego_heron.chip import Chip
from qlego_heron.patches import best_patch

REGISTER = "bits"
PULSES = ("sx", "x", "cz")

_METHODS = {"CNOT": "cx"}


class Step(NamedTuple):
    """An instruction on physical qubits, and how long each of them has just stood idle."""

    name: str
    qubits: tuple[int, ...]
    idle: tuple[float, ...]


@dataclass(frozen=True, eq=False)
class Compiled:
    """`native` measures qubit q into bit q, wherever the layout and the SWAPs have put it.

    Qubit q starts on `homes[q]`. Each pulse is folded to `scale` of them.
    """

    native: Any
    chip: Chip
    homes: tuple[int, ...]
    swaps: int = 0
    scale: int = 1

    @property
    def columns(self) -> list[int]:
        """The slot of each parameter. Those that can't change a measurement may have gone."""
        return [parameter.index for parameter in self.native.parameters]

    @cached_property
    def instructions(self) -> list[tuple[str, tuple[int, ...]]]:
        """Each gate's name and physical qubits."""
        number = {qubit: index for index, qubit in enumerate(self.native.qubits)}
        return [(step.name, tuple(number[q] for q in step.qubits)) for step in self.native.data]

    @cached_property
    def used(self) -> list[int]:
        return sorted({qubit for _, qubits in self.instructions for qubit in qubits})

    @cached_property
    def ends(self) -> list[int]:
        """The physical qubit that each bit is read from."""
        steps = zip(self.native.data, self.instructions, strict=True)
        read = {self.native.find_bit(s.clbits[0]).index: on[0] for s, (_, on) in steps if s.clbits}
        return [read[bit] for bit in range(len(read))]

    @cached_property
    def seconds(self) -> float:
        """From the first gate to the end of the measurements."""
        free = dict.fromkeys(self.used, 0.0)
        for name, qubits in self.instructions:
            end = max(free[qubit] for qubit in qubits) + self.chip.seconds(name, *qubits)
            free |= dict.fromkeys(qubits, end)
        return max(free.values())

    @cached_property
    def timeline(self) -> list[Step]:
        """With each gate as late as it can be, and all the measurements at once.

        A wait counts only before a pulse or a measurement, and not while the qubit is still in |0⟩.
        """
        left: dict[int, float] = defaultdict(float)  # from the start of each qubit's next gate
        spans = []
        for name, qubits in reversed(self.instructions):
            end = max(left[qubit] for qubit in qubits)
            start = end + (self.chip.seconds(name, *qubits) if name in PULSES else 0.0)
            left |= dict.fromkeys(qubits, start)
            spans.append((start, end))
        steps, last = [], dict[int, float]()
        for (name, qubits), (start, end) in zip(self.instructions, reversed(spans), strict=True):
            timed = name in (*PULSES, "measure")
            idle = (max(0.0, last.get(qubit, start) - start) * timed for qubit in qubits)
            steps.append(Step(name, qubits, tuple(idle)))
            last |= dict.fromkeys(qubits if timed else (), end)
        return steps

    def in_basis(self, basis: str) -> "Compiled":
        """With qubit q measured in `basis[q]`. Transpiling again could move the qubits."""
        rotated = self.native.copy_empty_like()
        for step in self.native.data:
            letter = basis[rotated.find_bit(step.clbits[0]).index] if step.clbits else "Z"
            if letter == "X":
                rotated.rz(math.pi / 2, *step.qubits)
            if letter != "Z":
                rotated.sx(*step.qubits)
            rotated.append(step)
        return replace(self, native=rotated)

    def folded(self, scale: int) -> "Compiled":
        """Every pulse is folded, so the waits grow as the errors do. Barriers keep the folds."""
        if scale == 1:
            return self
        longer = self.native.copy_empty_like()
        for step in self.native.data:
            longer.append(step)
            for _ in range(scale - 1 if step.name in PULSES else 0):
                longer.barrier(*step.qubits)
                if step.name == "sx":
                    # Between two of these, an SX is its own inverse.
                    longer.rz(math.pi, *step.qubits)
                longer.append(step)
        return replace(self, native=longer, scale=scale)

    def moved(self, places: Mapping[int, int]) -> "Compiled":
        """On other physical qubits, which are coupled in the same way."""
        native = QuantumCircuit(QuantumRegister(self.chip.qubits, "q"), *self.native.cregs)
        for step, (_, qubits) in zip(self.native.data, self.instructions, strict=True):
            native.append(step.operation, [places[qubit] for qubit in qubits], step.clbits)
        return replace(self, native=native, homes=tuple(places[qubit] for qubit in self.homes))


def side_by_side(copies: Sequence[Compiled], slots: int) -> Compiled:
    """One circuit, in which each copy has the next `slots` angles and the next bits."""
    if len(copies) == 1:
        return copies[0]
    chip, width = copies[0].chip, len(copies[0].homes)
    bits = ClassicalRegister(len(copies) * width, REGISTER)
    native = QuantumCircuit(QuantumRegister(chip.qubits, "q"), bits)
    angles = ParameterVector("wide", len(copies) * slots)
    for number, copy in enumerate(copies):
        own = copy.native.assign_parameters([angles[number * slots + k] for k in copy.columns])
        native.compose(own, clbits=bits[number * width : (number + 1) * width], inplace=True)
    # Aer, for one, binds angles wrongly where a gate is listed after another copy's measurement.
    native.data = sorted(native.data, key=lambda step: bool(step.clbits))
    return Compiled(native, chip, tuple(qubit for copy in copies for qubit in copy.homes))


def compile_for(
    chip: Chip, circuit: Circuit, layout: tuple[int, ...] | None, optimization: int
) -> Compiled:
    """With no `layout`, a chain or a heavy-hex patch gets its best place. Qiskit places others."""
    if unusable := [qubit for qubit in layout or () if qubit not in chip.working]:
        raise QlegoError(
            f"backend.layout has qubit {unusable[0]}, which is dead or not among the device's "
            f"{chip.qubits}. Choose another, or leave the layout to qlego."
        )
    pairs = [gate.qubits for gate in circuit.gates if len(gate.qubits) == 2]
    way_out = "Choose another backend.layout" if layout else f"Lower {setting('qubits')}"
    if not layout and all(abs(first - second) == 1 for first, second in pairs):
        rotations = sum(gate.name in ("RX", "RY") for gate in circuit.gates)
        pulses = 2 * (rotations + len(pairs)) / circuit.qubits
        layout = chip.best_path(circuit.qubits, pulses, len(pairs) / max(1, circuit.qubits - 1))
    elif not layout and (layout := best_patch(chip, circuit.qubits, pairs)):
        way_out += f", or train with {setting('backend', 'heron')}, which leaves dead couplers out"
    passes = generate_preset_pass_manager(
        optimization,
        target=chip.target,
        initial_layout=layout and list(layout),
        # Levels 0 and 1 would start from qubits 0, 1, 2..., however poor those are.
        layout_method="sabre" if optimization < 2 else None,
        seed_transpiler=1,
    )
    passes.post_routing = PassManager([CountOps()])
    try:
        native = passes.run(_logical(circuit))
    except TranspilerError as error:
        raise QlegoError(
            f"The circuit doesn't fit the device's working qubits and couplers: {error.message} "
            f"{way_out}."
        ) from None
    homes = tuple(native.layout.initial_index_layout(filter_ancillas=True))
    return Compiled(native, chip, homes, passes.property_set["count_ops"].get("swap", 0))


def _logical(circuit: Circuit) -> Any:
    bits = ClassicalRegister(circuit.qubits, REGISTER)
    built = QuantumCircuit(QuantumRegister(circuit.qubits, "q"), bits)
    slots = ParameterVector("slot", circuit.sample_slots)
    for gate in circuit.gates:
        angle = slots[gate.angle.index] if isinstance(gate.angle, Slot) else gate.angle
        add = getattr(built, _METHODS.get(gate.name, gate.name.lower()))
        add(*(() if angle is None else (angle,)), *gate.qubits)
    # Without the barrier a qubit could be measured early and then be crossed by a SWAP, and a last
    # RZ, which matters in another basis, would be dropped.
    built.barrier()
    built.measure(built.qubits, bits)
    return built
