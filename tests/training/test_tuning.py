"""The search: what it tries, what it may see, and going on after it was stopped."""

import numpy as np
import pytest

from qlego_core import LegoClassifier, LegoRegressor, QlegoError, load
from qlego_core.runs import tuning as searching
from qlego_core.training.tuning.folds import stratified_folds
from qlego_core.training.tuning.grid import Axis, GridConfig, search_grid
from qlego_core.training.tuning.search import Search
from tests.remote.mock import Cloud, Killed, Qpu
from tests.support import QUICK, blobs, qlego, qlego_json, refusal, write_blobs


def raced(*losses):
    search = Search()
    proposals = ({"number": number} for number in range(len(losses)))
    search.run(proposals, lambda given: ((f, 0.0) for f in np.split(losses[given["number"]], 4)))
    return search.tuning


def climbed(loss, **grid):
    tried, axes = [], {"a": Axis(1.0, 10.0), "b": Axis(1.0, 2.0)}

    def fit(point):
        tried.append((round(np.log10(point["a"])), round(np.log2(point["b"]))))
        return tried[-1], loss(*tried[-1])

    point, winner = search_grid(axes, GridConfig(3, **grid), fit)
    assert point == {"a": 10.0 ** winner[0], "b": 2.0 ** winner[1]}
    assert len(tried) == len(set(tried))
    return winner, len(tried)


def test_a_grid_widens_while_its_edge_wins_and_no_farther():
    assert climbed(lambda a, b: (a - 3) ** 2 + (b + 2) ** 2) == ((1, -1), 9)
    assert climbed(lambda a, b: (a - 3) ** 2 + (b + 2) ** 2, widen=True)[0] == (3, -2)
    assert climbed(lambda a, b: a**2 + b**2, widen=True) == ((0, 0), 9)
    assert climbed(lambda a, b: b**2 - a, widen=True)[0] == (4, 0)
    assert climbed(lambda a, b: 1 + b**2 - 1e-6 * a, widen=True) == ((2, 0), 10)
    assert climbed(lambda a, b: np.nan if a < 1 else b**2)[0] == (1, 0)


def test_the_first_stays_unless_clearly_beaten_and_the_hopeless_stop():
    first, wobble = np.linspace(1, 2, 40), np.tile([0.5, -0.5], 20)
    assert raced(first, first + wobble - 0.01).winner == 0
    found = raced(first, first + 1, first + wobble - 0.3, first * np.nan)
    assert (found.winner, [c.folds for c in found.candidates]) == (2, [4, 1, 4, 0])
    assert "NaN" in found.candidates[-1].error


@pytest.mark.parametrize("seed", range(5))
def test_folds_hold_each_sample_once_and_keep_groups_whole(seed):
    random = np.random.RandomState(seed)
    y, groups = random.randint(3, size=50), random.randint(2 + 3 * seed, size=50)
    folds = stratified_folds(y, groups, seed)
    assert sorted(np.concatenate(folds)) == list(range(50))
    assert sum(len(set(groups[fold])) for fold in folds) == len(set(groups))
    assert (
        np.ptp([np.bincount(y[fold]) for fold in stratified_folds(y, None, seed)], axis=0).max()
        <= 1
    )


@pytest.mark.filterwarnings("ignore:The model")
def test_dressed_is_held_back_only_on_a_small_table_of_classes():
    def config(kind, samples, **how):
        model = kind(head="dressed", qubits=2, epochs=1, **how).fit(*blobs(samples))
        return model._run.manifest.config

    small = config(LegoClassifier, 40)
    assert (small.weight_decay, small.options["encoder.scale"]) == (0.02, 2)
    assert config(LegoClassifier, 40, encoder="iqp").options.get("encoder.scale") != 2
    assert config(LegoClassifier, 600).weight_decay == 1e-3
    assert config(LegoRegressor, 40).weight_decay == 1e-3


def test_a_given_setting_is_never_searched_and_the_winner_sees_all_samples():
    how = {"head": "reupload", "qubits": 3, "epochs": 2, "options": {"head.readout": "linear"}}
    model = LegoClassifier(tune=3, **how).fit(*blobs(40))
    tried = [candidate["settings"] for candidate in model.tuning_["candidates"]]
    assert len(tried) == 3 and {"lr", "layers", "weight_decay"} <= tried[1].keys()
    assert not {"qubits", "epochs", "head.readout"} & tried[1].keys()
    manifest = model._run.manifest
    assert manifest.summary.data.sizes == (40, 0, 0)
    assert manifest.config.lr == model.best_params_.get("lr", 0.02)


def test_the_test_samples_play_no_part(tmp_path):
    data, found = write_blobs(tmp_path / "train.npz", samples=40), []
    for seed in (1, 2):
        test = write_blobs(tmp_path / "test.npz", samples=10, seed=seed)
        words = ["--data", data, "--test-data", test, "--out", tmp_path / str(seed)]
        found.append(qlego_json("assemble", *QUICK, *words, "--tune", 2, "--epochs", 2)["tuning"])
    assert found[0] == found[1]


def test_a_stopped_search_goes_on_to_the_same_result(tmp_path, monkeypatch):
    data = write_blobs(tmp_path / "blobs.npz", samples=40)
    words = ["assemble", *QUICK, "--data", data, "--tune", 4, "--epochs", 2, "--out"]
    whole, scored, calls = qlego_json(*words, tmp_path / "whole"), searching.held_out_losses, []

    def counted(*given):
        calls.append(None)
        if len(calls) == 3:
            raise Killed
        return scored(*given)

    monkeypatch.setattr(searching, "held_out_losses", counted)
    with pytest.raises(Killed):
        qlego(*words, tmp_path / "cut")
    resumed = qlego_json("resume", tmp_path / "cut")
    assert len(calls) == 5
    assert (resumed["tuning"], resumed["test"]) == (whole["tuning"], whole["test"])
    assert (tmp_path / "cut/report/tuning.csv").read_text().count("\n") == 5


def test_auto_says_which_head_won_and_saves_that_head(tmp_path):
    x = np.random.RandomState(0).standard_normal((40, 2))
    y = np.column_stack([np.sin(x[:, 0]), x.sum(axis=1)])
    options = {"head.warp": False, "head.whiten": 0, "head.bandwidth": 0.5}
    model = LegoRegressor(head="auto", options=options).fit(x, y)
    assert [c["settings"]["head"] for c in model.tuning_["candidates"]] == ["kernel"] * 3
    model.save(tmp_path / "run")
    assert load(tmp_path / "run").predict(x) == pytest.approx(model.predict(x))
    assert model.score(x, y) > 0.95


def test_a_search_sends_nothing_to_a_device():
    backend = Qpu()
    backend.cloud = Cloud()
    how = {"head": "reupload", "qubits": 2, "epochs": 1, "options": {"backend.max_usd": 1}}
    assert LegoClassifier(tune=2, backend=backend, **how).fit(*blobs(16)).tuning_
    assert not backend.cloud.jobs


def test_what_cannot_be_searched_is_refused(tmp_path):
    assert "tune" in refusal("assemble", "--tune", 0, "--out", tmp_path / "run")
    with pytest.raises(QlegoError, match="nothing"):
        LegoClassifier(head="auto", options={"head.nothing": 1}).fit(*blobs(20))
    with pytest.raises(QlegoError, match="Cross-validation needs"):
        LegoClassifier(head="dressed", tune=2).fit(*blobs(3))
