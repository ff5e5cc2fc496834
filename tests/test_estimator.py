import pickle
import random

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from qlego_core import FeatureBlock, LegoClassifier, QlegoError, QlegoWarning, load
from qlego_core.blocks.reupload import Reupload
from tests.support import blobs


def small(**changes):
    settings = {"feature": "raw", "head": "reupload", "qubits": 4, "layers": 2, "epochs": 6}
    return LegoClassifier(**settings | {"lr": 0.1} | changes)


@pytest.mark.filterwarnings("ignore::qlego_core.QlegoWarning")
@parametrize_with_checks(
    [LegoClassifier(epochs=5, lr=0.1)],
    # As for scikit-learn's own SGDClassifier: a weight scales a loss, and a copy takes a step.
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{form}_data": "training is stochastic"
        for form in ("dense", "sparse")
    },
)
def test_scikit_learn_accepts_it(estimator, check):
    check(estimator)


def test_it_works_in_a_pipeline_under_a_grid_search():
    x, y = blobs()
    grid = {"legoclassifier__head": ["reupload", "linear"]}
    search = GridSearchCV(make_pipeline(StandardScaler(), small()), grid, cv=2).fit(x, y)
    assert search.cv_results_["mean_test_score"].min() > 0.9


def test_every_form_of_the_same_numbers_gives_the_same_probabilities():
    x, y = blobs()
    x = np.round(10 * x)
    forms = [x, x.astype(np.float32), x.astype(int), pd.DataFrame(x, columns=[*"abc"]), x.tolist()]
    first, *others = (small().fit(form, y).predict_proba(form) for form in forms)
    for other in others:
        np.testing.assert_array_equal(other, first)


@pytest.mark.parametrize("labels", [("no", "yes"), (False, True), (-1, 1), (3, 7)], ids=str)
def test_labels_come_back_as_given(labels, tmp_path):
    x, classes = blobs()
    y = np.array(labels)[1 - classes]
    model = small().fit(x, y)
    model.save(tmp_path)
    for fitted in (model, load(tmp_path)):
        assert fitted.classes_.tolist() == list(labels)
        assert fitted.predict(x).dtype == y.dtype
        assert (fitted.classes_[fitted.predict_proba(x).argmax(axis=1)] == y).mean() > 0.9


def test_several_labels_a_sample_are_refused():
    x, y = blobs()
    with pytest.raises(ValueError, match="1d array"):
        small().fit(x, np.stack([y, 1 - y, y], axis=1))


@pytest.mark.parametrize("classes", [3, 4, 10])
def test_many_classes_train_even_with_fewer_qubits(classes):
    x, y = blobs(300, classes, columns=6)
    assert small(qubits=6, epochs=12).fit(x, y).score(x, y) > 0.85


def test_a_fixed_readout_with_more_classes_than_qubits_is_refused():
    with pytest.raises(
        QlegoError, match=r'5 outputs, .* has 4. Use options={"head.readout": "linear"}'
    ):
        small(options={"head.readout": "pooled"}).fit(*blobs(classes=5))


def test_the_first_qubits_readout_warns_of_what_it_cannot_see():
    with pytest.warns(QlegoWarning, match="only 3 of the 8 qubits"):
        small(qubits=8, epochs=1, options={"head.readout": "first"}).fit(*blobs())


def test_label_sorted_data_trains_one_sample_at_a_time():
    x, y = blobs(40)
    order = np.argsort(y)
    assert small(batch_size=1, epochs=2, lr=0.02).fit(x[order], y[order]).score(x, y) > 0.9


def test_a_rare_class_is_not_ignored():
    noise = np.random.RandomState(0).standard_normal((1000, 2))
    y = (np.arange(1000) < 30).astype(int)
    predicted = small().fit(noise + y[:, None], y).predict(noise + y[:, None])
    assert predicted[y == 1].mean() > 0.5


