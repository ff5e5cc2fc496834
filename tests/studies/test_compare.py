import json
from functools import partial

import numpy as np
import pytest

from qlego_core.analysis.studies.trial import Trial
from tests.support import (
    FIXTURES,
    QUICK,
    blobs,
    overridden,
    qlego,
    qlego_json,
    refusal,
    write_blobs,
)

pytestmark = pytest.mark.usefixtures("no_study_report")

CONTROLS = [
    "majority class",
    "linear",
    "mlp",
    "rbf svm",
    "reupload, no entanglement",
    "logistic regression, unprojected",
    "rbf svm, unprojected",
    "gradient boosting, unprojected",
    "reupload, tuned readout",
]


@pytest.fixture
def compare(data, tmp_path):
    short = ["--epochs", 3, "--lr", 0.1, "--tune", 1, "--jobs", 1]
    words = ["compare", *QUICK, *short, "--data", data, "--out", tmp_path / "study"]
    return partial(overridden, words)


def names(results):
    return [cell["name"] for cell in results["cells"]]


def test_the_first_cell_meets_the_controls_on_splits_that_they_share(compare, tasks, tmp_path):
    results = qlego_json(*compare("--seeds", 6, "--epochs", 12))
    assert names(results) == ["reupload", *CONTROLS]
    assert results == json.loads((tmp_path / "study/results.json").read_text())
    tested = {
        seed: {tuple(t.parts.test.ids) for t in tasks if t.spec.seed == seed} for seed in range(6)
    }
    assert [len(splits) for splits in tested.values()] == [1] * 6
    assert len(set.union(*tested.values())) == 6

    first, *others = results["cells"]
    for cell, comparison in zip(others, results["comparisons"], strict=True):
        assert (comparison["a"], comparison["b"]) == ("reupload", cell["name"])
        assert comparison["difference"] == pytest.approx(first["mean"] - cell["mean"])
        assert comparison["p_adjusted"] >= comparison["p"]
        assert comparison["significant"] == (cell["name"] == "majority class")
    assert "is better than “majority class”" in results["verdict"]
    assert "no detectable difference" in results["verdict"]
    mlp = others[2]["parameters"]["classical_trained"]
    assert abs(mlp - first["parameters"]["quantum"]) <= 3


def test_under_five_seeds_nothing_is_called(compare):
    results = qlego_json(*compare("--seeds", 4))
    assert {c["verdict"] for c in results["comparisons"]} == {"too few seeds"}
    assert not any(c["significant"] for c in results["comparisons"])


def test_a_fixed_test_set_is_bootstrapped(compare, tmp_path):
    test = write_blobs(tmp_path / "test.npz", seed=1)
    results = qlego_json(*compare("--seeds", 5, "--test-data", test))
    assert {c["test"] for c in results["comparisons"]} == {"bootstrap"}
    assert results["comparisons"][0]["significant"]


