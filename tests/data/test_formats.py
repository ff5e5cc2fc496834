"""Data sets as their publishers ship them: UCI, Weka, R, Kaggle and Roboflow."""

import gzip
import re

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from qlego_core import QlegoError, QlegoWarning
from qlego_core.data.reading import from_arrays
from tests.data.support import Said, image_folder, labels, load, load_like, refusal, values, write

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(0, 400, (12, 3)) / 4 * (RANDOM.random((12, 3)) > 0.2)
Y = np.arange(12) % 2
WORDS = ["in", "far out"] * 6
IMAGES = RANDOM.integers(0, 256, (12, 5, 5, 3)).astype(np.uint8)


def lines(form, labels=Y):
    return "".join(form.format(*x, y=y, n=n) + "\n" for n, (x, y) in enumerate(zip(X, labels)))  # noqa: B905


def assert_table(found, y=Y):
    np.testing.assert_array_equal(values(found.data), X)
    assert labels(found.data) == list(y)


TEXTS = {
    "commas.data": (lines("{},{},{},{y}"), 4),
    "no-ending": (lines("{} {} {} {y}"), 4),
    "aligned.dat": (lines("  ITEM_{n:<4} {:7} {:7} {:7}  {y} "), 5),
    "uneven-tabs.txt": (lines("{}\t{}\t{}\t{y}").replace("\t", "\t\t", 1), 4),
    "spaces-then-a-tab.data": (lines('{}   {}   {}   {y}\t"car {n}"'), 4),
    "decimal-commas.txt": (lines("{}  {}  {}  {y}").replace(".", ","), 4),
    "savetxt.txt": (
        "# the fourth run of today\n# a b c kind\n" + lines("{:e} {:e} {:e} {y}"),
        "kind",
    ),
    "from-r.txt": ('"a" "b" "c" "kind"\n' + lines('"S{n}" {} {} {} {y}'), "kind"),
    "from-r.tsv": ("a\tb\tc\tkind\n" + lines("S{n}\t{}\t{}\t{}\t{y}"), "kind"),
    "weka.csv": (lines("{},'{}',{},'{y}'"), 4),
    "bytes.csv": ("a,b,c,kind\n" + lines("{},{},{},b'{y}'"), "kind"),
    "plain.gz": (gzip.compress(lines("{},{},{},{y}").encode()), 4),
}


@pytest.mark.parametrize("name", TEXTS)
def test_plain_text_tables(tmp_path, name):
    content, column = TEXTS[name]
    assert_table(load(write(tmp_path / name, content), label_column=column))


def test_single_quotes_may_hold_commas_and_an_apostrophe_is_no_quote(tmp_path):
    for written, meant in ((["'a, b'", r"'it\'s'"], ["a, b", "it's"]), (["'tis", "dogs'"],) * 2):
        path = write(tmp_path / "t.csv", lines("{},{},{},{y}", written * 6))
        assert_table(load(path, label_column=4), meant * 6)


def test_a_run_that_kept_single_quotes_still_reads_its_file(tmp_path):
    path = write(tmp_path / "t.csv", "'a','b','label'\n" + lines("{0},'c{y}','{y}'"))
    trained = load(path)
    a, b = trained.schema.columns
    old = b.model_copy(update={"name": "'b'", "categories": ("'c0'", "'c1'"), "fill": "'c0'"})
    kept = {"columns": (a, old), "labels": ("'0'", "'1'"), "label_column": "'label'"}
    released = type("Run", (), {"schema": trained.schema.model_copy(update=kept)})
    data = load_like(path, released, labelled=True)
    assert (values(data) == values(trained.data)).all()
    assert data.y.tolist() == Y.tolist()


def test_a_stray_quotation_mark_in_tab_separated_text_swallows_no_rows(tmp_path):
    texts = [f'"Message number {n}' if n % 4 == 0 else f'it is "{n}" now' for n in range(12)]
    rows = "".join(f"{y}\t{text}\n" for y, text in zip(Y, texts, strict=True))
    found = load(write(tmp_path / "t.tsv", "label\ttext\n" + rows), text_column="text")
    assert values(found.data).tolist() == texts


