"""`compare` as a function."""

import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
import torch

from qlego_core import Noise, QlegoError, QlegoWarning, compare
from qlego_core.blocks.classical import Linear
from tests.support import blobs, qlego_json

pytestmark = pytest.mark.filterwarnings("ignore::qlego_core.QlegoWarning")

SHORT = {"feature": "raw", "qubits": 3, "layers": 1, "epochs": 2, "tune": 1, "seeds": 2}
SHORT |= {"head": "reupload,linear", "controls": False}


@pytest.fixture
def table():
    x, y = blobs()
    return pd.DataFrame(x.round(2), columns=[*"abc"]).assign(kind=np.array(["p", "q"])[y])


@pytest.mark.usefixtures("no_study_report")
def test_arrays_a_frame_a_file_and_the_command_agree_in_scores_and_warnings(table, tmp_path):
    table["copy"] = (table.kind == "p") * 1.0
    table.to_csv(tmp_path / "t.csv", index=False)
    flags = [w for k, v in SHORT.items() if k != "controls" for w in (f"--{k}", v)]
    flags += ["--data", tmp_path / "t.csv", "--label-column", "kind", "--out", tmp_path / "out"]
    printed = qlego_json("compare", *flags, "--no-controls", "--jobs", 1)
    assert any("copies the label" in text for text in printed["warnings"])
    for given in (
        {"X": table.drop(columns="kind"), "y": table.kind},
        {"data": table, "label_column": "kind"},
        {"data": tmp_path / "t.csv", "label_column": "kind"},
    ):
        with warnings.catch_warnings(record=True, action="always") as caught:
            study = compare(**given, **SHORT)
        assert study.cells.scores.tolist() == [cell["scores"] for cell in printed["cells"]]
        assert study.results["comparisons"] == printed["comparisons"]
        assert [str(w.message) for w in caught] == study.warnings
        assert len(study.warnings) == len(printed["warnings"])
    assert study.warnings == printed["warnings"]


def test_it_shows_itself_and_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "study.toml").write_text("[[cell]]\nname = '<b>ours</b>'\n")
    study = compare(*blobs(), **SHORT, config="study.toml")
    page = study._repr_html_()
    assert "&lt;b&gt;ours" in page
    assert "<b>" not in page
    assert page.count("<img") == len(study.figures) == 2
    assert study.verdict in repr(study)
    assert study.latex().count("ours") == 2
    assert [path.name for path in tmp_path.iterdir()] == ["study.toml"]


def test_a_script_needs_no_main_guard(tmp_path):
    (tmp_path / "script.py").write_text(
        "from sklearn.datasets import load_iris\nfrom qlego_core import compare\n"
        f"print(len(compare(*load_iris(return_X_y=True), **{SHORT | {'head': 'linear'}}).cells))"
    )
    assert subprocess.check_output([sys.executable, tmp_path / "script.py"], text=True) == "1\n"


def test_lists_objects_and_a_fixed_test_set(tmp_path):
    class Broken(Linear):
        def forward(self, features):
            return 1 / 0

    settings = SHORT | {"feature": torch.nn.Tanh(), "head": ["reupload", Linear(), Broken()]}
    with pytest.warns(QlegoWarning, match="“Broken” failed. ZeroDivisionError"):
        study = compare(
            *blobs(), **settings, noise=[None, Noise(readout=0.1)], test_data=blobs(seed=1)
        )
    names = ["reupload, no noise", "reupload, readout=0.1", "Linear", "Broken"]
    assert study.cells.name.tolist() == names
    assert study.comparisons.test.tolist() == ["bootstrap"] * 2


@pytest.mark.usefixtures("no_study_report")
def test_a_folder_keeps_the_trials_and_is_not_given_to_other_data(tmp_path):
    first = compare(*blobs(), **SHORT, out=tmp_path)
    assert compare(*blobs(), **SHORT, out=tmp_path, dry_run=True).results["trials"] == 0
    kept = (tmp_path / "results.json").read_text()
    with pytest.raises(QlegoError, match=r"other samples.*overwrite=True"):
        compare(*blobs(seed=1), **SHORT, out=tmp_path)
    assert (tmp_path / "results.json").read_text() == kept
    second = compare(*blobs(seed=1), **SHORT, out=tmp_path, overwrite=True)
    assert second.cells.data_sha256[0] != first.cells.data_sha256[0]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"epoch": 3}, "Did you mean 'epochs'"),
        ({"data": "digits"}, "not both"),
        ({"y": None}, "Give the labels"),
        ({"label_column": "a"}, "read from a file"),
        ({"test_data": "other.csv"}, r"\(X, y\)"),
        ({"test_data": blobs(columns=4)}, "columns"),
        ({"jobs": 2, "scheduler": "tcp://127.0.0.1:1"}, "jobs= counts"),
        ({"head": "linear", "shots": 10}, "shots="),
    ],
)
def test_a_mistake_is_named_in_pythons_words(given, words):
    with pytest.raises(QlegoError, match=words):
        compare(**dict(zip("Xy", blobs(), strict=True)) | SHORT | given)
