import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qlego_core import QlegoError, QlegoWarning
from qlego_core._util import limits
from qlego_core.data.reading import arrays_like, from_arrays
from qlego_core.data.splitting import split
from tests.data.support import Said, labels, load, refusal, values, write

X = np.random.default_rng(0).integers(0, 100, (12, 5, 6)).astype(np.float32)
TABLE = X[:, 0]
Y = np.arange(12) % 2


def npz(folder, name="d.npz", **arrays):
    np.savez(folder / name, **arrays)
    return folder / name


@given(
    dtype=st.sampled_from(["u1", "<i2", ">i2", ">u4", "i8", "f2", ">f4", "<f8", ">f8"]),
    order=st.sampled_from("CF"),
    channels=st.sampled_from([None, 1, 3]),
    last=st.booleans(),
)
def test_images_read_the_same_in_any_type_byte_order_and_layout(
    tmp_path_factory, dtype, order, channels, last
):
    clean = X[:, None] + np.arange(channels or 1)[:, None, None]
    x = X if channels is None else np.moveaxis(clean, 1, 3) if last else clean
    folder = tmp_path_factory.mktemp("stack")
    np.save(folder / "x.npy", x.astype(dtype, order=order))
    np.save(folder / "y.npy", Y.astype(dtype))
    data = load(folder / "x.npy", labels=folder / "y.npy").data
    np.testing.assert_array_equal(values(data), clean)
    assert (data.kind, labels(data)) == ("image", Y.tolist())
    assert all(type(label) is int for label in data.labels)


def test_tiny_currents_keep_their_own_units(tmp_path):
    data = load(npz(tmp_path, x=X.astype(float) * 1e-13, y=Y)).data
    np.testing.assert_allclose(values(data)[:, 0], X * 1e-13, rtol=1e-6)


@pytest.mark.parametrize(
    "x", [X.astype(float) + 5e9, X.astype(float) * 1e-60, TABLE * np.float64(1e-60)]
)
def test_detail_that_float32_would_lose_stops_the_run(tmp_path, x):
    assert "too finely" in refusal(npz(tmp_path, x=x, y=Y))
    if x.ndim == 3:
        for row, image in enumerate(x):
            np.save(write(tmp_path / f"scans/{row % 2}/{row}.npy", ""), image)
        assert "too finely" in refusal(tmp_path / "scans")


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        (np.array(["single", "double"])[1 - Y], ("double", "single")),
        (np.array([b"a", b"b"])[Y], ("a", "b")),
        (Y.astype(bool), (False, True)),
        (2 * Y - 1, (-1, 1)),
        (3.0 + 4 * Y[:, None], (3, 7)),
        (Y + 0.5, (0.5, 1.5)),
        (np.eye(2)[Y], (0, 1)),
    ],
)
def test_labels_come_back_as_given(tmp_path, y, classes):
    found = load(npz(tmp_path, x=TABLE, y=y))
    stored = type(found.schema).model_validate_json(found.schema.model_dump_json())
    assert repr(stored.labels) == repr(classes)
    assert found.data.y.tolist() == Y.tolist()
    assert from_arrays(TABLE, y).labels == classes


def with_value(x, place, value):
    x = x.astype(float)
    x[place] = value
    return x


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": with_value(X, ([3, 7], 0, 0), np.nan)}, "contains NaN: rows 3, 7"),
        ({"x": with_value(TABLE, (4, 1), -np.inf)}, "contains infinity: row 4"),
        ({"x": with_value(TABLE, (4, 1), 1e300)}, "over 3e38: row 4"),
        ({"y": with_value(Y, 5, np.nan)}, "NaN or infinite in row 5"),
        ({"y": np.ones((12, 2))}, "Multi-label data is not supported"),
        ({"y": Y[:-1]}, "has 12 samples, but comes with 11 labels"),
        ({"y": 0 * Y}, "only one class"),
        ({"x": np.zeros((200, 2)), "y": np.linspace(0, 1, 200)}, "200 different numbers"),
        ({"x": X * 1j}, "Complex data not supported"),
        ({"x": X[:0], "y": Y[:0]}, "no samples"),
        ({"x": np.stack([X, X], axis=1)}, "2 channels"),
        ({"x": Y, "a": X, "b": X}, "which array holds the samples"),
        ({"x": X.astype(object)}, "pickled"),
    ],
)
def test_unfit_arrays_are_refused_with_the_cause(tmp_path, arrays, message):
    assert message in refusal(npz(tmp_path, **{"x": X, "y": Y, **arrays}))


