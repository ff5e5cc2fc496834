"""The layers that release 12a4cc8 saved."""

import json
from pathlib import Path

import pytest
import torch

from qlego_pennylane import TorchLayer

RELEASE = Path(__file__).with_name("release-12a4cc8")
NUMBERS = json.loads((RELEASE / "numbers.json").read_text())


@pytest.fixture(autouse=True)
def _their_module(monkeypatch):
    monkeypatch.syspath_prepend(RELEASE)


@pytest.mark.parametrize("name", NUMBERS)
def test_a_saved_layer_gives_its_values_and_gradients(name, assert_layer_as_released):
    layer = torch.load(RELEASE / f"{name}.pt", weights_only=False)
    assert type(layer) is TorchLayer
    assert_layer_as_released(layer, NUMBERS[name])


def test_a_saved_state_dict_fits_a_new_layer(assert_layer_as_released):
    from saved_circuits import decorated

    layer = TorchLayer(decorated, {"weights": (2, 3, 3)})
    layer.load_state_dict(torch.load(RELEASE / "decorated-weights.pt"))
    assert_layer_as_released(layer, NUMBERS["decorated"])
