"""More of what tools really write: Kaggle's folders, JSON and UCI's endings."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest

from tests.data.support import (
    Said,
    image_folder,
    load,
    load_like,
    refusal,
    values,
    write,
)
from tests.data.test_formats import WORDS, X, Y, assert_table, lines

FRAME = pd.DataFrame(X, columns=["a", "b", "c"]).assign(label=Y)


@pytest.mark.parametrize(
    "names",
    [
        ("seg_train/seg_train", "seg_test/seg_test", "seg_pred"),
        ("training_set", "test_set"),
        ("TrainData", "TestData"),
        ("trainset", "testset"),
        ("train", "test1"),
        ("train2017", "val2017"),
    ],
)
def test_split_folders_may_have_longer_names(tmp_path, names):
    for seed, name in enumerate(names):
        image_folder(tmp_path / name, seed=seed)
    found = load(tmp_path)
    assert found.schema.labels == ("double", "single")
    assert found.test.tolist() == list(range(10, 20))


def test_classes_that_only_sound_like_splits_stay_classes(tmp_path):
    classes, said = ("bullet_train", "cat", "test_tube"), Said()
    assert load(image_folder(tmp_path / "a", classes), said).schema.labels == classes
    assert not said.warnings
    load(image_folder(tmp_path / "b", ("train", "test_stg1")), said)
    assert said.warned("If they are splits")


def test_a_table_of_names_takes_its_own_splits_files(tmp_path):
    for seed, name in enumerate(("Train", "Test")):
        image_folder(tmp_path / name, [""], each=12, seed=seed)
    path = write(tmp_path / "Training_set.csv", "filename,label\n" + lines("{n}.png,{y}"))
    found = load(path)
    own = load_like(tmp_path / "Train/0.png", found)
    np.testing.assert_array_equal(values(found.data)[0], values(own)[0])
    listed = write(tmp_path / "list.txt", lines("Train/{n}.png {y}"))
    np.testing.assert_array_equal(values(load(listed, label_column=2).data), values(found.data))
    (tmp_path / "Train").rename(tmp_path / "other")
    assert "each of 'Test', 'other'" in refusal(path)


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("orient", ["columns", "index", "split", "table", "records"])
def test_json_in_any_layout_of_pandas(tmp_path, orient, indent):
    frame = FRAME.set_axis(range(8, 20))  # as text, 10 comes before 8
    index = {"index": False} if orient == "table" else {}
    frame.to_json(tmp_path / "t.json", orient=orient, indent=indent, **index)
    assert_table(load(tmp_path / "t.json"))


def test_a_cell_may_hold_a_vector_or_a_list_of_one_label(tmp_path):
    rows = [{"embedding": x.tolist(), "label": [word]} for x, word in zip(X, WORDS, strict=True)]
    pd.DataFrame(rows).to_parquet(tmp_path / "t.parquet")
    for path in (write(tmp_path / "t.jsonl", "\n".join(map(json.dumps, rows))), "t.parquet"):
        assert_table(load(tmp_path / path), WORDS)


def test_sentences_in_the_first_column_are_no_ids(tmp_path):
    rows = lines("this is what number {n} wrote,{0},{y}")
    load(write(tmp_path / "t.csv", "review,stars,label\n" + rows), said := Said())
    assert said.warned("skipped the column 'review'", "text_column")


def test_uci_files_with_odd_endings(tmp_path):
    packed = gzip.compress(lines("{},{},{},{y}").encode())
    assert_table(load(write(tmp_path / "cup.data_10_percent.gz", packed), label_column=4))


def test_a_dat_file_given_alone_is_a_table_though_a_plugin_reads_scans_of_that_ending(tmp_path):
    assert_table(load(write(tmp_path / "heart.dat", lines("{} {} {} {y}")), label_column=4))
    x, y = write(tmp_path / "x.dat", lines("{} {} {}")), write(tmp_path / "y.dat", lines("{y}"))
    assert_table(load(x, labels=y))
