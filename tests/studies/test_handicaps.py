"""No win is called over a control that had less tuning or fewer samples than it needs."""

from dataclasses import replace

import numpy as np
import pytest

from qlego_core import compare
from qlego_core._util.progress import QUIET
from qlego_core.analysis.studies import planning
from qlego_core.analysis.studies.baselines import BASELINES
from qlego_core.analysis.studies.folder import StudyFolder
from qlego_core.analysis.studies.study import Study
from qlego_core.analysis.studies.trial import Trial
from qlego_core.training import pipeline
from qlego_core.training.tuning.grid import Axis
from tests.support import FIXTURES, blobs

pytestmark = pytest.mark.filterwarnings("ignore::qlego_core.QlegoWarning")

SVM = "rbf svm, unprojected"


def checkerboard(squares, samples):
    x = np.random.default_rng(0).uniform(0, squares, (samples, 2))
    return x, np.floor(x).sum(axis=1).astype(int) % 2


@pytest.fixture
def only(monkeypatch):
    """Keep the controls of these variants or heads, to save time."""

    def keep(*kinds):
        controls = planning.controls

        def kept(*given):
            for cell in controls(*given):
                if (cell.variant if cell.baseline else cell.block("head")) in kinds:
                    yield cell

        monkeypatch.setattr(planning, "controls", kept)

    return keep


def test_an_svm_finds_a_width_far_from_its_default(only):
    only("tuned svm")
    cells = compare(*checkerboard(7, 700), head="linear", epochs=1, seeds=1).cells.set_index("name")
    assert cells.chosen[SVM][0]["gamma"] >= 16
    assert cells["mean"][SVM] > 0.82


@pytest.mark.parametrize(
    ("change", "tune", "words"),
    [
        ({"settings": {"alpha": Axis(1e4, 2.0, reach=1)}}, 3, "edge of its grid"),
        ({"settings": {"alpha": Axis(1e4, 2.0)}}, 1, "not tuned"),
        ({"most": 1, "settings": {"alpha": Axis(1e4, 2.0)}}, 3, "only a part of the samples"),
    ],
)
def test_a_lead_over_a_handicapped_control_is_no_win(change, tune, words, only, monkeypatch):
    only("mean", "ridge")
    monkeypatch.setitem(BASELINES, "ridge", replace(BASELINES["ridge"], **change))
    x = np.random.default_rng(0).normal(size=(400, 2))
    settings = {"head": "linear", "qubits": 2, "epochs": 2, "lr": 0.1, "seeds": 5, "tune": tune}
    study = compare(x, x.sum(axis=1), task="regression", **settings)
    assert study.comparisons.verdict.tolist() == ["better", "inconclusive"]
    assert words in study.verdict


def test_beside_a_solved_head_a_classical_one_learns_from_all_its_samples(only, monkeypatch):
    only("linear")
    sizes, train = [], pipeline.train
    monkeypatch.setattr(
        pipeline,
        "train",
        lambda a, parts, *r, **k: sizes.append(parts.sizes) or train(a, parts, *r, **k),
    )
    for head in ("kernel", "kernel,linear"):
        study = compare(*blobs(50), head=head, encoder="angle", qubits=3, seeds=1, tune=1, epochs=2)
        assert study.cells.name.tolist() == ["kernel", "linear"]
    assert sizes == [(32, 8, 10), (40, 0, 0)] * 2


def test_a_rate_at_the_edge_is_widened_for_the_control_alone(only):
    only("linear")
    study = compare(*blobs(50), head="reupload", qubits=2, layers=1, epochs=1, lr=1e-3, seeds=1)
    reference, control = (cell["tuned"][0] for cell in study.results["cells"])
    assert reference <= 4e-3 < control


def test_an_unwidened_trial_is_kept_unless_its_edge_won(data, tmp_path):
    settings = {"data": str(data), "head": "reupload", "qubits": 2, "seeds": 1}
    (plan,) = planning.plan_studies([Study.from_settings(settings)], QUIET)
    linear = next(cell for cell in plan.cells if cell.name == "linear")
    stored = Trial.read(FIXTURES / "trial-format-1.safetensors")
    path = tmp_path / f"trials/{replace(linear, rival=False).key(0)}.safetensors"
    for rate, found in ((0.02, True), (0.08, False)):
        replace(stored, record=stored.record.model_copy(update={"tuned": rate})).write(path)
        assert (linear.key(0) in StudyFolder(tmp_path).survey([plan], redo=False)[0]) == found