def test_sparse_samples_are_their_dense_values_within_the_limit(tmp_path):
    for x in (sparse.csr_matrix(X), sparse.coo_array(X)):
        np.testing.assert_array_equal(from_arrays(x, Y).x[np.arange(12)], X)
    sparse.save_npz(tmp_path / "x.npz", sparse.csr_array(X))
    np.save(tmp_path / "y.npy", Y)
    assert_table(load(tmp_path / "x.npz", labels=tmp_path / "y.npy"))
    with pytest.raises(QlegoError, match="TruncatedSVD"):
        from_arrays(sparse.coo_array((12, 10**9)), Y)


def test_a_column_of_mixed_codes_is_skipped_and_a_slip_names_the_way_out(tmp_path):
    frame = pd.DataFrame({"a": X[:, 0], "ticket": RANDOM.integers(10**6, size=12), "label": Y})
    frame, said = frame.astype(str), Said()
    frame.loc[3, "ticket"] = "PC 17599"
    assert "--drop-columns ticket" in refusal(write(tmp_path / "t.csv", frame.to_csv(index=False)))
    frame.loc[[4, 5], "ticket"] = ["A/5 21171", "LINE"]
    assert load(write(tmp_path / "t.csv", frame.to_csv(index=False)), said).schema.shape == (1,)
    assert said.warned("skipped the column 'ticket'")


def test_day_numbers_are_skipped_by_name_or_else_noted(tmp_path):
    days, said = 45_000 + 7 * np.arange(12), Said()
    frame = pd.DataFrame({"a": X[:, 0], "OrderDate": days, "pay when hired": days, "label": Y})
    path = write(tmp_path / "t.csv", frame.to_csv(index=False))
    assert [column.name for column in load(path, said).schema.columns] == ["a", "pay when hired"]
    assert re.search("pay when hired .* could be a spreadsheet's dates", said.notes)
    assert load(path, use_columns="a,OrderDate").schema.shape == (2,)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("Id", np.arange(12) * 3),
        ("date", 45_000 + np.arange(12)),
        ("seen", pd.date_range("2024-01-01", periods=12)),
        ("empty", np.nan),
    ],
)
def test_python_warns_of_every_column_that_it_leaves_out(name, cells):
    with pytest.warns(QlegoWarning, match=name):
        from_arrays(pd.DataFrame({"a": X[:, 0], name: cells}), Y)


@pytest.mark.parametrize("inner", ["", "test", "unknown"])
def test_a_competitions_unlabelled_test_folder_is_left_out(tmp_path, inner):
    image_folder(tmp_path / "train")
    image_folder(tmp_path / "test", [inner], seed=1)
    found = load(tmp_path, said := Said())
    assert (len(found.data), len(found.test)) == (10, 2)
    assert said.warned("test", "has no labels")
    assert len(load_like(tmp_path / "test", found)) == 5
    with pytest.raises(QlegoError):
        load_like(tmp_path, found, labelled=True)


def test_test_images_never_take_the_labels_of_training_images_of_the_same_name(tmp_path):
    for seed, name in enumerate(("train", "test")):
        image_folder(tmp_path / name, [""], each=12, seed=seed)
    path = write(tmp_path / "trainLabels.csv", "id,label\n" + lines("{n},{y}"))
    assert len(load(tmp_path, labels=path).data) == 12
    assert "has no labels" in refusal(tmp_path / "train", labels=path, test_data=tmp_path / "test")


def test_a_roboflow_export_needs_no_flag(tmp_path):
    for seed, name in enumerate(("train", "valid", "test")):
        image_folder(tmp_path / name, [""], each=4, seed=seed)
        rows = "".join(f"{n}.png, {n % 2}, {1 - n % 2}\n" for n in range(4))
        write(tmp_path / name / "_classes.csv", "filename, chipped, plain\n" + rows)
    assert labels(load(tmp_path).data) == ["plain", "chipped"] * 6


def test_json_is_an_object_a_line_or_one_array(tmp_path):
    frame = pd.DataFrame(X, columns=["a", "b", "date"]).assign(label=Y)
    text = frame.to_json(orient="records", lines=True)
    for content in (text, frame.to_json(orient="records", indent=1)):
        assert_table(load(write(tmp_path / "t.json", content)))
    assert "line 13 is not JSON" in refusal(write(tmp_path / "t.jsonl", text + "// the end"))