@pytest.mark.parametrize(("asked", "steps"), [(None, 9), (32, 26)])
def test_the_default_batch_holds_about_one_sample_of_a_rare_class(asked, steps):
    y = np.arange(1010) < 10
    x = np.random.RandomState(0).standard_normal((len(y), 2))
    # Of the 808 training samples 8 are rare, so the default batch is 100.
    history = small(batch_size=asked, epochs=1).fit(x, y).history_
    assert history[0]["steps"] == steps


def test_zero_rows_and_constant_columns_stay_finite_under_noise():
    x, y = blobs()
    x[:, 1], x[:3] = 7.0, 0.0
    x = np.c_[x, np.zeros(len(x))]
    model = small(noise="damping=0.05,depolarizing=0.01").fit(x, y)
    assert np.isfinite(model.predict_proba(x)).all()
    assert model.score(x, y) > 0.9


def test_nan_in_an_array_is_reported_by_row():
    x, y = blobs()
    x[17, 1] = np.nan
    with pytest.raises(ValueError, match=r"NaN.*17|17.*NaN"):
        small().fit(x, y)


def test_one_seed_fixes_everything_and_global_generators_are_untouched():
    def states():
        return pickle.dumps(
            (random.getstate(), np.random.get_state(), torch.get_rng_state().numpy())
        )

    x, y = blobs()
    before = states()
    first, again, other = (
        small(shots=64, random_state=seed).fit(x, y).predict_proba(x) for seed in (3, 3, 4)
    )
    assert states() == before
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


class Counting(FeatureBlock):
    seen = 0

    def transform(self, x):
        Counting.seen += len(x)
        return x


def test_the_frozen_block_sees_each_sample_once():
    Counting.seen = 0
    small(feature=Counting()).fit(*blobs(90))
    assert Counting.seen == 90


def test_a_torch_module_serves_frozen_and_its_run_is_checked_by_hash(tmp_path):
    def network():
        return torch.nn.Sequential(
            torch.nn.Linear(3, 8), torch.nn.BatchNorm1d(8), torch.nn.Dropout()
        )

    x, y = blobs()
    module = network()
    before = {name: tensor.clone() for name, tensor in module.state_dict().items()}
    model = small(feature=module).fit(x, y)
    torch.testing.assert_close(module.state_dict(), before, atol=0, rtol=0)
    np.testing.assert_allclose(model.predict_proba(x[:1]), model.predict_proba(x)[:1], atol=1e-5)
    model.save(tmp_path)
    loaded = load(tmp_path, blocks={"feature": module})
    np.testing.assert_array_equal(loaded.predict_proba(x), model.predict_proba(x))
    with pytest.raises(QlegoError, match="weights differ"):
        load(tmp_path, blocks={"feature": network()})
    with pytest.raises(QlegoError, match="passed as a Python object"):
        load(tmp_path)


class Stepped(Reupload):
    def forward(self, features, angles):
        uploads, weights = super().forward(features, angles)
        return uploads, weights.sign()


class Exploding(Reupload):
    def forward(self, features, angles):
        uploads, weights = super().forward(features, angles)
        return uploads, weights + (0 * weights).sqrt()


def test_parameters_that_do_not_move_are_reported_in_the_first_epoch():
    with pytest.warns(QlegoWarning, match=r"\(head\.weights\) didn't move in the first epoch"):
        small(head=Stepped(), epochs=1).fit(*blobs())


def test_a_nan_stops_training():
    with pytest.raises(QlegoError, match="NaN or infinite in epoch 1"):
        small(head=Exploding()).fit(*blobs())


def test_a_class_too_small_to_learn_is_named_and_spoils_nothing():
    random = np.random.RandomState(0)
    y = np.repeat([0, 1, 2], [149, 148, 3])
    x = random.standard_normal((300, 3)) + 3 * (y == 1)[:, None]
    with pytest.warns(QlegoWarning, match="the class 2 is too small to learn or to score"):
        model = small().fit(x, y)
    assert model.score(x, y) > 0.95


def test_a_backbone_that_returns_a_list_is_refused():
    class Stages(torch.nn.Module):
        def forward(self, x):
            return [x, x]

    with pytest.raises(QlegoError, match="must return one tensor, not a list"):
        small(feature=Stages()).fit(*blobs())
