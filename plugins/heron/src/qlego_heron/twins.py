"""A compiled circuit's noise, for qlego's simulator: gate by gate, or averaged over the circuit.

As in Aer's model of a device, a pulse lets its qubits relax for its duration, and depolarises them
by what is left of its calibrated error. An idle qubit relaxes too.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from qlego_core import Circuit, Gate, Noise, Slot
from qlego_heron.chip import Chip
from qlego_heron.compiling import PULSES, Compiled

# An average gate infidelity e is a Pauli error with probability e (d + 1) / d in dimension d.
_PAULI_PER_INFIDELITY = {1: 3 / 2, 2: 5 / 4}


def compiled_twin(compiled: Compiled, slots: int) -> tuple[Circuit, Noise]:
    """The native gates with their channels. The measured qubits are numbered first."""
    chip, order = compiled.chip, dict.fromkeys([*compiled.ends, *compiled.used])
    number = {physical: qubit for qubit, physical in enumerate(order)}
    gates: list[Gate] = []
    couplers: dict[tuple[int, ...], float] = {}
    # What each qubit has met since its last pulse. It commutes with RZ, and so can wait.
    waited: dict[int, float] = defaultdict(float)
    kept: dict[int, float] = defaultdict(lambda: 1.0)
    repeats: Counter[tuple[int, ...]] = Counter()
    for step, (name, on, idle) in zip(compiled.native.data, compiled.timeline, strict=True):
        own = tuple(number[qubit] for qubit in on)
        if name == "rz":
            gates += (Gate("RZ", own, angle) for angle in _angles(step.params[0]))
        if name not in (*PULSES, "measure"):
            continue
        # A folded CZ stays one gate with the noise of all, which keeps the simulation narrow.
        is_fold = name == "cz" and repeats[on] % compiled.scale > 0
        repeats[on] += name == "cz"
        for qubit, seconds in zip(on, idle, strict=True):
            waited[qubit] += seconds
            if waited[qubit] and not is_fold:
                kraus = _kraus(*chip.relaxation(qubit, waited.pop(qubit)), kept.pop(qubit, 1.0))
                gates.append(Gate("KRAUS", (number[qubit],), matrix=kraus))
        if name == "measure":
            continue
        for qubit in on:
            waited[qubit] += chip.seconds(name, *on)
        if name != "cz":
            gates.append(Gate("RX", own, math.pi / (2 if name == "sx" else 1)))
            kept[on[0]] *= _undisturbed(chip, name, on)
        elif not is_fold:
            gates.append(Gate("CZ", own))
            stray = zip(own, chip.stray_phases(*on), strict=True)
            gates += (Gate("RZ", (q,), compiled.scale * phase) for q, phase in stray if phase)
            couplers[tuple(sorted(own))] = 1 - _undisturbed(chip, name, on) ** compiled.scale
    spare = (0.0,) * (len(number) - len(compiled.ends))
    readout, bias = _readout(compiled)
    noise = Noise(
        two_qubit=tuple((a, b, 15 / 16 * share) for (a, b), share in couplers.items()),
        readout=(*readout, *spare),
        readout_bias=(*bias, *spare),
    )
    return Circuit(len(number), tuple(gates), sample_slots=slots), noise


def averaged_twin(circuit: Circuit, compiled: Compiled) -> Noise:
    """Noise on the logical gates that adds up to the errors of the native gates and the waits.

    A CNOT between neighbours takes its coupler's error. All else (SX pulses, the CZs of SWAPs, idle
    decay) is charged to the qubit that starts there, and spread over that qubit's one-qubit gates.
    """
    chip, logical = compiled.chip, {home: qubit for qubit, home in enumerate(compiled.homes)}
    asked = Counter(tuple(sorted(gate.qubits)) for gate in circuit.gates)
    unmatched = asked.copy()
    on_pair = {pair: 0.0 for pair in asked if len(pair) == 2}
    on_qubit, phases = [0.0] * circuit.qubits, [0.0] * circuit.qubits
    for name, physical, idle in compiled.timeline:
        for home, seconds in zip(physical, idle, strict=True):
            if home in logical:
                # Relaxation as a Pauli channel, which every method of the simulator has cheaply.
                population, coherence = chip.relaxation(home, seconds)
                on_qubit[logical[home]] += 3 / 4 * (1 - population)
                phases[logical[home]] += max(0.0, population - coherence) / 2
        if name not in PULSES:
            continue
        error = chip.error(name, *physical) * _PAULI_PER_INFIDELITY[len(physical)]
        qubits = tuple(sorted(logical[q] for q in physical if q in logical))
        if len(qubits) == 2 and unmatched[qubits] > 0:
            unmatched[qubits] -= 1
            on_pair[qubits] += error / asked[qubits]
        else:
            for qubit in qubits or range(circuit.qubits):
                on_qubit[qubit] += error / (len(qubits) or circuit.qubits)
    readout, bias = _readout(compiled)
    return Noise(
        depolarizing=tuple(min(0.75, e / max(1, asked[q,])) for q, e in enumerate(on_qubit)),
        dephasing=tuple(min(0.5, e / max(1, asked[q,])) for q, e in enumerate(phases)),
        two_qubit=tuple((a, b, error) for (a, b), error in on_pair.items()),
        readout=readout,
        readout_bias=bias,
    )


def _readout(compiled: Compiled) -> tuple[tuple[float, ...], tuple[float, ...]]:
    misread = [compiled.chip.misread(physical) for physical in compiled.ends]
    return tuple((d + u) / 2 for u, d in misread), tuple((d - u) / 2 for u, d in misread)


def _undisturbed(chip: Chip, name: str, qubits: tuple[int, ...]) -> float:
    """The share of the state that a pulse's depolarising leaves alone."""
    each = (chip.relaxation(qubit, chip.seconds(name, *qubits)) for qubit in qubits)
    side, process = 2 ** len(qubits), math.prod((1 + kept + 2 * phase) / 4 for kept, phase in each)
    relaxed = (side * process + 1) / (side + 1)
    return float(min(1.0, (side * (1 - chip.error(name, *qubits)) - 1) / (side * relaxed - 1)))


def _kraus(population: float, coherence: float, undisturbed: float) -> list[list[list[float]]]:
    """Relaxation that keeps so much of |1⟩ and of the phase, and then depolarising."""
    up = (1 - undisturbed) / 2
    down = up + undisturbed * (1 - population)
    shared = undisturbed * coherence / math.sqrt(1 - up)
    return [
        [[math.sqrt(1 - up), 0], [0, shared]],
        [[0, 0], [0, math.sqrt(max(0.0, 1 - down - shared**2))]],
        [[0, math.sqrt(down)], [0, 0]],
        [[0, 0], [math.sqrt(up), 0]],
    ]


def _angles(expression: Any) -> Iterator[Slot | float]:
    """Rotations that add up to an angle, which the transpiler leaves affine in the slots."""
    slots = sorted(getattr(expression, "parameters", ()), key=lambda slot: slot.index)
    if not slots:
        yield float(expression)
        return
    offset = float(expression.bind(dict.fromkeys(slots, 0.0)))
    for slot in slots:
        scale = complex(expression.gradient(slot)).real
        yield Slot(slot.index, scale=scale, offset=offset if slot is slots[0] else 0.0)
