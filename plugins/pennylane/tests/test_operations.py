"""Every operation of PennyLane beside default.qubit: as it is, controlled, inverted and raised."""

import inspect

import numpy as np
import pennylane as qml
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

ENERGY = 0.6 * qml.Z(0) + 0.3 * qml.X(0) @ qml.Y(1) + 1.1 * qml.I(0)
COMMUTING = 0.6 * qml.Z(0) @ qml.Z(1) + 1.1 * qml.I(0)
MATRIX = np.exp(0.4j) * qml.CRot.compute_matrix(1, 2, 3)


class Shifted(qml.operation.Operation):
    """Its decomposition leaves out its global phase."""

    compute_matrix = staticmethod(lambda: 1j * qml.H.compute_matrix())
    compute_decomposition = staticmethod(lambda wires: [qml.H(wires)])


def named(kind):
    return lambda w: kind(*(w[k] for k in range(kind.num_params)), wires=range(kind.num_wires))


KINDS = {
    name: kind
    for name in sorted(qml.ops.qubit.__all__ + dir(qml.ops.op_math.controlled_ops))
    if inspect.isclass(kind := getattr(qml, name, None))
    and issubclass(kind, qml.operation.Operation)
    and not issubclass(kind, qml.operation.StatePrepBase)
}
# Each takes three angles, and acts on the first of four wires.
OPERATIONS = {
    kind.__name__: named(kind)
    for kind in KINDS.values()
    if kind.num_wires in (1, 2, 3, 4) and isinstance(kind.num_params, int)
} | {
    "GlobalPhase": lambda w: qml.GlobalPhase(w[0]),
    "GlobalPhase on a wire": lambda w: qml.GlobalPhase(w[0], 1),
    "Identity": lambda w: qml.I([0, 1]),
    "MultiRZ": lambda w: qml.MultiRZ(w[0], [2, 0, 1]),
    "PauliRot": lambda w: qml.PauliRot(w[0], "XIY", [2, 0, 1]),
    "PauliRot of I": lambda w: qml.PauliRot(w[0], "II", [0, 1]),
    "PCPhase": lambda w: qml.PCPhase(w[0], 3, [0, 1]),
    "MultiControlledX": lambda w: qml.MultiControlledX([0, 1, 2], [1, 0], work_wires=[3]),
    "DiagonalQubitUnitary": lambda w: qml.DiagonalQubitUnitary(
        qml.math.exp(1j * w[[0, 1, 2, 0]]), [0, 1]
    ),
    "QubitUnitary": lambda w: qml.QubitUnitary(MATRIX, [1, 0]),
    "QubitUnitary, trained": lambda w: qml.QubitUnitary(qml.U3.compute_matrix(*w), 1),
    "ControlledQubitUnitary": lambda w: qml.ControlledQubitUnitary(MATRIX, [2, 0, 1], [0]),
    "SpecialUnitary": lambda w: qml.SpecialUnitary(w / 4, 1),
    "BlockEncode": lambda w: qml.BlockEncode(np.array([[0.1, 0.2], [0.3, 0.4]]), [0, 1]),
    "IntegerComparator": lambda w: qml.IntegerComparator(2, wires=[0, 1, 2]),
    "evolve": lambda w: qml.evolve(ENERGY, w[0]),
    "exp": lambda w: qml.exp(COMMUTING, 1j * w[0]),
    "prod": lambda w: qml.prod(qml.U1(w[0], 0), qml.GlobalPhase(w[1], 0), qml.SX(1)),
    "TrotterProduct": lambda w: qml.TrotterProduct(ENERGY, w[0], order=2),
    "ApproxTimeEvolution": lambda w: qml.ApproxTimeEvolution(ENERGY, w[0], 1),
    "ArbitraryUnitary": lambda w: qml.ArbitraryUnitary(w, [0]),
    "QFT": lambda w: qml.QFT([0, 1, 2]),
    "GroverOperator": lambda w: qml.GroverOperator([0, 1, 2]),
    "Reflection": lambda w: qml.Reflection(qml.H(0), w[0]),
    "a user's": lambda w: Shifted(0),
}
MODIFIERS = {
    "ctrl": lambda op, wire: qml.ctrl(op, wire),
    "ctrl on 0": lambda op, wire: qml.ctrl(op, wire, control_values=[0]),
    "adjoint": lambda op, _: qml.adjoint(op),
    "square": lambda op, _: qml.pow(op, 2),
    "inverse": lambda op, _: qml.pow(op, -1),
}


