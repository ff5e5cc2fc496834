import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from qlego_core import Circuit, Gate, LegoClassifier, Noise, Pauli, QuantumLayer, Request, Slot
from qlego_core.circuit.lightcone import live_angles
from qlego_core.execution.shifts import parameter_shift
from qlego_core.simulator.backend import Simulator
from tests.support import OnlyRuns, blobs


@st.composite
def circuits(draw, qubits=3):
    """Any gates, with slots that repeat, scale and shift, and any observables."""
    slots = st.builds(
        Slot,
        st.integers(0, 2),
        shared=st.booleans(),
        scale=st.sampled_from([1.0, -2.0, 0.5]),
        offset=st.sampled_from([0.0, 0.7]),
    )
    wires = st.permutations(range(qubits))
    gate = st.one_of(
        st.builds(Gate, st.sampled_from(["RX", "RY", "RZ"]), wires.map(lambda w: w[:1]), slots),
        st.builds(Gate, st.sampled_from(["H", "S", "X"]), wires.map(lambda w: w[:1])),
        st.builds(Gate, st.sampled_from(["CNOT", "CZ"]), wires.map(lambda w: w[:2])),
    )
    start = [Gate("RY", (u,), Slot(u)) for u in range(qubits)]
    letters = draw(st.text("XYZ", min_size=1, max_size=2))
    observable = Pauli(letters, draw(wires)[: len(letters)])
    gates = start + draw(st.lists(gate, min_size=4, max_size=16))
    return Circuit(qubits, gates, (observable,), shared_slots=3)


@given(circuits(), st.sampled_from(["none", "damping=0.2,two_qubit=0.1,readout=0.05"]))
def test_shifting_only_live_angles_gives_the_exact_gradient_of_any_circuit(circuit, noise):
    random = np.random.RandomState(0)
    request = Request(circuit, random.rand(2, 3), random.rand(3), noise=Noise.parse(noise))
    cotangent = random.rand(2, 1)
    columns = np.flatnonzero(live_angles(circuit))
    values, pullback = parameter_shift(Simulator(), request, columns)
    exact_values, exact_pullback = Simulator().run_with_vjp(request)
    np.testing.assert_allclose(values, exact_values, atol=1e-10)
    for shifted, exact in zip(pullback(cotangent), exact_pullback(cotangent), strict=True):
        np.testing.assert_allclose(shifted, exact, atol=1e-10)


def test_angles_that_cannot_affect_the_output_are_not_shifted():
    gates = [Gate(name, (u,), Slot(0, shared=True)) for u in (0, 1) for name in ("RX", "RZ")]
    circuit = Circuit(2, [*gates, Gate("CNOT", (0, 1))], (Pauli("Z", (0,)),))
    assert live_angles(circuit) == (True, False, False, False)


def gradients(layer, angles):
    angles = angles.clone().requires_grad_()
    (layer(angles) * torch.arange(1, 5)).sum().backward()
    return torch.cat([angles.grad.flatten(), *(p.grad.flatten() for p in layer.parameters())])


def layer_with(**settings):
    return QuantumLayer(4, 2, head="reupload", seed=1, dtype=torch.float64, **settings)


@pytest.mark.parametrize("batch", [1, 4, 7])
@pytest.mark.parametrize("gradient", ["parameter-shift", "twin", "offline"])
def test_each_gradient_method_equals_the_exact_gradient(batch, gradient):
    angles = torch.rand(batch, 4, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    layer = layer_with(backend=OnlyRuns(), gradient=gradient)
    torch.testing.assert_close(gradients(layer, angles), gradients(layer_with(), angles))


def test_spsa_points_along_the_exact_gradient_on_average():
    angles = torch.full((4000, 4), 0.8, dtype=torch.float64)
    estimate, exact = layer_with(gradient="spsa"), layer_with()
    gradients(estimate, angles), gradients(exact, angles)
    pair = (layer.weights.grad.flatten() for layer in (estimate, exact))
    assert torch.cosine_similarity(*pair, dim=0) > 0.98


@pytest.mark.parametrize("gradient", ["parameter-shift", "spsa", "twin"])
def test_a_backend_with_only_run_trains_on_one_request_a_step_as_planned(gradient):
    x, y = blobs(50)
    backend = OnlyRuns()
    model = LegoClassifier(
        feature="raw", head="reupload", backend=backend, qubits=3, layers=1, epochs=3,
        batch_size=10, lr=0.1, gradient=gradient,
    ).fit(x, y)  # fmt: skip
    rows = {"parameter-shift": 19, "spsa": 3, "twin": 1}[gradient]
    assert [len(r.per_sample) for r in backend.requests] == 3 * (4 * [10 * rows] + [10])
    assert len({request.circuit.unshared for request in backend.requests}) == 1
    assert model.history_[-1]["train_loss"] < model.history_[0]["train_loss"]


@pytest.mark.parametrize(
    "setting", [{"noise": "readout=0.1"}, {"shots": 10}, {"gradient": "exact"}], ids=str
)
def test_what_a_backend_cannot_honour_is_refused(setting):
    with pytest.raises(ValueError, match="The backend OnlyRuns"):
        layer_with(backend=OnlyRuns(), **setting)
