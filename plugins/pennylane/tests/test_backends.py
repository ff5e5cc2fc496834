import pytest
import torch

from qlego_core import QlegoError, QuantumLayer
from qlego_core.conformance import checks_for

NOISE = "depolarizing=0.02,dephasing=0.03,damping=0.1,two_qubit=0.05,readout=0.04"
LIGHTNING = {"backend.device": "lightning.qubit"}


def values_and_gradients(qubits=3, **how):
    layer = QuantumLayer(qubits, 2, seed=0, **how)
    angles = torch.linspace(0, 3, 5 * qubits).reshape(5, qubits).requires_grad_()
    values = layer(angles)
    return values, *torch.autograd.grad(values.exp().sum(), (angles, layer.weights))


@pytest.mark.parametrize(
    "check",
    checks_for("pennylane") + checks_for("pennylane", options=LIGHTNING) + checks_for("aer"),
    ids=str,
)
def test_it_conforms(check):
    check()


@pytest.mark.parametrize("backend", ["pennylane", "aer"])
def test_noisy_values_and_gradients_are_sims(backend):
    found = values_and_gradients(backend=backend, noise=NOISE)
    torch.testing.assert_close(found, values_and_gradients(noise=NOISE), atol=1e-4, rtol=0)


def test_a_batch_beyond_the_budget_is_split_to_the_same_result():
    found = values_and_gradients(
        backend="pennylane", options={"backend.memory_gb": 0.001}, qubits=7
    )
    torch.testing.assert_close(found, values_and_gradients(qubits=7), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("how", "words"),
    [
        ({"options": LIGHTNING, "noise": NOISE}, "noise"),
        ({"options": {"backend.device": "qiskit.remote"}}, "is billed"),
        ({"options": {"backend.device": "braket.aws.qubit"}}, "is billed"),
        ({"options": {"backend.device": "defualt.qubit"}}, "Did you mean 'default.qubit'"),
        ({"qubits": 20, "noise": NOISE}, "backend.memory_gb"),
    ],
)
def test_what_it_cannot_honour_is_refused(how, words):
    with pytest.raises(QlegoError, match=words):
        values_and_gradients(backend="pennylane", **how)
