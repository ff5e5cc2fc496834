"""Samples that drift in time are tested on the latest."""

import numpy as np
import pandas as pd
import pytest

from qlego_core import LegoRegressor, QlegoError, compare
from qlego_core.data.corpus import TEST
from qlego_core.data.reading import from_arrays
from qlego_core.data.splitting import rolling_places, split, split_at
from qlego_core.data.timing import previous_rows, time_order
from qlego_core.features.extraction import Part
from qlego_core.training.tuning.folds import folds_of
from tests.data.support import Said
from tests.support import qlego_json

DAYS = pd.date_range("2020-01-01", periods=200)


def corpus_of(y, dates=DAYS, **more):
    x = pd.DataFrame({"a": np.random.default_rng(1).normal(size=len(y)), "date": dates})
    task = "regression" if y.dtype.kind == "f" else "classification"
    return from_arrays(x, y, task=task, progress=Said(), **more)


def walk(rows=200, seed=0):
    return np.random.default_rng(seed).normal(size=rows).cumsum()


def three(splits):
    return splits.train, splits.validation, splits.test


def test_a_drifting_target_is_split_by_time_in_any_order_of_the_rows():
    order, said = np.random.default_rng(0).permutation(200), Said()
    splits = split(corpus_of(walk()[order], DAYS[order]), 0, said)
    days = [sorted(order[rows]) for rows in three(splits)]
    assert days == [list(range(128)), list(range(128, 160)), list(range(160, 200))]
    assert 'time="none" shuffles' in said.notes
    fitted = split(corpus_of(walk()), 0, test=False)
    assert (fitted.validation.tolist(), len(fitted.test)) == (list(range(160, 200)), 0)


def test_a_date_that_tells_nothing_or_is_turned_off_leaves_the_split_as_it_was():
    noise = np.random.default_rng(0).normal(size=200)
    for y, time in ((noise, None), (noise > 0, None), (walk(), "none")):
        plain = from_arrays(walk(seed=2)[:, None], y, task=corpus_of(y).task)
        assert split(corpus_of(y, time=time), 3).test.tolist() == split(plain, 3).test.tolist()


