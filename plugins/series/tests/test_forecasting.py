"""Forecasting: the windows, their splits, the calendar, and the commands."""

import io
import json
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression

from qlego_core import FitContext, QlegoError, QlegoWarning, load
from qlego_core._util.progress import QUIET
from qlego_core.conformance import check_block
from qlego_core.data.reading import read
from qlego_core.data.spec import DataSpec
from qlego_core.data.splitting import rolling_places, split, split_at
from qlego_core.features.extraction import Parts
from qlego_core.training.tuning.folds import folds_of
from qlego_series.lags import Lags
from qlego_series.windows import Windows

WEEK = "--data d.csv --label-column demand --window 14 --horizon 3"


def demand(rows=200, freq="D", start="2023-01-01"):
    noise = np.random.default_rng(0).normal(0, 0.2, rows)
    values = (500 + 10 * np.sin(2 * np.pi * np.arange(rows) / 7) + noise).round(2)
    return pd.DataFrame({"date": pd.date_range(start, periods=rows, freq=freq), "demand": values})


def corpus_of(table, folder, window=14, horizon=3, **flags):
    table.to_csv(folder / "d.csv", index=False)
    flags |= {"label_column": "demand", "window": window, "horizon": horizon}
    return read(DataSpec(data=str(folder / "d.csv"), **flags), 0)


def windows(values, times, window, horizon, labelled=True):
    index = pd.MultiIndex.from_arrays([[""] * len(times), times])
    table = pd.DataFrame(values, index).add_prefix("c")
    return Windows("window").windows(table, window, horizon, QUIET, labelled=labelled)[0]


@given(st.sets(st.integers(0, 59), max_size=4), st.integers(1, 6), st.integers(1, 4), st.randoms())
def test_the_windows_are_all_those_without_a_gap(lost, window, horizon, random):
    times = [time for time in range(60) if time not in lost]
    random.shuffle(times)
    data = windows(np.square(times), times, window, horizon)
    starts = [
        n for n in range(61 - window - horizon) if lost.isdisjoint(range(n, n + window + horizon))
    ]
    samples = data.x[np.arange(len(data))]
    found = [[*s.values[:, 0], *(s.last + y)] for s, y in zip(samples, data.y, strict=True)]
    assert found == [list(np.arange(n, n + window + horizon) ** 2) for n in starts]
    assert list(data.ids) == [str(n + window) for n in starts]


def test_no_row_is_in_two_splits_or_in_both_parts_of_a_fold(tmp_path):
    corpus = corpus_of(demand(400), tmp_path)
    first = split(corpus, 0)
    whole = Parts.of(first, np.empty((len(corpus), 0)))
    folds = folds_of(whole.train, 0, first.time.gap)
    rolled = [split_at(corpus, place) for place in rolling_places(corpus)]
    assert (len(rolled), len(folds)) == (10, 4)
    for parts in [*((s.train, s.validation, s.test) for s in (first, *rolled)), *folds]:
        # Window n has the rows from n to n + 16.
        assert {b.min() - a.max() for a, b in pairwise(parts)} == {17}
    assert first.test.max() == len(corpus) - 1


def test_a_window_takes_no_room_of_its_own(tmp_path):
    samples = corpus_of(demand(), tmp_path).x[np.arange(3)]
    assert np.shares_memory(samples[0].values, samples[2].values)


@pytest.mark.parametrize(
    ("freq", "start"),
    [
        ("h", "2023-01-01"),
        ("15min", "2023-01-01"),
        ("W", "2023-01-01"),
        ("4W", "2023-01-01"),
        ("B", "2023-01-02"),
        ("MS", "2020-01-01"),
        ("ME", "2020-01-01"),
        ("QS", "2020-01-01"),
        ("YS", "1950-01-01"),
    ],
)
def test_the_next_times_follow_the_calendar(freq, start):
    times = pd.date_range(start, periods=46, freq=freq)
    assert len(windows(np.arange(40), times[:40], 5, 1)) == 35
    (latest,) = windows(np.arange(40), times[:40], 5, 6, labelled=False).x[np.arange(1)]
    assert list(pd.to_datetime(latest.ahead)) == list(times[40:])


def test_a_market_s_holiday_is_no_gap():
    assert (
        len(windows(np.arange(39), pd.bdate_range("2024-01-01", periods=40).delete(14), 5, 1)) == 34
    )


@pytest.mark.parametrize("fault", ["row", "blank", "code"])
def test_a_gap_is_named_and_no_window_crosses_it(fault, tmp_path):
    table, flags = demand(), {"missing": "-999"} if fault == "code" else {}
    table.loc[100, "demand"] = -999 if fault == "code" else np.nan
    with pytest.warns(QlegoWarning) as caught:
        corpus = corpus_of(table.dropna() if fault == "row" else table, tmp_path, **flags)
    assert "a gap in time, from 2023-04-10 to 2023-04-12" in str(caught[-1].message)
    assert len(corpus) == (100 - 16) + (99 - 16)


