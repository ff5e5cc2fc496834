"""What a referee would ask of a study."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

from qlego_core import QlegoError, compare
from tests.support import QUICK, blobs, qlego_json

pytestmark = pytest.mark.filterwarnings("ignore::qlego_core.QlegoWarning")

SMALL = {"head": "reupload", "qubits": 2, "layers": 1, "epochs": 3, "lr": 0.1, "tune": 1}
ALONE = SMALL | {"controls": False, "seeds": 2}


def overlapping(samples=120):
    x, y = blobs(samples)
    return x + np.random.default_rng(0).normal(0, 2.5, x.shape), y


def test_a_fixed_readout_is_not_taken_for_the_worth_of_entanglement():
    x, y = load_breast_cancer(return_X_y=True)
    study = compare(x, y, head="reupload", qubits=4, layers=1, epochs=6, lr=0.05, tune=1, seeds=5)
    (pair,) = study.results["ablations"]
    assert (pair["a"], pair["b"]) == ("reupload, tuned readout", "reupload, no entanglement")
    assert pair["difference"] < 0.01
    assert "Entanglement makes no detectable difference" in study.verdict
    assert "no quantum advantage" in study.verdict
    cells = study.cells.set_index("name")
    assert cells.interval["majority class"] is None
    assert cells.low["linear"] < cells["mean"]["linear"] < cells.high["linear"]


def test_a_readout_that_the_user_fixed_is_kept_and_warned_of():
    study = compare(*blobs(), **SMALL, seeds=1, options={"head.readout": "pooled"})
    assert "reupload, tuned readout" not in study.cells.name.tolist()
    assert any("may come from that" in text for text in study.warnings)


def test_controls_find_what_the_projection_drops():
    """The label is the product of two columns' signs, or one column, that no component holds."""
    random = np.random.default_rng(0)
    x = np.hstack([random.normal(size=(400, 2)), np.repeat(random.normal(size=(400, 2)), 3, 1)])
    for y, finders in (
        (x[:, 0] > 0, ["logistic regression, unprojected"]),
        (x[:, 0] * x[:, 1] > 0, ["rbf svm, unprojected", "gradient boosting, unprojected"]),
    ):
        means = compare(x, y, **SMALL | {"head": "linear"}, seeds=1).cells.set_index("name")["mean"]
        assert means[finders].min() > 0.8 > 0.7 > means[["linear", "rbf svm"]].max()


def test_an_estimator_scores_as_it_does_by_itself_on_the_same_split(tasks):
    x, y = overlapping()
    given = {"near": KNeighborsClassifier(), "forest": RandomForestClassifier(5)}
    scores = compare(x, y, **ALONE, estimators=given).cells.set_index("name").scores
    assert compare(x, y, **ALONE, estimators=given).cells.scores[2] == scores["forest"]
    train, test = (part.ids.astype(int) for part in (tasks[0].parts.train, tasks[0].parts.test))
    expected = KNeighborsClassifier().fit(x[train], y[train]).score(x[test], y[test])
    assert scores["near"][0] == pytest.approx(expected)
    assert not hasattr(given["near"], "classes_")


@pytest.mark.usefixtures("no_study_report")
def test_the_command_takes_estimators_by_name_and_lists_in_options(data, tmp_path):
    flags = ["--estimators", "sklearn.svm:LinearSVC", "--set", "head.entangler=chain,ring"]
    flags += ["--data", data, "--out", tmp_path, "--seeds", 1, "--epochs", 1, "--jobs", 1]
    cells = qlego_json("compare", *QUICK, *flags, "--no-controls", "--tune", 1)["cells"]
    names = ["reupload, entangler=chain", "reupload, entangler=ring", "LinearSVC"]
    assert [cell["name"] for cell in cells if cell["mean"]] == names


def test_a_best_value_at_the_edge_is_warned_of():
    def edges(lr):
        study = compare(*overlapping(), **ALONE | {"head": "linear", "tune": 3, "lr": lr})
        return [text for text in study.warnings if "edge" in text]

    (warning,) = edges(1e-4)
    assert "“linear” (highest learning rate, 0.0004)" in warning
    assert "tune=5" in warning


def test_validation_alone_chooses_the_size():
    x, y = overlapping(200)
    settings = ALONE | {"qubits": [1, 3], "layers": [1, 2], "seeds": 3, "reference": "tuned size"}
    true, swapped = (
        compare(x[:140], y[:140], test_data=(x[140:], labels), **settings)
        for labels in (y[140:], 1 - y[140:])
    )
    *sizes, tuned = true.results["cells"]
    assert tuned["chosen"] == swapped.results["cells"][-1]["chosen"]
    by_size = {(cell["qubits"], cell["layers"]): cell for cell in sizes}
    for seed, chosen in enumerate(tuned["chosen"]):
        pick = by_size[chosen["qubits"], chosen["layers"]]
        for key in ("scores", "validation_scores"):
            assert tuned[key][seed] == pick[key][seed] > 0
    assert set(true.comparisons.a) == {"reupload, tuned size"}
    assert true.results["preferred"][0] in true.verdict
    assert sizes[0]["name"] == "reupload, 1 qubit, 1 layer"


@pytest.mark.parametrize(("head", "expected"), [("kernel", [76, 96]), ("linear", [76])])
def test_controls_learn_from_as_many_samples_as_the_reference(head, expected, monkeypatch):
    sizes, fit = [], KNeighborsClassifier.fit
    monkeypatch.setattr(
        KNeighborsClassifier, "fit", lambda model, x, y: sizes.append(len(y)) or fit(model, x, y)
    )
    given = {"head": head, "seeds": 1, "tune": 1, "controls": False}
    x, y = np.random.default_rng(0).normal(size=(120, 3)), np.arange(120) % 2
    study = compare(x, y, **given, estimators=KNeighborsClassifier(1))
    assert sizes == expected
    assert study.cells["validation.accuracy"][1] < 1


