"""From a qlego circuit to one parametrised circuit in a chip's native gates, and to its twin."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister
from qiskit.circuit import ParameterVector
from qiskit.transpiler import TranspilerError, generate_preset_pass_manager

from qlego_core import Circuit, Noise, QlegoError, Slot, setting
from qlego_heron.chip import Chip

REGISTER = "bits"

_METHODS = {"CNOT": "cx"}

# An average gate infidelity e is a Pauli error with probability e (d + 1) / d in dimension d.
_PAULI_PER_INFIDELITY = {1: 3 / 2, 2: 5 / 4}


@dataclass(frozen=True, eq=False)
class Compiled:
    """`native` measures qubit q into bit q, wherever the layout and the SWAPs have put it."""

    native: Any
    chip: Chip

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
    def seconds(self) -> float:
        """From the first gate to the end of the measurements."""
        free = dict.fromkeys(self.used, 0.0)
        for name, qubits in self.instructions:
            end = max(free[qubit] for qubit in qubits) + self.chip.seconds(name, *qubits)
            free |= dict.fromkeys(qubits, end)
        return max(free.values())

    def in_basis(self, basis: str) -> "Compiled":
        """With qubit q measured in `basis[q]`. Transpiling again could move the qubits."""
        turned = self.native.copy_empty_like()
        for step in self.native.data:
            letter = basis[turned.find_bit(step.clbits[0]).index] if step.clbits else "Z"
            if letter == "X":
                turned.rz(math.pi / 2, *step.qubits)
            if letter != "Z":
                turned.sx(*step.qubits)
            turned.append(step)
        return Compiled(turned, self.chip)


def compile_for(
    chip: Chip, circuit: Circuit, layout: tuple[int, ...] | None, optimization: int
) -> Compiled:
    """With no `layout`, a chain gets the best path, and Qiskit places any other circuit."""
    if unusable := [qubit for qubit in layout or () if qubit not in chip.working]:
        raise QlegoError(
            f"backend.layout has qubit {unusable[0]}, which is dead or not among the device's "
            f"{chip.qubits}. Choose another, or leave the layout to qlego."
        )
    pairs = [gate.qubits for gate in circuit.gates if len(gate.qubits) == 2]
    if not layout and all(abs(first - second) == 1 for first, second in pairs):
        turns = sum(gate.name in ("RX", "RY") for gate in circuit.gates)
        pulses = 2 * (turns + len(pairs)) / circuit.qubits
        layout = chip.best_path(circuit.qubits, pulses, len(pairs) / max(1, circuit.qubits - 1))
    passes = generate_preset_pass_manager(
        optimization,
        target=chip.target,
        initial_layout=layout and list(layout),
        # Levels 0 and 1 would start from qubits 0, 1, 2..., however poor those are.
        layout_method="sabre" if optimization < 2 else None,
        seed_transpiler=1,
    )
    try:
        return Compiled(passes.run(_logical(circuit)), chip)
    except TranspilerError as error:
        raise QlegoError(
            f"The circuit doesn't fit the device's working qubits and couplers: {error.message} "
            f"{'Choose another backend.layout' if layout else 'Lower ' + setting('qubits')}."
        ) from None


def twin_of(chip: Chip, circuit: Circuit, compiled: Compiled) -> Noise:
    """Noise on the logical gates that adds up to the errors of the native gates emitted.

    A CNOT between neighbours takes its coupler's error. All else (SX pulses, the CZs of SWAPs) is
    charged to the qubit that starts there, and spread over that qubit's one-qubit gates.
    """
    homes = compiled.native.layout.initial_index_layout(filter_ancillas=True)
    logical = {physical: qubit for qubit, physical in enumerate(homes)}
    asked = Counter(tuple(sorted(gate.qubits)) for gate in circuit.gates)
    unmatched = asked.copy()
    on_pair = {pair: 0.0 for pair in asked if len(pair) == 2}
    on_qubit = [0.0] * circuit.qubits
    for name, physical in compiled.instructions:
        if name not in ("sx", "x", "cz"):
            continue
        error = chip.error(name, *physical) * _PAULI_PER_INFIDELITY[len(physical)]
        qubits = tuple(sorted(logical[q] for q in physical if q in logical))
        if len(qubits) == 2 and unmatched[qubits] > 0:
            unmatched[qubits] -= 1
            on_pair[qubits] += error / asked[qubits]
        else:
            for qubit in qubits or range(circuit.qubits):
                on_qubit[qubit] += error / (len(qubits) or circuit.qubits)
    misread = [chip.misread(physical) for physical in compiled.native.layout.final_index_layout()]
    return Noise(
        depolarizing=tuple(min(0.75, e / max(1, asked[q,])) for q, e in enumerate(on_qubit)),
        two_qubit=tuple((a, b, error) for (a, b), error in on_pair.items()),
        readout=tuple((down + up) / 2 for up, down in misread),
        readout_bias=tuple((down - up) / 2 for up, down in misread),
    )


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