def assert_matches(gate, *, trained=True):
    def circuit(angles):
        for wire in range(6):
            qml.RY(0.7 + wire / 3, wire)
            qml.RZ(0.4 + wire / 2, wire)
        gate(angles)
        for wire in range(6):
            qml.RX(1.0, wire)
        return qml.probs(range(6))

    def results(device):
        angles = torch.tensor([0.8, -3.9, 7.3], dtype=torch.float64, requires_grad=trained)
        values = qml.QNode(circuit, qml.device(device))(angles if trained else angles.numpy())
        values = torch.as_tensor(values)
        total = values @ torch.arange(64.0).sin().double() + 0 * angles.sum()
        return values, torch.autograd.grad(total, angles) if trained else ()

    try:
        expected = results("default.qubit")
    except (qml.exceptions.DeviceError, TypeError):  # it fails on some powers
        return
    torch.testing.assert_close(results("qlego.sim"), expected, atol=1e-7, rtol=0)


def test_every_operation_is_listed():
    without_gates = {"Barrier", "Snapshot", "WireCut", "QubitDensityMatrix", "Projector"}
    assert {kind.__name__ for kind in KINDS.values()} - without_gates <= set(OPERATIONS)


@pytest.mark.parametrize("name", OPERATIONS)
def test_a_controlled_operation_keeps_its_phase(name):
    assert_matches(lambda w: qml.ctrl(OPERATIONS[name](w), 4, control_values=[0]))


@given(
    st.sampled_from(sorted(OPERATIONS)),
    st.lists(st.sampled_from(sorted(MODIFIERS)), max_size=2),
    st.booleans(),
)
@example("PhaseShift", ["ctrl", "ctrl"], False)
@example("evolve", ["adjoint", "ctrl"], True)
def test_any_modifiers_of_any_operation_match(name, modifiers, trained):
    def gate(angles):
        operation = OPERATIONS[name](angles)
        for wire, modifier in enumerate(modifiers, 4):
            operation = MODIFIERS[modifier](operation, wire)

    assert_matches(gate, trained=trained)


@pytest.mark.parametrize("trained", [False, True])
@pytest.mark.parametrize("name", ["PhaseShift", "RX", "PauliX", "SWAP"])
def test_a_root_matches(name, trained):
    assert_matches(lambda w: OPERATIONS[name](w[2:]) ** 0.5, trained=trained)
    if not trained:
        assert_matches(lambda w: qml.ctrl(OPERATIONS[name](w[2:]) ** 0.5, 4), trained=False)


@pytest.mark.parametrize(
    ("acted_on", "measured"), [([2, 0], 1), ([1, 0], 2), ([2, 1], 0), (["b", 0], "a"), ([3, 1], 0)]
)
def test_wires_come_in_default_qubits_order(acted_on, measured):
    def circuit():
        for angle, wire in enumerate(acted_on, 1):
            qml.RX(angle, wire)
        return qml.probs(), qml.expval(qml.Z(measured))

    found, expected = (
        qml.QNode(circuit, qml.device(n))()[0] for n in ("qlego.sim", "default.qubit")
    )
    np.testing.assert_allclose(found, expected, atol=1e-12)


def test_a_controlled_evolution_has_its_gradient_in_autograd():
    def circuit(time):
        qml.H(2)
        qml.ctrl(qml.evolve(ENERGY, time), control=2)
        return qml.expval(qml.X(2))

    slope = qml.grad(qml.QNode(circuit, qml.device("qlego.sim")))(qml.numpy.array(0.7))
    theirs = qml.QNode(circuit, qml.device("default.qubit"))
    assert slope == pytest.approx((theirs(0.7001) - theirs(0.6999)) / 0.0002, abs=1e-6)


def test_shadows_and_counts_after_a_measurement_run():
    @qml.qnode(qml.device("qlego.sim", seed=0), shots=3000)
    def shadow():
        qml.X(0)
        return qml.shadow_expval(qml.Z(0), seed=0)

    @qml.qnode(qml.device("qlego.sim"), shots=10)
    def measured():
        qml.X(0)
        qml.cond(qml.measure(0, reset=True), qml.X)(1)
        return qml.counts()

    assert shadow() == pytest.approx(-1, abs=5 * (2 / 3000) ** 0.5)
    assert measured() == {"01": 10}


def test_a_mean_comes_from_the_samples_beside_it():
    @qml.qnode(qml.device("qlego.sim"), shots=101)
    def circuit():
        qml.RY(1.0, 0)
        return qml.sample(qml.X(0)), qml.expval(qml.X(0)), qml.var(qml.X(0))

    samples, mean, variance = circuit()
    assert (mean, variance) == pytest.approx((samples.mean(), samples.var()))
