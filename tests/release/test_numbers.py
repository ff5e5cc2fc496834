"""The same seed gives the numbers that it gave in release 0.1.0, and its pickles still work."""

import pickle

import numpy as np
import pytest
import torch
from sklearn.base import clone

from qlego_core import LegoClassifier, QuantumLayer, load
from tests.release import programs
from tests.release.programs import RELEASE, SAME_FUNCTION, SAME_TRAINING

pytestmark = [
    pytest.mark.usefixtures("no_report"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning"),
]

NUMBERS = programs.recorded("numbers")


def assert_same(found, released, tolerance):
    for name, values in released.items():
        assert np.array(found[name]) == pytest.approx(np.array(values), **tolerance), name


def assert_same_layer(layer, name):
    """The release drew each output's shots apart, so those agree only within their noise."""
    found, released = programs.layer_numbers(layer), dict(NUMBERS["layer"][name])
    if shots := programs.LAYERS[name].get("shots"):
        assert_same(found, {"output": released.pop("output")}, {"abs": 4 * (2 / shots) ** 0.5})
    assert_same(found, released, SAME_FUNCTION)


def unpickled(name):
    return pickle.loads((RELEASE / f"pickles/{name}.pickle").read_bytes())


@pytest.mark.parametrize("name", programs.CLASSIFIERS)
def test_fit(name):
    model, x, y = programs.classifier(name)
    assert_same(programs.fitted_numbers(model.fit(x, y), x), NUMBERS["fit"][name], SAME_TRAINING)


@pytest.mark.parametrize("name", programs.ASSEMBLIES)
def test_assemble(name):
    assert_same(programs.assembled_numbers(name), NUMBERS["assemble"][name], SAME_TRAINING)


@pytest.mark.parametrize("name", programs.LAYERS)
def test_a_new_layer(name):
    assert_same_layer(programs.layer(name), name)


@pytest.mark.parametrize("name", programs.CLASSIFIERS)
def test_a_pickled_classifier_predicts_and_saves(name):
    model, (_, x, y) = unpickled(f"classifier-{name}"), programs.classifier(name)
    assert type(model) is LegoClassifier
    assert_same(programs.fitted_numbers(model, x), NUMBERS["fit"][name], SAME_FUNCTION)
    assert list(model.classes_) == sorted(set(y))
    assert model.score(x, y) == np.mean(model.predict(x) == y)
    model.save("run")
    blocks = {"feature": programs.network()} if name == "module" else None
    for copy in load("run", blocks=blocks), pickle.loads(pickle.dumps(model)):
        assert copy.predict_proba(x) == pytest.approx(model.predict_proba(x), **SAME_FUNCTION)


@pytest.mark.parametrize("name", ["vqc", "noisy", "mlp", "module"])
def test_a_pickled_classifier_clones_and_fits_again(name):
    model, (new, x, y) = unpickled(f"classifier-{name}"), programs.classifier(name)
    if model.head == "vqc":
        model.set_params(head__start="random")
    assert repr(model.get_params()) == repr(new.get_params())
    assert repr(model) == repr(new)
    for again in clone(model), model:
        numbers = programs.fitted_numbers(again.fit(x, y), x)
        assert_same(numbers, NUMBERS["fit"][name], SAME_TRAINING)


@pytest.mark.parametrize("name", ["vqc", "noisy"])
def test_a_pickled_result_of_load_predicts(name):
    model, (_, x, y) = unpickled(f"loaded-{name}"), programs.classifier(name)
    released = np.array(NUMBERS["fit"][name]["probabilities"])
    assert model.predict_proba(x[:6]) == pytest.approx(released, **SAME_FUNCTION)
    assert list(model.predict(x[:6])) == list(np.unique(y)[released.argmax(axis=1)])
    assert model.feature_block.parameter_count() >= 0


@pytest.mark.parametrize("name", programs.LAYERS)
def test_a_saved_layer_runs_and_differentiates(name):
    layer = torch.load(RELEASE / f"pickles/layer-{name}.pt", weights_only=False)
    assert type(layer) is QuantumLayer
    assert "qubits=3, layers=2" in repr(layer)
    assert_same_layer(layer, name)


@pytest.mark.parametrize("name", ["vqc", "noisy", "uneven", "shifted"])
def test_a_saved_state_dict_fits_a_new_layer(name):
    layer = programs.layer(name, seed=4)
    layer.load_state_dict(torch.load(RELEASE / f"pickles/weights-{name}.pt"))
    assert_same(programs.layer_numbers(layer), NUMBERS["layer"][name], SAME_FUNCTION)
