"""Classifying series: the convolutions, the forms that series come in, and the files."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import correlate1d

from qlego_core import Dataset, FitContext, LegoClassifier, QlegoError, load
from qlego_core.conformance import check_block
from qlego_series.convolutions import KERNELS, pooled
from qlego_series.rocket import Rocket

SMALL = "--head linear --qubits 6 --epochs 15 --json"
pytestmark = pytest.mark.usefixtures("no_report")


def waves(count=30, steps=40, seed=0):
    """Fast and slow waves of any phase, which no single step tells apart."""
    random, y = np.random.default_rng(seed), np.arange(count) % 2
    phases = random.uniform(0, 7, (count, 1)) + np.outer(0.4 + 0.6 * y, np.arange(steps))
    return np.sin(phases) + 0.1 * random.standard_normal((count, steps)), y


def objects(samples):
    return np.fromiter(samples, object, len(samples))


def features(samples, **options):
    block = Rocket(**options)
    block.fit(Dataset(kind="series", x=objects(samples)), FitContext(width=6, seed=0))
    return block.transform(objects(samples))


@given(st.integers(1, 3), st.integers(1, 40), st.integers(1, 6), st.integers(0, 99))
def test_the_shares_are_those_of_scipy_s_correlation(count, length, dilation, seed):
    random = np.random.default_rng(seed)
    series = random.integers(-9, 9, (count, length)).astype(np.float32)
    channels = random.random((1, len(KERNELS), count)) < 0.7
    biases = random.integers(-20, 20, (1, len(KERNELS), 2)).astype(np.float32)
    shares = pooled(series, np.array([dilation]), channels, biases)[0]
    for kernel in range(0, len(KERNELS), 11):
        taps = np.zeros(8 * dilation + 1)
        taps[::dilation], taps[KERNELS[kernel] * dilation] = -1, 2
        out = correlate1d(series[channels[0, kernel]].sum(axis=0), taps, mode="constant")
        if kernel % 2 and length > 8 * dilation:
            out = out[4 * dilation : -4 * dilation]
        assert shares[kernel] == pytest.approx((out > biases[0, kernel, :, None]).mean(axis=1))


def test_it_keeps_the_rules_of_a_feature_block():
    x, y = waves(12)
    check_block("rocket", data=Dataset(kind="series", x=objects(x), y=y, labels=(0, 1)))


def test_the_form_and_the_unit_of_a_series_change_nothing():
    x = np.stack([waves(8)[0], waves(8, seed=1)[0]], axis=1)
    plain = features(x)
    padded = np.pad(x, ((0, 0), (0, 0), (0, 5)), constant_values=np.nan)
    np.testing.assert_array_equal(features(padded), plain)
    np.testing.assert_array_equal(features(x.transpose(0, 2, 1)), plain)
    np.testing.assert_allclose(features(x * [[4], [1024]] + 2**20), plain, atol=0.02 * plain.std())


def test_a_blank_inside_a_series_is_interpolated():
    x = waves(8)[0]
    x[:, 5] = (x[:, 4] + x[:, 6]) / 2
    blank = np.where(np.arange(40) == 5, np.nan, x)
    np.testing.assert_allclose(features(blank), features(x), atol=0.02 * features(x).std())


def test_axes_that_could_be_either_way_round_are_asked_about():
    x = np.random.default_rng(0).standard_normal((4, 30, 10))
    with pytest.raises(QlegoError, match=r"30 steps of 10 channels.*feature\.layout"):
        features(x)
    turned = features(x.transpose(0, 2, 1))
    np.testing.assert_array_equal(features(x, layout="steps-first"), turned)


@pytest.mark.parametrize("form", ["array", "frame", "channels", "unequal"])
def test_an_estimator_tells_fast_waves_from_slow(form):
    def formed(x):
        return {
            "array": x,
            "frame": pd.DataFrame(x),
            "channels": np.stack([x, np.ones_like(x)], axis=1),
            "unequal": [row[: 25 + n % 15] for n, row in enumerate(x)],
        }[form]

    (x, y), (new, truth) = waves(), waves(seed=1)
    model = LegoClassifier(feature="rocket", head="kernel", qubits=6).fit(formed(x), y)
    assert model.score(formed(new), truth) == 1
    assert (pickle.loads(pickle.dumps(model)).predict(formed(new)) == truth).all()


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        ([np.ones(9), np.full(9, np.nan)] * 5, "row 1 .* has no values"),
        ([np.ones(9), np.full(9, np.inf)] * 5, "row 1 .* holds infinity"),
        ([np.ones(9), "fast"] * 5, "row 1 .* is no series of numbers"),
        ([np.full((1 + n % 2, 9), n) for n in range(10)], "needs the same channels"),
        (np.ones((10, 2, 2, 9)), r"has the shape \(2, 2, 9\)"),
    ],
)
def test_what_is_no_series_is_refused(x, cause):
    with pytest.raises(QlegoError, match=cause):
        LegoClassifier(feature="rocket", head="linear").fit(x, [0, 1] * 5)


def write(name, x, y):
    lines = [",".join(map(str, row)) for row in x.round(4)]
    if name.endswith(".ts"):
        head = "# Waves\n@problemName W\n@timeStamps false\n@classLabel true 0 1\n@data\n"
        Path(name).write_text(head + "".join(f"{a}:{b}\r\n" for a, b in zip(lines, y, strict=True)))
    elif name.endswith(".npz"):
        np.savez(name, x=x.round(4), y=y)
    elif name.endswith(".csv"):
        pd.DataFrame(x.round(4)).add_prefix("t").assign(label=y).to_csv(name, index=False)
    else:
        gap = "\t" if name.endswith(".tsv") else "  "
        np.savetxt(name, np.column_stack([y, x.round(4)]), "%.7e", gap)


def test_every_format_gives_the_same_model(qlego):
    losses = {}
    for ending in (".ts", ".tsv", ".txt", ".npz", ".csv"):
        write(f"W_TRAIN{ending}", *waves())
        write(f"W_TEST{ending}", *waves(10, seed=1))
        named = "--feature rocket" if ending in (".npz", ".csv") else ""
        files = f"--data W_TRAIN{ending} --test-data W_TEST{ending}"
        run = json.loads(qlego(f"assemble {files} {named} {SMALL} --out run{ending}").stdout)
        assert (run["blocks"]["feature"], run["test"]["accuracy"]) == ("rocket", 1)
        losses[ending] = run["test"]["loss"]
        assert qlego(f"predict run{ending} W_TEST.ts").stdout.count("\n") == 11
    assert losses == pytest.approx(dict.fromkeys(losses, losses[".ts"]))
    assert (load("run.tsv").predict(waves(10, seed=2)[0]) == waves(10)[1]).all()


def test_a_ucr_file_is_still_a_table_for_a_block_of_tables(qlego):
    write("W_TRAIN.tsv", *waves())
    told = qlego(f"assemble --data W_TRAIN.tsv --label-column 1 --feature raw {SMALL}").told
    assert "30 rows of 40 features" in told


def test_a_ts_file_may_have_channels_times_blanks_and_targets(qlego):
    rows = (f"(0,{n}),(1,?),(2,{n % 3}):(0,1),(1,{n}):{n / 2}" for n in range(30))
    Path("a.ts").write_text("@TimeStamps TRUE\n@targetlabel true\n@data\n" + "\n".join(rows))
    told = qlego(f"assemble --data a.ts --task regression {SMALL}").told
    assert "evenly spaced" in told
    assert "30 time series, with 1 target: 'y' from 0 to 14.5" in told


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("const a = 1;\n", "line 1: a .ts file has @data before"),
        ("@classLabel true a\n@data\n1,2:a\n1,x:a\n", "line 4: could not convert"),
        ("@classLabel true a\n@data\n", "no series after @data"),
    ],
)
def test_a_damaged_ts_file_is_refused_by_its_line(text, cause, qlego):
    Path("a.ts").write_text(text)
    assert cause in qlego("assemble --data a.ts", code=1).told
