"""The pickles that release 12a4cc8 wrote give the numbers that they gave then."""

import json
import pickle

import numpy as np
import pytest
import torch

from qlego_core import LegoRegressor, Noise, load
from tests.release import programs
from tests.support import FIXTURES

pytestmark = [
    pytest.mark.usefixtures("no_report"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning"),
]

RELEASE = FIXTURES / "release-12a4cc8"
NUMBERS = json.loads((RELEASE / "numbers.json").read_text())


def unpickled(name):
    return pickle.loads((RELEASE / f"{name}.pickle").read_bytes())


def samples(data):
    if data == "images":
        with np.load(programs.RELEASE / "data/images.npz") as file:
            return file["x"][:12]
    return {"table": programs.table, "dna": programs.dna}.get(data, programs.arrays)()[0][:12]


def assert_as_released(model, released):
    x = samples(released["data"])
    if "probabilities" in released:
        np.testing.assert_allclose(model.predict_proba(x), released["probabilities"], atol=1e-5)
        assert model.predict(x).tolist() == released["predictions"]
    else:
        np.testing.assert_allclose(model.predict(x), released["predictions"], atol=1e-3)


@pytest.mark.parametrize("name", NUMBERS["estimators"])
def test_an_estimator_predicts_as_it_did_and_can_be_stored_again(name):
    model, released = unpickled(name), NUMBERS["estimators"][name]
    assert_as_released(model, released)
    assert_as_released(pickle.loads(pickle.dumps(model)), released)
    if not name.startswith("loaded"):
        model.save("run")
        assert_as_released(load("run"), released)


def test_an_unfitted_estimator_keeps_its_settings():
    settings = {"noise": Noise(readout=0.02), "options": {"head.entangler": "ring"}}
    expected = LegoRegressor(head="dressed", qubits=3, **settings)
    assert unpickled("unfitted").get_params() == expected.get_params()


@pytest.mark.parametrize("name", NUMBERS["layers"])
def test_a_layer_gives_its_values_and_gradients(name, assert_layer_as_released):
    layer = torch.load(RELEASE / f"{name}.pt", weights_only=False)
    assert_layer_as_released(layer, NUMBERS["layers"][name])
