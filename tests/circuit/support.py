"""Random circuits over the whole table, and the same circuits in PennyLane's own gates."""

from functools import partial, reduce

import numpy as np
import pytest
import torch
from hypothesis import strategies as st
from scipy.stats import unitary_group

from qlego_core import (
    Circuit,
    Gate,
    Hermitian,
    Pauli,
    PauliSum,
    Probabilities,
    Projector,
    Slot,
    Variance,
)
from qlego_core.circuit.table import GATES, PREPARATIONS, row_of

qml = pytest.importorskip("pennylane")

UNITARY = [name for name in GATES if name not in ("KRAUS", "MEASURE", "RESET", *PREPARATIONS)]
UNITARY += ["RXY", "RYZX", "RXYY"]
SLOTS = 16

_NAMES = {
    "I": qml.Identity,
    "SDG": qml.adjoint(qml.S),
    "TDG": qml.adjoint(qml.T),
    "SXDG": qml.adjoint(qml.SX),
    "TOFFOLI": qml.Toffoli,
    "PHASE": qml.PhaseShift,
    "CPHASE": qml.ControlledPhaseShift,
    "XY": qml.IsingXY,
    "UNITARY": qml.QubitUnitary,
    "KRAUS": lambda matrices, wires: qml.QubitChannel(list(matrices), wires),
}


def random_gate(name, qubits, rng, **more):
    row = row_of(name)
    on = rng.permutation(qubits)[: row.width or rng.integers(1, 4 if name == "UNITARY" else 3)]
    side = 2 ** len(on)
    if name == "UNITARY":
        return Gate(name, on, matrix=unitary_group.rvs(side, random_state=rng), **more)
    if name == "KRAUS":
        column = unitary_group.rvs(side * rng.integers(1, 4), random_state=rng)[:, :side]
        return Gate(name, on, matrix=column.reshape(-1, side, side))
    scale, offset = rng.uniform(-2, 2, 2)
    slot = Slot(rng.integers(4), shared=rng.random() < 0.5, scale=scale, offset=offset)
    angle = slot if rng.random() < 0.85 else offset
    return Gate(name, on, angle if row.generator else None, **more)


def random_outputs(qubits, rng):
    def some(most=3):
        return rng.permutation(qubits)[: rng.integers(1, min(most, qubits) + 1)]

    def string():
        return Pauli("".join(rng.choice(list("XYZ"), len(on := some()))), on)

    total = PauliSum([(rng.normal(), string()) for _ in range(4)], rng.normal())
    on, bits = some(2), some()
    basis = unitary_group.rvs(2 ** len(on), random_state=rng)
    hermitian = Hermitian(basis * rng.normal(size=len(basis)) @ basis.conj().T, on)
    projectors = Projector(basis[0], on), Projector(rng.integers(2, size=len(bits)), bits)
    means = [string(), total, hermitian, *projectors]
    outputs = [*means, *map(Variance, means), Probabilities(some()), Probabilities(some())]
    return [outputs[index] for index in rng.permutation(len(outputs))]


def scrambled(qubits, rng):
    """Turns that leave no state or observable special."""
    return [Gate(name, (q,), rng.uniform(0.3, 2)) for q in range(qubits) for name in ("RY", "RZ")]


def with_slots(qubits, gates, outputs=()):
    return Circuit(qubits, gates, outputs, sample_slots=SLOTS, shared_slots=SLOTS)


@st.composite
def circuits(draw, names=UNITARY, gates=8):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    opening = []
    if start := draw(st.sampled_from([None, *PREPARATIONS])):
        on = rng.permutation(3)[: rng.integers(1, 4)]
        opening = [Gate(start, on, Slot(0, shared=draw(st.booleans())))]
    body = [random_gate(str(name), 3, rng) for name in rng.choice(names, gates)]
    return with_slots(3, [*opening, *scrambled(3, rng), *body], random_outputs(3, rng))


def slots_for(circuit, batch=2):
    generator = torch.Generator().manual_seed(0)
    shapes = (batch, circuit.sample_slots), (circuit.shared_slots,)
    return [torch.randn(shape, generator=generator, dtype=torch.float64) for shape in shapes]