def test_a_pickle_is_refused_without_being_run(tmp_path):
    class Touch:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    np.save(tmp_path / "objects.npy", np.array([Touch()]))
    write(tmp_path / "plain.npy", pickle.dumps(Touch()))
    assert "pickled" in refusal(tmp_path / "objects.npy")
    assert "pickled" in refusal(tmp_path / "plain.npy")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["d.npy", "d.npz", "d.parquet", "d.csv.gz", "d.png", "d.tif"])
def test_a_damaged_file_of_any_format_gets_a_message(tmp_path, name):
    assert f"{name} is damaged" in refusal(write(tmp_path / name, b"not what it says" * 9))


def test_arrays_named_for_splits_are_those_splits(tmp_path):
    found = load(npz(tmp_path, x_test=X[8:], y_test=Y[8:], x_train=X[:8], y_train=Y[:8]))
    assert found.fixed_test
    np.testing.assert_array_equal(values(found.data)[found.test, 0], X[8:])


def test_files_past_the_size_limit_are_refused_before_they_are_unpacked(tmp_path, monkeypatch):
    np.savez_compressed(tmp_path / "d.npz", x=np.zeros((12, 10**4)), y=Y)
    pd.DataFrame({"a": np.zeros(10**5)}).to_csv(tmp_path / "d.csv.gz")
    pd.DataFrame({"a": np.zeros(10**5)}).to_parquet(tmp_path / "d.parquet")
    monkeypatch.setattr(limits, "MAX_DECOMPRESSED_BYTES", 400_000)
    for name in ("d.npz", "d.csv.gz", "d.parquet"):
        assert (tmp_path / name).stat().st_size < 400_000
        assert "once unpacked" in refusal(tmp_path / name)


@pytest.mark.parametrize(
    "form",
    [np.float32, np.float64, np.int16, np.ndarray.tolist, pd.DataFrame, lambda x: x.astype(object)],
)
def test_every_python_form_of_the_same_values_gives_the_same_samples(form):
    found = split(from_arrays(form(TABLE), pd.Series(Y)), 0)
    np.testing.assert_array_equal(values(found.data), TABLE)
    for other in (TABLE, pd.DataFrame(TABLE), pd.DataFrame(TABLE).add_prefix("c").to_numpy()):
        np.testing.assert_array_equal(values(arrays_like(other, found.schema)), TABLE)


def test_zero_rows_and_constant_columns_are_kept_and_finite():
    x = np.column_stack([np.arange(12), np.zeros(12)])
    np.testing.assert_array_equal(values(split(from_arrays(x, Y), 0).data), x)


def test_a_dataframe_may_have_text_blanks_and_any_index():
    frame = pd.DataFrame(
        {
            "n": pd.array([None, *range(11)], "Int64"),
            "t": ["a", "a", "b", None] * 3,
            "b": Y[::-1] > 5,
        },
        index=[7] * 12,
    )
    found = split(from_arrays(frame, Y), 0, Said())
    assert values(found.data)[2].tolist() == [1, 0, 1]
    again = arrays_like(frame[["b", "t", "n"]], found.schema)
    np.testing.assert_array_equal(values(again), values(found.data))


def test_python_callers_get_a_message_for_nan_and_for_the_wrong_shape():
    schema = split(from_arrays(TABLE, Y), 0).schema
    for x, message in [
        (with_value(TABLE, (2, 0), np.nan), "NaN: row 2"),
        (pd.DataFrame(with_value(TABLE, (2, 0), np.nan)), "row 2, column '1' is blank or NaN"),
        (TABLE[:, :3], "has 3 features, but the training data has 6"),
        (TABLE[0], "Reshape your data"),
        (X, "holds images, but the training data is a table"),
        ([[1, 2], [3]], "differ in shape"),
    ]:
        with pytest.raises(QlegoError, match=message):
            arrays_like(x, schema)


def test_images_for_a_trained_run_may_be_flat_single_or_larger():
    schema = split(from_arrays(X, Y), 0).schema
    np.testing.assert_array_equal(values(arrays_like(X.reshape(12, -1), schema))[:, 0], X)
    np.testing.assert_array_equal(values(arrays_like(X[3], schema))[0, 0], X[3])
    np.testing.assert_allclose(values(arrays_like(np.full((2, 20, 9, 3), 50), schema)), 50, 1e-6)
    assert arrays_like(np.full((20, 9, 3), 50), schema).x.shape == (1, 1, 5, 6)
    with pytest.warns(QlegoWarning, match="units"):
        arrays_like(X / 255, schema)
