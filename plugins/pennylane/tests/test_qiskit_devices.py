"""pennylane-qiskit's local devices, where the extra `qiskit` is installed."""

from importlib.util import find_spec

import pytest
import torch

from qlego_core import QlegoError, QuantumLayer

INSTALLED = find_spec("pennylane_qiskit") is not None
ANGLES = torch.tensor([[0.4, 1.9]] * 2)


def layer(device, shots):
    options = {"backend.device": device}
    return QuantumLayer(2, 1, backend="pennylane", shots=shots, seed=0, options=options)


@pytest.mark.skipif(not INSTALLED, reason="pennylane-qiskit is not installed")
@pytest.mark.parametrize("device", ["qiskit.aer", "qiskit.basicsim"])
def test_they_sample_sims_values_and_gradients_from_a_seed(device):
    found = []
    for each in (layer(device, 2500), layer(device, 2500), QuantumLayer(2, 1, seed=0)):
        values = each(ANGLES)
        found.append([values, *torch.autograd.grad(values.mean(), each.weights)])
    torch.testing.assert_close(found[0], found[1], atol=0, rtol=0)
    torch.testing.assert_close(found[0], found[2], atol=4 / 2500**0.5, rtol=0)
    assert not torch.equal(*found[0][0])


def test_a_refusal_says_what_is_missing():
    with pytest.raises(QlegoError, match="only samples" if INSTALLED else "extra qiskit"):
        layer("qiskit.aer", None)