def test_groups_stay_together_on_every_seed(compare, tasks, tmp_path):
    x, y = blobs(120)
    np.savez(tmp_path / "grouped.npz", x=x, y=y, group=np.arange(120) // 6)
    qlego(*compare("--data", tmp_path / "grouped.npz", "--seeds", 3, "--no-controls"))
    assert len(tasks) == 3
    for task in tasks:
        train, test = (
            set(part.ids.astype(int) // 6) for part in (task.parts.train, task.parts.test)
        )
        assert not train & test


def test_the_test_labels_play_no_part_in_tuning(compare, tmp_path):
    x, y = blobs(seed=1)
    tuned = []
    for name, labels in ("true", y), ("swapped", 1 - y):
        np.savez(tmp_path / f"{name}.npz", x=x, y=labels)
        flags = ["--seeds", 2, "--tune", 3, "--test-data", tmp_path / f"{name}.npz"]
        flags += ["--out", tmp_path / name]
        tuned.append([cell["tuned"] for cell in qlego_json(*compare(*flags))["cells"]])
    assert tuned[0] == tuned[1]
    assert set(tuned[0][0]) <= {0.025, 0.1, 0.4}


def test_lists_multiply_and_a_classical_head_takes_no_circuit_setting(compare):
    lists = ["--head", "reupload,linear", "--shots", "exact,100", "--noise", "none"]
    results = qlego_json(*compare(*lists, "--noise", "readout=0.1", "--no-controls", "--dry-run"))
    assert names(results) == [
        "reupload, exact, no noise",
        "reupload, exact, readout=0.1",
        "reupload, 100 shots, no noise",
        "reupload, 100 shots, readout=0.1",
        "linear",
    ]


def test_a_study_file_gives_what_its_flags_give(compare, data, tmp_path):
    (tmp_path / "study.toml").write_text(
        f"data = '{data}'\nfeature = 'raw'\nqubits = 3\nlayers = 2\nepochs = 3\nlr = 0.1\n"
        "tune = 1\nseeds = 2\ncontrols = false\n[[cell]]\nname = 'ours'\nhead = 'reupload'\n"
        "[[cell]]\nhead = 'linear'\n"
    )
    from_file = qlego_json("compare", tmp_path / "study.toml", "--jobs", 1, "--out", tmp_path / "b")
    typed = qlego_json(*compare("--head", "reupload,linear", "--seeds", 2, "--no-controls"))
    assert names(from_file) == ["ours", "linear"]
    assert [c["scores"] for c in from_file["cells"]] == [c["scores"] for c in typed["cells"]]


def test_a_rerun_does_only_what_is_missing_or_damaged(compare, tasks, tmp_path):
    command = compare("--no-controls", "--seeds")
    first = qlego_json(*command, 2)["cells"][0]["scores"]
    next(tmp_path.glob("study/trials/*-1.safetensors")).write_bytes(b"cut short")
    assert qlego_json(*command, 3)["cells"][0]["scores"][:2] == first
    assert [task.spec.seed for task in tasks] == [0, 1, 1, 2]
    qlego(*overridden(command[:-1], "--seeds", 1, "--lr", 0.05))
    assert len(tasks) == 5


def test_a_failed_cell_stops_only_itself(compare, tmp_path, monkeypatch):
    monkeypatch.setattr("qlego_core.blocks.classical.Mlp.forward", lambda *_: 1 / 0)
    flags = ["--head", "reupload,mlp,linear", "--seeds", 2, "--no-controls", "--json"]
    done = qlego(*compare(*flags), code=1)
    results = json.loads(done.stdout)
    assert [cell["mean"] is None for cell in results["cells"]] == [False, True, False]
    assert [c["b"] for c in results["comparisons"]] == ["linear"]
    assert "ZeroDivisionError" in done.stderr


def test_a_trial_of_format_1_is_read():
    trial = Trial.read(FIXTURES / "trial-format-1.safetensors")
    assert trial.record.test.accuracy == np.mean(trial.logits.argmax(axis=1) == trial.y)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--head", "reupload,linaer"], "Did you mean 'linear'"),
        (["--shots", "1,024"], "commas separate cells"),
        (["--head", "linear", "--shots", "100"], "--shots"),
        (["--seeds", 0], "seeds"),
        (["--scheduler", "tcp://127.0.0.1:1"], "Give only one"),
        (["--qubits", ",".join(map(str, range(1, 202)))], "at most 200"),
    ],
)
def test_a_mistake_is_refused_before_any_work(compare, flags, words, tmp_path):
    assert words in refusal(*compare(*flags))
    assert not (tmp_path / "study").exists()


def test_other_data_under_the_same_name_gets_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    short = ["compare", "--head", "linear", "--no-controls", "--seeds", 1, "--tune", 1, "--data"]
    reports = [qlego_json(*short, write_blobs("a.npz", seed=n))["report"] for n in (0, 1, 0, 1)]
    assert reports[0] != reports[1]
    assert reports[:2] == reports[2:]


def test_a_folder_of_other_files_is_left_alone(compare, tmp_path):
    (tmp_path / "study").mkdir()
    (tmp_path / "study/report.html").write_text("mine")
    assert "is not a study" in refusal(*compare())
    assert (tmp_path / "study/report.html").read_text() == "mine"
