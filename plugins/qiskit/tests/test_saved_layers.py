"""The layers that release 12a4cc8 saved."""

import json
from pathlib import Path

import pytest
import torch
from qiskit.circuit.library import real_amplitudes, zz_feature_map
from qiskit.quantum_info import SparsePauliOp

from qlego_qiskit import TorchLayer

RELEASE = Path(__file__).with_name("release-12a4cc8")
NUMBERS = json.loads((RELEASE / "numbers.json").read_text())


@pytest.mark.parametrize("name", NUMBERS)
def test_a_saved_layer_gives_its_values_and_gradients(name, assert_layer_as_released):
    layer = torch.load(RELEASE / f"{name}.pt", weights_only=False)
    assert type(layer) is TorchLayer
    assert_layer_as_released(layer, NUMBERS[name])


def test_a_saved_state_dict_fits_a_new_layer(assert_layer_as_released):
    encoding, ansatz = zz_feature_map(3), real_amplitudes(3, reps=1)
    layer = TorchLayer(
        encoding.compose(ansatz),
        input_params=encoding.parameters,
        weight_params=ansatz.parameters,
        observables=[SparsePauliOp("IIZ"), SparsePauliOp("XXI")],
    )
    layer.load_state_dict(torch.load(RELEASE / "exact-weights.pt"))
    assert_layer_as_released(layer, NUMBERS["exact"])
