"""One cap for all that a script's model spends, however it is copied or run again."""

import copy
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
import torch
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from qlego_core import LegoClassifier, QlegoError, QuantumLayer, load
from tests.remote.mock import Qpu
from tests.support import blobs

pytestmark = [
    pytest.mark.usefixtures("pauses"),
    pytest.mark.filterwarnings("ignore:The model"),
]

X, Y = blobs(30)
ANGLES = torch.tensor([[0.1, 0.2]])


def estimator(options=None, **given):
    """One prediction of `X` costs $3.50, so the cap allows only one."""
    options = {"backend.max_usd": 5} | (options or {})
    given = {"feature": "raw", "head": "reupload", "qubits": 2, "epochs": 1} | given
    return LegoClassifier(backend="qpu", shots=50, options=options, **given)


def layer(cap=3, **given):
    """One call costs $2.05."""
    given = {"backend": "qpu", "options": {"backend.max_usd": cap}} | given
    return QuantumLayer(2, 1, head="reupload", shots=50, **given).requires_grad_(False)


@pytest.mark.parametrize(
    "copied",
    [
        clone,
        copy.deepcopy,
        lambda model: model,
        lambda model: pickle.loads(pickle.dumps(model)),
        lambda model: clone(make_pipeline(model))[0],
        lambda model: clone(clone(model).set_params(lr=0.5)),
    ],
)
def test_copies_and_refits_of_an_estimator_share_its_cap(cloud, copied):
    model = estimator()
    copied(model).fit(X, Y).predict(X)
    other = copied(model).set_params(qubits=3, random_state=1).fit(X, Y)
    with pytest.raises(QlegoError, match=r"on top of the 3\.5"):
        other.predict(X)
    assert len(cloud.jobs) == 1


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
@pytest.mark.parametrize("loaded", [False, True])
@pytest.mark.usefixtures("no_report")
def test_a_copy_of_a_fitted_model_predicts_under_the_same_cap(cloud, tmp_path, copied, loaded):
    model = estimator().fit(X, Y)
    if loaded:
        model.save(tmp_path / "run")
        model = load(tmp_path / "run", backend="qpu", options={"backend.max_usd": 5})
    assert (copied(model).predict_proba(X) == model.predict_proba(X)).all()
    for spender in (model, copied(model)):
        with pytest.raises(QlegoError, match=r"on top of the 3\.5"):
            spender.predict(X[::-1])
    assert len(cloud.jobs) == 1


def test_an_unseeded_estimator_keeps_its_cap_when_its_script_is_run_again(cloud):
    estimator(random_state=None).fit(X, Y).predict(X)
    with pytest.raises(QlegoError, match=r"on top of the 3\.5"):
        estimator(random_state=None).fit(X, Y).predict(X)


def test_an_argument_at_its_default_names_the_same_work(cloud):
    first = estimator().fit(X, Y).predict_proba(X)
    assert (estimator(layers=4, lr=0.02).fit(X, Y).predict_proba(X) == first).all()
    assert len(cloud.jobs) == 1


def test_other_estimators_have_caps_of_their_own_unless_they_name_one_journal(cloud):
    for layers in (1, 2):
        estimator(layers=layers).fit(X, Y).predict(X)
    estimator({"backend.journal": "thesis"}, layers=3).fit(X, Y).predict(X)
    with pytest.raises(QlegoError, match="thesis"):
        estimator({"backend.journal": "thesis"}, layers=5).fit(X, Y).predict(X)
    with pytest.raises(QlegoError, match="is a name"):
        estimator({"backend.journal": "../thesis"}).fit(X, Y)
    assert len(cloud.jobs) == 3


def test_two_models_that_send_one_job_at_the_same_moment_buy_it_once(cloud, monkeypatch):
    both_searched = threading.Barrier(2)

    def check_open():
        with suppress(threading.BrokenBarrierError):
            both_searched.wait(0.2)

    models = [estimator({"backend.journal": name}).fit(X, Y) for name in ("one", "other")]
    monkeypatch.setattr(cloud, "check_open", check_open)
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda model: model.predict_proba(X), models)
    assert (first == second).all()
    assert len(cloud.jobs) == 1


def test_an_unseeded_layer_finds_its_job_again_and_a_seed_buys_new_shots(cloud):
    weights, values = layer().state_dict(), []
    for seed in (None, None, 7):
        again = layer(cap=7, seed=seed)
        again.load_state_dict(weights)
        values.append((again(ANGLES).tolist(), len(cloud.jobs)))
    assert values[0] == values[1]
    assert len(cloud.jobs) == 2


def test_a_layer_with_random_weights_keeps_its_cap_when_its_script_is_run_again(cloud):
    layer()(ANGLES)
    with pytest.raises(QlegoError, match=r"on top of the 2\.\d"):
        layer()(ANGLES)


def test_layers_on_one_backend_object_each_spend_under_their_own_cap(cloud):
    backend = Qpu()
    poor = layer(backend=backend)
    poor(ANGLES)
    layer(backend=backend, options={"backend.max_usd": 99, "backend.journal": "rich"})(ANGLES + 1)
    for spender, words in ((poor, r"over .*max_usd.: 3}"), (copy.deepcopy(poor), "give a cap")):
        with pytest.raises(QlegoError, match=words):
            spender(ANGLES + 2)


def test_a_primitives_pubs_are_one_job_under_one_cap(cloud):
    plugin = pytest.importorskip("qlego_qiskit")
    flip = pytest.importorskip("qiskit").QuantumCircuit(2)
    flip.x(0)
    flip.measure_all()
    for _ in range(2):
        sampler = plugin.Sampler(backend="qpu", options={"backend.max_usd": 4})
        results = sampler.run([flip, flip], shots=100).result()
        assert [80 < each.data.meas.get_counts()["01"] <= 100 for each in results] == [True, True]
    with pytest.raises(QlegoError, match=r"on top of the 2\.2"):
        sampler.run([flip], shots=10)
    with pytest.raises(QlegoError, match="give a cap"):
        copy.deepcopy(sampler).run([flip])
    assert [len(job.angles) for job in cloud.jobs] == [2]
