"""The device `qlego.sim`, by PennyLane's own suite and beside default.mixed."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pennylane as qml
import pytest
import torch

from qlego_core import QlegoError

INPUTS = np.array([[0.3, 0.9, 0.5], [1.2, 0.1, 0.7]])
WEIGHTS = np.random.default_rng(0).random((1, 3, 3))


@pytest.fixture
def jax():
    jax = pytest.importorskip("jax")
    with jax.experimental.enable_x64():
        yield jax


def model(inputs, weights):
    qml.AngleEmbedding(inputs, range(3))
    qml.StronglyEntanglingLayers(weights, range(3))
    return qml.expval(qml.Z(0) @ qml.X(2)), qml.var(qml.Y(1)), qml.probs([2, 0])


def test_pennylanes_suite_passes():
    pytest.importorskip("flaky")
    pytest.importorskip("pytest_mock")
    suite = Path(qml.devices.__file__).with_name("tests")
    flags = ["--device", "qlego.sim", "--shots", "None", "-q", "-p", "no:cacheprovider"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", suite, *flags], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-4000:]


def gradients(circuit, interface, jax=None):
    def loss(*arguments):
        mean, variance, probabilities = circuit(*arguments)
        return (mean + 2 * variance + 3 * probabilities[..., 1]).sum()

    if interface == "torch":
        leaves = [torch.tensor(each, requires_grad=True) for each in (INPUTS, WEIGHTS)]
        return torch.autograd.grad(loss(*leaves), leaves)
    if interface == "autograd":
        return qml.grad(loss)(qml.numpy.array(INPUTS), qml.numpy.array(WEIGHTS))
    gradient = jax.grad(loss, (0, 1))
    arrays = jax.numpy.array(INPUTS), jax.numpy.array(WEIGHTS)
    return (jax.jit(gradient) if interface == "jit" else gradient)(*arrays)


@pytest.mark.parametrize(
    ("interface", "how"),
    [
        ("torch", {}),
        ("torch", {"diff_method": "adjoint"}),
        ("autograd", {}),
        ("autograd", {"diff_method": "parameter-shift"}),
        ("jax", {"diff_method": "device", "device_vjp": True}),
        ("jit", {}),
    ],
)
def test_a_batch_has_its_gradient_in_every_interface(interface, how, request):
    jax = request.getfixturevalue("jax") if interface in ("jax", "jit") else None
    found = gradients(qml.QNode(model, qml.device("qlego.sim", wires=3), **how), interface, jax)
    expected = gradients(qml.QNode(model, qml.device("default.qubit")), "torch")
    for pair in zip(found, expected, strict=True):
        np.testing.assert_allclose(*pair, atol=1e-9)


def test_jax_has_the_hessian_of_each_sample_under_vmap(jax):
    ours, theirs = (qml.QNode(model, qml.device(name)) for name in ("qlego.sim", "default.qubit"))
    found = jax.jit(jax.vmap(jax.hessian(lambda inputs: ours(inputs, WEIGHTS)[1])))(INPUTS)
    expected = qml.jacobian(qml.grad(lambda inputs: theirs(inputs, WEIGHTS)[1]))
    np.testing.assert_allclose(found[1], expected(qml.numpy.array(INPUTS[1])), atol=1e-9)


def test_jax_differentiates_twice_with_shots_and_samples_under_jit(jax):
    @qml.qnode(qml.device("qlego.sim", seed=0), shots=10_000)
    def circuit(angle):
        qml.RX(angle, 0)
        return qml.expval(qml.Z(0)), qml.sample(qml.Z(0))

    second = jax.jit(jax.hessian(lambda angle: circuit(angle)[0]))(0.5)
    assert 0 < abs(second + np.cos(0.5)) < 5 / 10_000**0.5
    samples = jax.jit(jax.vmap(circuit))(np.array([0, np.pi]))[1]
    assert samples.mean(axis=1).tolist() == [1, -1]


def test_a_kernel_under_vmap_alone_is_one_compiled_program(jax):
    def overlap(first, second):
        qml.IQPEmbedding(first, range(3), n_repeats=2)
        qml.adjoint(qml.IQPEmbedding(second, range(3), n_repeats=2))
        return qml.probs()

    ours, theirs = (qml.QNode(overlap, qml.device(name)) for name in ("qlego.sim", "default.qubit"))
    for pairs in np.random.default_rng(0).random((2, 2, 250, 3)):
        np.testing.assert_allclose(jax.vmap(ours)(*pairs), theirs(*pairs), atol=1e-9)


CHANNELS = [
    qml.AmplitudeDamping(0.2, 0),
    qml.GeneralizedAmplitudeDamping(0.2, 0.3, 1),
    qml.PhaseDamping(0.2, 2),
    qml.DepolarizingChannel(0.1, 0),
    qml.BitFlip(0.1, 1),
    qml.PhaseFlip(0.1, 2),
    qml.ResetError(0.1, 0.2, 0),
    qml.PauliError("XY", 0.2, [2, 0]),
    qml.ThermalRelaxationError(0.1, 1.2, 1.3, 0.2, 1),
    qml.QubitChannel([0.6 * np.eye(4), 0.8 * qml.CNOT.compute_matrix()], [1, 0]),
    qml.QubitDensityMatrix(np.array([[0.7, 0.2j], [-0.2j, 0.3]]), 1),
]


@pytest.mark.parametrize("channel", CHANNELS, ids=lambda channel: channel.name)
def test_a_channel_matches_default_mixed(channel):
    def noisy(inputs, weights):
        qml.StronglyEntanglingLayers(weights, range(3))
        qml.apply(channel)
        return model(inputs, weights)

    devices = (qml.device(name, wires=3) for name in ("qlego.sim", "default.mixed"))
    torch.testing.assert_close(*(gradients(qml.QNode(noisy, d), "torch") for d in devices))


def test_a_channels_strength_is_trained_by_shifts(jax):
    @qml.qnode(qml.device("qlego.sim", wires=1))
    def circuit(chance):
        qml.BitFlip(chance, 0)
        qml.BitFlip(chance, 0)
        return qml.expval(qml.Z(0))

    assert qml.grad(circuit)(qml.numpy.array(0.2)) == pytest.approx(-4 * (1 - 2 * 0.2))
    assert jax.grad(jax.grad(circuit))(0.2) == pytest.approx(8)


def test_what_has_no_gates_runs_on_pennylanes_own_device():
    @qml.qnode(qml.device("qlego.sim", wires=2))
    def circuit():
        qml.H(0)
        qml.CNOT([0, 1])
        qml.measure(0, postselect=1)
        return qml.expval(qml.Z(1))

    assert circuit() == pytest.approx(-1)


def test_the_devices_noise_follows_each_gate():
    @qml.qnode(qml.device("qlego.sim", wires=1, noise="damping=0.1"))
    def circuit():
        qml.X(0)
        return qml.probs()

    np.testing.assert_allclose(circuit(), [0.1, 0.9])


def test_shots_are_joint_seeded_and_may_be_a_vector():
    def draws(seed):
        @qml.set_shots([50, 400])
        @qml.qnode(qml.device("qlego.sim", wires=2, seed=seed))
        def bell():
            qml.H(0)
            qml.CNOT([0, 1])
            return qml.sample(qml.X(0)), qml.sample(qml.X(1)), qml.counts(), qml.expval(qml.Z(0))

        return bell()

    for shots, (first, second, counts, mean) in zip((50, 400), draws(1), strict=True):
        assert first.shape == (shots,)
        np.testing.assert_array_equal(first, second)
        assert set(counts) == {"00", "11"}
        assert sum(counts.values()) == shots
        assert abs(mean) < 5 / shots**0.5
    np.testing.assert_array_equal(draws(1)[1][0], first)
    assert (draws(2)[1][0] != first).any()


def test_mid_circuit_measurements_match():
    def circuit(angle):
        qml.RY(angle, 0)
        first = qml.measure(0, reset=True)
        qml.RX(angle, 0)
        second = qml.measure(0)
        qml.cond(first & ~second, qml.RX, qml.RY)(angle, 1)
        return qml.expval(first + 2 * second), qml.probs(op=[first, second]), qml.probs([1, 0])

    found, expected = (
        qml.QNode(circuit, qml.device(n))(0.7) for n in ("qlego.sim", "default.qubit")
    )
    np.testing.assert_allclose(np.hstack(found), np.hstack(expected), atol=1e-9)


@pytest.mark.parametrize(
    ("gate", "words"),
    [
        (lambda: qml.measure(0, postselect=1), "Postselection"),
        (lambda: qml.Displacement(0.1, 0, 0), "Displacement is not supported"),
        (lambda: qml.QubitUnitary(torch.eye(4, requires_grad=True), [0, 1]), "trained"),
    ],
)
def test_a_refusal_is_an_error_of_both_libraries(gate, words):
    device = qml.device("qlego.sim", wires=2, noise="readout=0.1")
    circuit = qml.QNode(lambda: (gate(), qml.probs())[1], device)
    with pytest.raises(qml.exceptions.DeviceError, match=words) as caught:
        circuit()
    assert isinstance(caught.value, QlegoError)