def outcome(function, slots):
    """The values, and the gradients of both kinds of slot."""
    slots = [each.clone().requires_grad_() for each in slots]
    values = function(*slots)
    cotangent = torch.linspace(-1, 2, values.numel(), dtype=values.dtype).view(values.shape).sin()
    loss = (values * cotangent).sum() + 0 * sum(each.sum() for each in slots)
    return values.detach(), *torch.autograd.grad(loss, slots)


def assert_same(ours, theirs, slots, tolerance=1e-9):
    torch.testing.assert_close(outcome(ours, slots), outcome(theirs, slots), atol=tolerance, rtol=0)


def in_pennylane(circuit, after=None):
    """A function of the slots, which measures the density matrix by each output's definition."""
    mixed = after or any(gate.name == "KRAUS" for gate in circuit.gates)
    measures = any(gate.name in ("MEASURE", "RESET") for gate in circuit.gates)
    wires = range(circuit.qubits)
    device = qml.device("default.mixed", wires=wires) if mixed else qml.device("default.qubit")

    @qml.qnode(device, interface="torch", diff_method="backprop", mcm_method="deferred")
    def density(sample, shared):
        bits = {}
        for gate in circuit.gates:
            if gate.name in ("MEASURE", "RESET"):
                bit = qml.measure(gate.qubits[0], reset=gate.name == "RESET")
                bits |= {gate.qubits[0]: bit} if gate.name == "MEASURE" else {}
            elif gate.cond:
                wanted = reduce(lambda a, b: a & b, (bits[q] == bit for q, bit in gate.cond))
                qml.cond(wanted, _apply)(gate, sample, shared)
            else:
                _apply(gate, sample, shared)
                if after:
                    after(gate)
        # Measured wires count as used again, so PennyLane gives each measurement a spare one.
        for wire in wires if measures or not mixed else ():
            qml.RZ(torch.tensor(0.0, dtype=torch.float64), wire)
        return qml.density_matrix(wires)

    def values(per_sample, shared):
        states = [torch.as_tensor(density(sample, shared)) for sample in per_sample]
        return torch.stack(
            [torch.cat([_read(o, s, wires) for o in circuit.observables]) for s in states]
        )

    return values


def _apply(gate, sample, shared):
    name, argument = gate.name, gate.angle
    if isinstance(argument, float):
        argument = torch.tensor(argument, dtype=torch.float64)
    if isinstance(slot := gate.angle, Slot):
        values = (shared if slot.shared else sample)[slot.index : slot.index + gate.reads]
        argument = slot.scale * values[0] + slot.offset
    if name in PREPARATIONS:
        state = torch.complex(values[::2], values[1::2]) if name == "STATE" else values + 0j
        qml.StatePrep(state / torch.linalg.norm(state), gate.qubits)
        return
    make = _NAMES.get(name) or getattr(qml, name, None)
    make = make or partial(qml.PauliRot, pauli_word=name[1:])
    argument = argument if gate.matrix is None else np.array(gate.matrix)
    make(*([] if argument is None else [argument]), wires=gate.qubits)


def _read(output, state, wires):
    def mean(operator):
        return torch.trace(state @ operator).real[None]

    if isinstance(output, Probabilities):
        return torch.diag(qml.math.reduce_dm(state, output.qubits)).real
    if isinstance(output, Variance):
        matrix = _matrix(output.observable, wires)
        return mean(matrix @ matrix) - mean(matrix) ** 2
    return mean(_matrix(output, wires))


def _matrix(output, wires):
    if isinstance(output, PauliSum):
        parts = (weight * _matrix(pauli, wires) for weight, pauli in output.terms)
        return sum(parts) + output.constant * torch.eye(2 ** len(wires), dtype=torch.float64)
    if isinstance(output, Pauli):
        pairs = zip(output.letters, output.qubits, strict=True)
        operator = qml.prod(*(getattr(qml, letter)(qubit) for letter, qubit in pairs))
    elif isinstance(output, Hermitian):
        operator = qml.Hermitian(np.array(output.matrix), output.qubits)
    else:
        operator = qml.Projector(np.array(output.state), output.qubits)
    return torch.tensor(qml.matrix(operator, wire_order=wires), dtype=torch.complex128)