def test_rows_are_even_steps_without_a_time(tmp_path):
    gappy = demand().drop(index=100)
    assert len(corpus_of(gappy, tmp_path, time_column="none")) == 199 - 16
    assert len(corpus_of(gappy[["demand"]], tmp_path)) == 199 - 16


@pytest.mark.parametrize(
    ("table", "flags", "cause"),
    [
        (pd.concat([demand(), demand()[5:6]]), {}, "2023-01-06 is in more than one row.*group_col"),
        (demand(16), {}, "never has 17 steps in a row"),
        (demand(45), {}, "too few distinct times to split by. Give a smaller window"),
        (demand(), {"window": None}, "horizon= needs window="),
        (demand(), {"window": 5000}, "at most 1,000 steps"),
        (demand(), {"task": "classification"}, "forecasts numbers"),
        (demand().assign(paid=demand()["date"]), {}, "has dates in 'date', 'paid'"),
    ],
)
def test_what_can_t_be_forecast_is_refused(table, flags, cause, tmp_path):
    with pytest.raises(QlegoError, match=cause):
        split(corpus_of(table, tmp_path, **flags), 0)


def test_lags_finds_another_column_that_leads_the_target():
    drive = np.random.default_rng(0).standard_normal(300)
    data = windows(np.column_stack([np.roll(drive, 1).cumsum(), drive]), np.arange(300), 30, 1)
    block = Lags()
    block.fit(data, FitContext(width=4, seed=0))
    x = block.transform(data.x[np.arange(len(data))])
    assert LinearRegression().fit(x, data.y).score(x, data.y) > 0.9
    check_block("lags", data=data.take(np.arange(40)))


def test_a_dated_table_without_a_window_is_told_of_one(qlego):
    demand().to_csv("d.csv", index=False)
    told = qlego("assemble --data d.csv --label-column demand --task regression", code=1).told
    assert "--window N" in told


def test_a_run_scores_draws_and_forecasts_the_next_dates(qlego):
    table = demand(203)
    table[:200][::-1].to_csv("d.csv", index=False)
    result = qlego(f"assemble {WEEK} --out run --json")
    run, values = json.loads(result.stdout), table["demand"].to_numpy()[:200]
    ends = np.arange(197 - run["data"]["test"], 197)
    changes = values[ends[:, None] + [1, 2, 3]] - values[ends, None]
    assert run["test"]["persistence_rmse"] == pytest.approx(np.sqrt(np.mean(changes**2)))
    assert max(run["test"]["rmse"], run["linear_probe"]["rmse"]) < 1
    assert "Warning" not in result.told
    report = Path("run/report.html").read_text()
    assert "over the truth" in report
    assert "persistence" in report

    predicted = pd.read_csv(io.StringIO(qlego("predict run d.csv").stdout))
    assert list(predicted["time"]) == ["2023-07-20", "2023-07-21", "2023-07-22"]
    np.testing.assert_allclose(predicted["prediction"], table["demand"][200:], atol=2)
    np.testing.assert_allclose(load("run").predict(table[186:200]), [predicted["prediction"]], 1e-6)
    assert json.loads(qlego("evaluate run --json").stdout)["test"] == pytest.approx(run["test"])
    table[:10].to_csv("short.csv", index=False)
    assert "needs the latest 14 steps" in qlego("predict run short.csv", code=1).told


def test_the_future_changes_nothing_that_is_learnt(qlego, no_report):
    forecasts = []
    for factor in (1, 1000):
        table = demand()
        table[:100].to_csv("early.csv", index=False)
        table.loc[165:, "demand"] *= factor
        table.to_csv("d.csv", index=False)
        qlego(f"assemble {WEEK} --epochs 2 --out run{factor}")
        forecasts.append(qlego(f"predict run{factor} early.csv").stdout)
    assert forecasts[0] == forecasts[1]


def test_each_of_several_series_gets_its_forecast(qlego, no_report):
    shops = [
        demand().assign(shop=name, demand=demand()["demand"] + more)
        for name, more in (("a", 0), ("b", 100))
    ]
    pd.concat(shops).sort_values("date").to_csv("d.csv", index=False)
    qlego(f"assemble {WEEK} --group-column shop --epochs 10 --out run")
    predicted = pd.read_csv(io.StringIO(qlego("predict run d.csv").stdout))
    means = predicted.groupby("series")["prediction"].mean()
    assert (len(predicted), means["b"] - means["a"]) == (6, pytest.approx(100, abs=2))
