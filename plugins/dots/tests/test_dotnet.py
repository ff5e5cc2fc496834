import itertools

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from qlego_core import BlockState, Dataset, FitContext, LegoClassifier, QlegoError, load
from qlego_core.conformance import checks_for
from qlego_dots import varied as generator
from qlego_dots.block import DotNet
from qlego_dots.chance import Chance
from qlego_dots.device import Plane, draw_device
from qlego_dots.varied import varied


@pytest.fixture(scope="module")
def diagrams():
    return varied(None).x[np.arange(160)]


@pytest.fixture(scope="module")
def block(diagrams):
    block = DotNet(steps=2)
    data = Dataset(kind="image", x=diagrams, y=np.arange(160) % 2)
    block.fit(data, FitContext(width=4, seed=0))
    return block


@pytest.mark.parametrize("check", checks_for("dotnet", options={"feature.steps": 2}), ids=str)
def test_it_conforms(check):
    check()


def test_the_lines_are_where_the_constant_interaction_model_changes_its_charge():
    """Against a search for the state of least energy. Rounding and latching are drawn as absent."""

    class Plain(Chance):
        def of(self, probability):
            return probability == 0.5

    for seed in range(5):
        device = draw_device(Plain().restart(seed), Plane.of(40, 40), True, 12)
        coupling = (1 - 2 * device.zigzag) / (1 + 2 * device.zigzag)
        q = np.stack([device.total + device.detuning, device.total - device.detuning]) / 2
        states = np.array(list(itertools.product(range(-12, 13), repeat=2)))
        first, second = np.moveaxis(states[..., None, None] - q, 1, 0)
        energy = first**2 / 2 + second**2 / 2 + coupling * first * second
        electrons = device.number[0] + (device.past > 0).sum(axis=0)
        assert (electrons == states.sum(axis=1)[energy.argmin(axis=0)]).mean() > 0.998


def test_a_seed_gives_the_same_finite_diagrams_in_every_release(monkeypatch, diagrams):
    monkeypatch.setattr(generator, "COUNT", 6)
    data = varied(0)
    assert (data.x.shape, data.y.tolist()) == ((6, 1, 50, 50), [0, 1] * 3)
    pinned = [0.837, 0.606, 0.525, 0.706, 0.712, 0.813]
    np.testing.assert_allclose(np.abs(data.x).mean(axis=(1, 2, 3)), pinned, atol=2e-3)
    np.testing.assert_allclose(diagrams.std(axis=(1, 2, 3)), 1, atol=1e-3)
    assert not np.allclose(data.x, varied(1).x)
    assert not np.allclose(data.x, diagrams[:6])


def test_the_mixed_set_is_as_fixed(monkeypatch):
    monkeypatch.setattr(generator, "COUNT", 6)
    pinned = [0.488, 0.82, 0.75, 0.702, 0.703, 0.609]
    np.testing.assert_allclose(np.abs(generator.mixed(0).x).mean(axis=(1, 2, 3)), pinned, atol=2e-3)


def test_a_short_training_tells_new_single_dots_from_double():
    source, block = varied(None), DotNet(steps=90)
    block.fit(source.take(np.arange(1500)), FitContext(width=4, seed=0))
    new = source.take(np.arange(2000, 2240))
    features = block.transform(next(new.batches()))
    probe = LogisticRegression().fit(features[:120], new.y[:120])
    assert roc_auc_score(new.y[120:], probe.decision_function(features[120:])) > 0.75


@pytest.mark.parametrize(
    "change",
    [
        lambda x: -x,
        lambda x: 1e-12 * (x + 3),
        lambda x: x[..., ::-1],
        lambda x: x.swapaxes(2, 3),
        lambda x: x.repeat(3, axis=1),
    ],
    ids=["sign", "unit", "sweep", "gates", "colour"],
)
def test_how_a_scan_was_taken_changes_nothing(change, block, diagrams):
    x = diagrams[:4]
    changed = np.ascontiguousarray(change(x))
    np.testing.assert_allclose(block.transform(changed), block.transform(x), rtol=1e-2, atol=1e-4)


@pytest.mark.parametrize("shape", [(1, 1), (7, 300), (201, 64)])
def test_blank_scans_of_any_size_and_level_give_the_same_features(shape, block):
    features = block.transform(np.full((1, 1, *shape), 0.3, np.float32))
    np.testing.assert_allclose(features, block.transform(np.zeros((1, 1, 50, 50), np.float32)))


def test_it_is_pre_trained_once_whatever_the_data(diagrams, tmp_path, monkeypatch):
    model = LegoClassifier(feature="dotnet", head="linear", epochs=1, options={"feature.steps": 1})
    y = np.arange(20) % 2
    model.fit(diagrams[:20], y).save(tmp_path / "first")
    monkeypatch.setattr(DotNet, "fit", lambda *_: pytest.fail("it was trained again"))
    model.fit(diagrams[20:40, :, :30], y).save(tmp_path / "second")
    first, second = (load(tmp_path / run).feature_block.state() for run in ("first", "second"))
    np.testing.assert_equal(dict(first.arrays), dict(second.arrays))


@pytest.mark.filterwarnings("ignore:.*unfamiliar", "error:.*units differ")
def test_scans_in_amperes_are_predicted_alike_and_without_a_warning(diagrams, tmp_path):
    model = LegoClassifier(feature="dotnet", head="linear", epochs=1, options={"feature.steps": 1})
    x = diagrams[:20]
    expected = model.fit(x, np.arange(20) % 2).predict_proba(x)
    model.save(tmp_path / "run")
    for each in (model, load(tmp_path / "run")):
        np.testing.assert_allclose(each.predict_proba(1e-9 * x), expected, atol=1e-2)


def test_one_class_and_a_newer_or_damaged_state_are_refused(block, diagrams):
    with pytest.raises(QlegoError, match="one class"):
        DotNet().fit(Dataset(kind="image", x=diagrams), FitContext(width=4, seed=0))
    with pytest.raises(QlegoError, match="Upgrade"):
        DotNet().restore(BlockState(block.state().arrays, {"version": 2}))
    with pytest.raises(QlegoError, match="damaged"):
        DotNet().restore(BlockState({}, {"version": 1}))
