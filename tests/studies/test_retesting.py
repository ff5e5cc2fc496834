"""A circuit that is trained once, and tested under other noise and shots."""

import numpy as np
import pytest

from qlego_core import QlegoError, compare
from qlego_core.analysis.studies.sweeps import sweep_plots
from tests.support import blobs, qlego_json

pytestmark = pytest.mark.filterwarnings("ignore::qlego_core.QlegoWarning")

SMALL = {"head": "reupload", "qubits": 2, "layers": 1, "epochs": 2, "lr": 0.1, "tune": 1}
ALONE = SMALL | {"controls": False, "seeds": 1}
LOUD = "two_qubit=0.3"


def plane():
    x = np.random.default_rng(0).normal(size=(80, 2))
    return {"X": x, "y": x.sum(axis=1), "task": "regression"}


@pytest.mark.usefixtures("no_study_report", "no_report")
@pytest.mark.parametrize("head", ["reupload", "kernel"])
def test_it_scores_as_evaluate_does_on_the_saved_run(head, data, tasks, tmp_path):
    model = ["--head", head, "--feature", "raw", "--qubits", 3, "--data", data]
    model += ["--epochs", 2] if head == "reupload" else []
    study = ["compare", *model, "--seeds", 1, "--tune", 1, "--no-controls", "--jobs", 1]
    study += ["--test-noise", "none", "--test-noise", "readout=0.3", "--out", tmp_path / "study"]
    clean, noisy = qlego_json(*study)["cells"]
    assert (len(tasks), noisy["name"]) == (1, f"{head}, tested with readout=0.3")
    assert (noisy["noise"], noisy["test_noise"]) == (None, "readout=0.3")

    run = qlego_json("assemble", *model, "--out", tmp_path / "run")
    evaluated = qlego_json("evaluate", tmp_path / "run", "--noise", "readout=0.3")
    assert clean["test"]["loss"] == pytest.approx(run["test"]["loss"], rel=1e-4)
    assert noisy["test"]["loss"] == pytest.approx(evaluated["test"]["loss"], rel=1e-4)
    assert noisy["test"]["loss"] != pytest.approx(clean["test"]["loss"], rel=1e-2)
    assert qlego_json(*study, "--dry-run")["trials"] == 0


def test_the_lists_multiply_and_leave_classical_heads_alone(tasks):
    lists = {"head": "reupload,linear", "test_noise": [None, LOUD], "test_shots": [5, None]}
    cells = compare(**plane(), **ALONE | lists).cells
    assert cells.name.tolist() == [
        "reupload",
        "reupload, tested with 5 shots",
        f"reupload, tested with {LOUD}, tested with 5 shots",
        f"reupload, tested with {LOUD}",
        "linear",
    ]
    assert len(tasks) == 2
    assert cells["mean"].nunique() == 5
    assert cells["validation.rmse"][:4].nunique() == 1


def test_a_sweep_of_noise_has_an_untouched_curve_that_costs_no_training(tasks):
    study = compare(**plane(), **ALONE, noise=[None, LOUD])
    assert (len(tasks), len(study.cells), len(study.comparisons)) == (2, 2, 1)
    (untouched,) = study.results["untouched"]
    assert untouched["mean"] == compare(**plane(), **ALONE, test_noise=LOUD).cells["mean"][1]

    (plot,) = sweep_plots(study._findings)
    curves = {line.get_label(): line.get_ydata().tolist() for line in plot.figure.axes[0].lines}
    clean, retrained = study.cells["mean"]
    assert curves == {
        "reupload, retrained at each": [clean, retrained],
        "reupload, trained once with no noise": [clean, untouched["mean"]],
    }
    assert all(words in plot.caption for words in ("Solid: retr", "Dashed: unt", "exact values"))
    assert r"reupload, two-qubit noise 30\%" in study.latex()


def test_a_retested_reference_meets_an_ablation_that_is_tested_alike():
    reference = f"tested with {LOUD}"
    plan = compare(*blobs(), **SMALL, test_noise=LOUD, reference=reference, dry_run=True).cells
    noise = plan.set_index("name").test_noise.dropna()
    assert f"reupload, no entanglement, {reference}" in noise.index
    assert all(name.startswith("reupload") for name in noise.index)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"head": "linear", "test_noise": LOUD}, "No cell runs a circuit"),
        ({"test_noise": "two_qbit=0.1"}, "two_qubit"),
        ({"test_shots": "1,024"}, "test_shots=.*commas"),
        ({"test_shots": 0}, "shots"),
        ({"test_shots": "auto"}, "no classes"),
        ({"test_shots": range(1, 300)}, "at most 200"),
    ],
)
def test_a_mistake_is_refused_before_any_training(given, words, tasks):
    with pytest.raises(QlegoError, match=words):
        compare(**plane(), **ALONE | given)
    assert not tasks
