"""`fit`, `assemble` and a `compare` cell are one pipeline."""

import warnings

import numpy as np
import pandas as pd
import pytest

from qlego_core import LegoClassifier
from qlego_core.training import pipeline
from tests.support import blobs, qlego, qlego_json

SETTINGS = {"feature": "raw", "head": "reupload", "qubits": 3, "layers": 2, "epochs": 8}


@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize("spread", [1, 0], ids=["sound", "constant features"])
def test_the_same_split_gives_the_same_weights_and_warnings(spread, tmp_path, monkeypatch):
    """A fixed test set leaves all three the same rows to cut 80 to 20."""
    x, y = blobs(100)
    table = pd.DataFrame(np.round(spread * x, 3), columns=[*"abc"]).assign(label=y)
    table[:80].to_csv(tmp_path / "a.csv", index=False)
    table[80:].assign(a=table.a + 0.5).to_csv(tmp_path / "b.csv", index=False)
    trained, train = [], pipeline.train
    monkeypatch.setattr(
        pipeline, "train", lambda *a, **k: trained.append(train(*a, **k)) or trained[-1]
    )
    monkeypatch.setattr("qlego_core.analysis.studies.report.write_study_report", lambda *_: None)
    flags = [word for name, value in SETTINGS.items() for word in (f"--{name}", value)]
    flags += ["--data", tmp_path / "a.csv", "--test-data", tmp_path / "b.csv", "--shots", 200]

    with warnings.catch_warnings(record=True, action="always") as caught:
        LegoClassifier(**SETTINGS, shots=200).fit(table[:80][[*"abc"]], y[:80])
    raised = [str(warning.message) for warning in caught]
    printed = qlego_json("assemble", *flags, "--out", tmp_path / "run")["warnings"]
    one = ["--seeds", 1, "--tune", 1, "--no-controls", "--jobs", 1]
    compared = qlego("compare", *flags, *one, "--out", tmp_path / "study").stderr

    fitted, assembled, cell = (state.best for state in trained)
    np.testing.assert_equal(assembled, fitted)
    np.testing.assert_equal(cell, fitted)
    # Only the commands see a test split, and they name their data by its file.
    of_the_model = [text for text in printed if "test" not in text]
    assert [text.replace("y: ", "") for text in raised] == of_the_model
    assert any("nothing to learn" in text for text in raised) == (spread == 0)
    assert all(text in compared for text in printed)
