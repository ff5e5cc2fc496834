"""Past 20 qubits, the defaults keep every qubit in use."""

import numpy as np
import pytest

from qlego_core import LegoClassifier, QlegoWarning
from tests.support import blobs, qlego_json, write_blobs

pytest.importorskip("qlego_pennylane")


@pytest.mark.filterwarnings("error::qlego_core.QlegoWarning")
@pytest.mark.parametrize("layers", [2, 3, 4, 5])
def test_every_output_of_a_wide_chain_starts_out_alive(layers):
    x, y = blobs(100, classes=4, columns=80)
    model = LegoClassifier(qubits=80, layers=layers, epochs=3).fit(x, y)
    assert (model.embed(x).shape[1], model.score(x, y) > 0.5) == (80, True)
    assert np.median(model.expectations(x).std(axis=0)) > 0.05


@pytest.mark.filterwarnings("ignore:The model")
def test_a_wide_circuit_whose_outputs_vanish_says_so():
    with pytest.warns(QlegoWarning, match=r"Only \d+ of the circuit's 80 outputs vary"):
        LegoClassifier(qubits=80, layers=1, epochs=1).fit(*blobs(100, columns=80))


@pytest.mark.parametrize(
    ("flags", "qubits"),
    [([], 60), (["--set", "head.entangler=ring"], 20), (["--backend", "pennylane"], 20)],
)
def test_the_default_width_follows_the_classes_where_it_can_run(flags, qubits, tmp_path):
    data = write_blobs(tmp_path / "many.npz", samples=300, classes=30, columns=70)
    assert qlego_json("assemble", "--data", data, "--dry-run", *flags)["qubits"] == qubits


def test_a_wide_dressed_circuit_learns_at_its_default_rate():
    y = np.arange(1800) % 60
    random = np.random.default_rng(0)
    x = 0.6 * random.normal(size=(60, 200))[y] + random.normal(size=(1800, 200))
    model = LegoClassifier(head="dressed", epochs=8).fit(x[:1500], y[:1500])
    assert model.score(x[1500:], y[1500:]) > 0.8