def test_chance_seldom_passes_for_drift():
    draws = np.random.default_rng(0).random((20, 200))
    days = DAYS[np.arange(200) // 4]
    targets = [*draws[:10], *(draws[10:] < 0.1)]
    assert sum(bool(time_order(corpus_of(y, days))) for y in targets) <= 1


@pytest.mark.parametrize("by_day", [True, False])
def test_series_that_share_their_days_are_found_and_a_day_is_never_divided(by_day):
    y = np.array([walk(40, seed) + 50 * seed for seed in range(5)])
    day = np.tile(np.arange(40), (5, 1))
    y, day = (each.ravel("F" if by_day else "C") for each in (y, day))
    train, validation, test = (day[rows] for rows in three(split(corpus_of(y, DAYS[day]), 0)))
    assert train.max() < validation.min() <= validation.max() < test.min()


def test_a_named_time_is_used_without_drift_and_a_blank_is_left_out():
    times, said = np.r_[np.nan, np.arange(199.0)[::-1]], Said()
    splits = split(corpus_of(np.arange(200) % 2, time=times), 0, said)
    assert splits.test.tolist() == list(range(1, 41))
    assert 0 not in np.concatenate(three(splits))
    assert said.warned("left out 1 sample with no 'time'")


def test_groups_that_follow_each_other_stay_whole_and_overlapping_ones_win_or_are_refused():
    batches, patients = np.arange(200) // 15, np.arange(200) % 15
    train, validation, test = three(split(corpus_of(walk(), groups=batches), 0))
    assert batches[train].max() < batches[validation].min()
    assert batches[validation].max() < batches[test].min()
    assert time_order(corpus_of(walk(), groups=patients)) is None
    with pytest.raises(QlegoError, match="groups overlap in 'date'"):
        split(corpus_of(walk(), groups=patients, time="date"), 0)


def test_a_class_that_only_comes_late_is_an_error_that_names_the_way_out():
    with pytest.raises(QlegoError, match=r'no samples of True.*time="none"'):
        split(corpus_of(np.arange(200) > 180), 0, Said())


def test_rolling_forward_tests_each_period_on_what_came_before():
    corpus = corpus_of(walk())
    places = rolling_places(corpus)
    assert [np.flatnonzero(place == TEST)[0] for place in places] == list(range(190, 90, -10))
    train, validation, test = three(split_at(corpus, places[4]))
    assert np.r_[train, validation, test].tolist() == list(range(160))
    assert (len(validation), len(test)) == (30, 10)


def test_tuning_s_folds_roll_forward_too():
    times = np.random.default_rng(0).permutation(80) // 2
    folds = folds_of(Part(times[:, None], times % 2, times, times=times), 0)
    assert [(len(fitted), len(held)) for fitted, held in folds] == [
        (n, 10) for n in (70, 60, 50, 40)
    ]
    assert all(times[fitted].max() < times[held].min() for fitted, held in folds)


def test_a_sample_s_predecessor_is_of_its_own_series():
    assert previous_rows(np.array([0, 1, 2, 0, 1, 2, 2])).tolist() == [0, 0, 1, 3, 3, 4, 4]


@pytest.fixture
def walks():
    values = np.random.default_rng(0).normal(size=(400, 5)).cumsum(0)
    dates = pd.date_range("2020-01-01", periods=400)
    return pd.DataFrame(values, columns=list("abcdy")).assign(date=dates)


def test_a_random_walk_is_not_predicted(walks, tmp_path, no_report):
    walks.to_csv(path := tmp_path / "walk.csv", index=False)
    flags = ["assemble", "--data", path, "--task", "regression", "--head", "kernel"]
    result = qlego_json(*flags, "--out", tmp_path / "timed")
    assert (result["split_by_time"], result["data"]["test"]) == ("date", 80)
    assert result["test"]["r2"] < 0.05
    assert qlego_json(*flags, "--time-column", "none", "--dry-run")["split_by_time"] is None


@pytest.mark.filterwarnings("ignore::qlego_core.QlegoWarning")
@pytest.mark.parametrize("task", ["regression", "classification"])
def test_a_study_rolls_forward_against_the_last_known_value(walks, task):
    x, y = walks[["a", "b"]].to_numpy()[:120], walks["y"].to_numpy()[:120]
    y = y if task == "regression" else np.arange(120) // 9 % 2
    small = {"head": "linear", "epochs": 1, "tune": 1, "seeds": 1, "qubits": 2}
    metric = "mae" if task == "regression" else "accuracy"
    study = compare(x, y, time=np.arange(120), task=task, metric=metric, **small)
    steps = np.abs(np.diff(y))[-6:].mean(keepdims=True)
    scores = study.cells.set_index("name").loc["last known value", "scores"]
    np.testing.assert_allclose(scores, steps if task == "regression" else 1 - steps, rtol=1e-4)
    assert set(study.comparisons["test"]) == {"rolling"}


def test_fit_takes_a_time_which_is_then_no_feature(walks):
    x = walks[["a", "b"]].assign(day=np.arange(400)[::-1])
    model = LegoRegressor(head="linear", epochs=1).fit(x, walks["y"], time="day")
    assert model._run.parts().validation.ids.tolist() == [str(row) for row in range(80)]
    np.testing.assert_array_equal(model.predict(x), model.predict(x.assign(day=0)))


FIRST = DAYS[:120]
TIMES = {
    "quarter": {"quarter": pd.period_range("1980Q1", periods=120, freq="Q").astype(str)},
    "month": {"month": pd.period_range("1980-01", periods=120, freq="M").strftime("%b %Y")},
    "Year, Month, Day": {"Day": FIRST.day, "Month": FIRST.month, "Year": FIRST.year},
    "year": {"year": np.arange(1900, 2020)},
    "time (s)": {"time (s)": np.random.default_rng(0).random(120).cumsum()},
    "index": {},
}


@pytest.mark.filterwarnings("ignore::qlego_core.QlegoWarning")
@pytest.mark.parametrize("name", TIMES)
def test_time_is_found_as_people_write_it(name):
    walk = np.random.default_rng(0).normal(size=(120, 2)).cumsum(axis=0)
    x = pd.DataFrame({"a": walk[:, 0], **TIMES[name]}, None if TIMES[name] else FIRST)
    splits = split(from_arrays(x, walk[:, 1], task="regression"), seed=0)
    assert (splits.time.column, splits.test.tolist()) == (name, [*range(96, 120)])
    assert split(from_arrays(x, walk[:, 1], task="regression", time="none"), seed=0).time is None


@pytest.mark.parametrize("name", ["year", "time"])
def test_a_year_or_a_time_that_describes_each_sample_is_no_axis(name):
    random = np.random.default_rng(0)
    values = np.sort(random.integers(1990, 2020, 200)) if name == "year" else random.random(200)
    x = pd.DataFrame({name: values, "b": random.random(200)})
    assert split(from_arrays(x, values + x.b / 10, task="regression"), seed=0).time is None
