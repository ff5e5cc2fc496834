"""Regression's targets, from every kind of data, and many classes."""

import numpy as np
import pandas as pd
import pytest

from qlego_core import QlegoError
from qlego_core.data.reading import from_arrays
from qlego_core.data.splitting import split
from tests.data.support import (
    Said,
    image_folder,
    load,
    load_like,
    refusal,
    write,
)

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(500, 3)).round(4)
Y = np.column_stack([np.exp(2 * X[:, 0]), X[:, 0] + X[:, 1]]).round(4)
FRAME = pd.DataFrame(np.hstack([X, Y]), columns=["a", "b", "c", "load", "strain"])
TASK = {"task": "regression"}


@pytest.fixture
def table(tmp_path):
    return write(tmp_path / "t.csv", FRAME.to_csv(index=False))


def test_several_targets_keep_their_names_order_and_units(table, tmp_path):
    found = load(table, label_column="Strain, load", **TASK)
    assert (found.schema.task, found.schema.labels) == ("regression", ("strain", "load"))
    np.testing.assert_array_equal(found.data.y, Y[:, ::-1])
    assert found.data.x.shape == (500, 3)
    other = write(
        tmp_path / "o.csv", FRAME.iloc[:3, ::-1].to_csv(sep=";", decimal=",", index=False)
    )
    np.testing.assert_array_equal(load_like(other, found, labelled=True).y, Y[:3, ::-1])


def test_every_split_has_its_share_of_each_quantile(table):
    found = load(table, label_column="load", **TASK)
    tenth = np.argsort(np.argsort(Y[:, 0], kind="stable")) // 50
    for rows, share in ((found.train, 32), (found.validation, 8), (found.test, 10)):
        assert np.bincount(tenth[rows]).tolist() == [share] * 10


def test_groups_stay_whole():
    groups = np.arange(500) % 5
    found = split(from_arrays(X, Y, groups, **TASK), 0)
    sizes = [len(set(groups[rows])) for rows in (found.train, found.validation, found.test)]
    assert sizes == [3, 1, 1]


@pytest.mark.parametrize(
    ("y", "names"),
    [
        (Y[:, 0], ("y",)),
        (Y, ("y0", "y1")),
        (FRAME["load"], ("load",)),
        (FRAME.iloc[:, 3:], ("load", "strain")),
    ],
)
def test_pythons_targets_are_named(y, names):
    found = split(from_arrays(X, y, **TASK), 0, test=False)
    assert (found.schema.labels, len(found.validation)) == (names, 100)
    np.testing.assert_array_equal(found.data.y, Y[:, : len(names)])


def test_arrays_and_images_have_targets_too(tmp_path):
    np.savez(tmp_path / "a.npz", x=X, y=Y)
    np.testing.assert_array_equal(load(tmp_path / "a.npz", **TASK).data.y, Y)
    ages = load(image_folder(tmp_path / "ages", classes=("2.5", "40")), **TASK)
    assert ages.data.y.ravel().tolist() == [2.5] * 5 + [40] * 5
    assert "needs numbers" in refusal(image_folder(tmp_path / "kinds"), **TASK)


def test_a_blank_target_is_skipped_and_a_word_is_named(tmp_path):
    frame = FRAME.astype(object)
    frame.loc[3, "load"] = "#DIV/0!"
    path, said = write(tmp_path / "t.csv", frame.to_csv(index=False)), Said()
    assert len(load(path, said, label_column="load", **TASK).data) == 499
    assert said.warned("row 5")
    frame.loc[3, "load"] = "high"
    write(path, frame.to_csv(index=False))
    assert "row 5, column 'load': 'high'" in refusal(path, label_column="load", **TASK)
    with pytest.raises(QlegoError, match="row 1 "):
        from_arrays(X[:3], [1, np.nan, 2], **TASK)


def test_a_target_in_other_units_among_the_features_is_warned_of():
    said = Said()
    split(from_arrays(np.column_stack([X, 32 + 1.8 * Y[:, 1]]), Y, **TASK), 0, said)
    assert [text[:13] for text in said.warnings] == ["The column 3 "]


@pytest.mark.parametrize("rows", [30, 500])
def test_many_numbers_as_classes_name_the_setting(tmp_path, rows):
    path = write(tmp_path / "t.csv", FRAME.head(rows).to_csv(index=False))
    for columns in ("load", "load,strain"):
        assert "--task regression" in refusal(path, label_column=columns)


def test_a_thousand_classes_are_the_limit():
    x = RANDOM.normal(size=(3003, 2))
    assert len(split(from_arrays(x[:3000], np.arange(3000) // 3), 0, said := Said()).test) == 1000
    assert not said.warned("copies the label")
    with pytest.raises(QlegoError, match="the limit is 1,000"):
        from_arrays(x, np.arange(3003) // 3)