def test_automatic_shots_are_named_drawn_and_kept_from_the_classical_cells():
    given = ALONE | {"head": "reupload,linear", "seeds": 1, "shots": [None, "auto"]}
    study = compare(*blobs(), **given)
    assert study.cells.name.tolist() == ["reupload, exact", "reupload, auto shots", "linear"]
    assert study.cells.error.isna().all()
    labels = study.figures["against-shots"].axes[0].get_xticklabels()
    assert [label.get_text() for label in labels] == ["exact", "auto"]


def test_a_size_at_the_edge_is_warned_of():
    x = np.random.default_rng(0).normal(size=(200, 3)) * [9, 3, 1]
    sizes = {"head": "linear", "qubits": [1, 3], "reference": "tuned size"}
    study = compare(x, x[:, 2] > 0, **ALONE | sizes)
    assert any("took the most qubits that it was given, 3" in text for text in study.warnings)


def test_a_noisy_reference_meets_the_controls_and_an_ablation_as_noisy():
    noise = {"noise": [None, "readout=0.1"], "seeds": 1}
    study = compare(*blobs(), **SMALL, **noise, reference="Readout=0.1")
    assert set(study.comparisons.a) == {"reupload, readout=0.1"}
    assert {"rbf svm", "reupload, no noise"} <= set(study.comparisons.b)
    assert study.cells.set_index("name").noise["reupload, no entanglement"] == "readout=0.1"
    assert set(compare(*blobs(), **SMALL, **noise, reference="rbf svm").comparisons.a) == {
        "rbf svm"
    }


@pytest.mark.parametrize("groups", [2, 4, 7])
def test_each_of_a_few_groups_is_tested_once(groups, tasks):
    x, y = overlapping(28 * groups)
    group = np.arange(len(y)) // 28
    study = compare(x, y, groups=group, **ALONE | {"head": "linear,mlp", "seeds": 10})
    assert study.results["seeds"] == [*range(groups)]
    splits = [vars(task.parts).values() for task in tasks[::2]]
    held = [[{*group[part.ids.astype(int)]} for part in parts] for parts in splits]
    assert [test for _, _, test in held] == [{number} for number in range(groups)]
    assert not any(test & (train | validation) for train, validation, test in held)
    assert all(train.isdisjoint(validation) == (groups > 5) for train, validation, _ in held)
    assert len(tasks[0].parts.train) >= 0.78 * 28 * (groups - 1)
    assert not any("share" in text for text in study.warnings)
    assert ("too few groups" in study.verdict) == (groups < 5)


def test_a_group_that_alone_holds_a_class_stays_in_training():
    x, y = blobs(120, classes=3)
    group = np.where(y == 2, 9, np.arange(120) // 40)
    study = compare(x, y, groups=group, **ALONE | {"head": "linear", "seeds": 10})
    assert study.results["seeds"] == [0, 1, 2]
    assert any("1 group can never be tested" in text for text in study.warnings)


def test_training_sizes_are_nested_and_share_the_test_split(tasks):
    study = compare(*blobs(200), **ALONE | {"seeds": 1}, train_size=[20, 0.5, None])
    assert study.cells.train_size.tolist() == [20, 64, 128]
    assert [task.parts.sizes for task in tasks] == [(20, 5, 40), (64, 16, 40), (128, 32, 40)]
    small, half, whole = ({*task.parts.train.ids} for task in tasks)
    assert small < half < whole


def test_each_list_gets_a_figure_whose_labels_are_whole(tmp_path):
    name = "the circuit with a very long name that no figure may ever cut short, $x_1$"
    (tmp_path / "study.toml").write_text(f"[[cell]]\nname = '{name}'")
    lists = {
        "noise": [None, "readout=0.1"],
        "shots": [100, None],
        "config": tmp_path / "study.toml",
    }
    study = compare(*blobs(), **ALONE | {"epochs": 1}, **lists)
    assert [*study.figures] == ["differences", "against-noise", "against-shots", "curves"]
    axes = study.figures["against-noise"].axes[0]
    assert [line.get_xdata().tolist() for line in axes.lines] == [[0, 0.1]] * 4
    retrained = [y for line in axes.lines[:2] for y in line.get_ydata()]
    assert sorted(retrained) == sorted(study.cells["mean"])
    assert len(axes.collections) == 4
    for texts in (
        axes.figure.legends[0].texts,
        study.figures["differences"].axes[0].get_yticklabels(),
    ):
        assert all(
            " ".join(t.get_text().split()).startswith(name.replace("$", r"\$")) for t in texts
        )


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"reference": "nothing"}, "Unknown reference"),
        ({"reference": "reupload", "layers": [1, 2]}, "fits several"),
        ({"estimators": LinearRegression()}, "not one for classification"),
        ({"estimators": "os:getcwd"}, "not a scikit-learn estimator"),
        ({"estimators": "no_such_module:Model"}, "failed to import"),
        ({"controls": [LogisticRegression()]}, "estimators="),
        ({"train_size": 5000}, "allows from 2 to"),
        ({"train_size": "1,000"}, "commas separate"),
        ({"train_size": -1}, "a share"),
        ({"tune": 20}, "search=20"),
        ({"metric": "rmse"}, "no score of classification"),
    ],
)
def test_a_mistake_is_refused(given, words):
    with pytest.raises(QlegoError, match=words):
        compare(*blobs(), **ALONE | given)
