"""The kernel head, against scikit-learn's solvers and closed forms."""

import numpy as np
import pytest
import torch
from sklearn.kernel_ridge import KernelRidge
from sklearn.svm import LinearSVC

from qlego_core import LegoClassifier, LegoRegressor, Problem, QlegoError, QlegoWarning, load
from qlego_core.blocks.kernel.measures import Projected
from qlego_core.blocks.kernel.selection import _negative_log_likelihood
from qlego_core.blocks.kernel.solvers import RIDGES, Full, LowRank, best_fit
from tests.remote.mock import Cloud, Qpu
from tests.support import OnlyRuns, blobs, qlego, qlego_json, write_blobs

FIXED = {"head.bandwidth": 0.7, "head.regularisation": 0.1, "head.warp": False, "head.whiten": 0}
FIDELITY = FIXED | {"head.kernel": "fidelity"}


def waves(samples=60, seed=0):
    x = np.random.RandomState(seed).standard_normal((samples, 3))
    return x, np.sin(2 * x[:, 0]) + x[:, 1]


def problem_of(x, targets, margins=False):
    return Problem(
        features=torch.tensor(x),
        targets=torch.tensor(targets)[:, None],
        weights=torch.ones(len(x), dtype=torch.float64),
        margins=margins,
        held_out=torch.arange(len(x)) % 5 == 0,
        independent=True,
        exact=True,
        run=None,
        rehearse=None,
        differentiate=None,
        seed=0,
    )


def ridge_on(gram, across, y):
    fitted = KernelRidge(alpha=0.1, kernel="precomputed").fit(gram + 1, y)
    return fitted.predict(across + 1)


def test_the_fidelity_of_angles_is_a_product_of_cosines():
    (x, y), (new, _) = waves(), waves(9, seed=1)
    model = LegoRegressor(head="kernel", options=FIDELITY).fit(x, y)
    a, b = model.embed(x).astype(float), model.embed(new).astype(float)
    gram, across = (np.prod(np.cos(0.35 * (p[:, None] - a)) ** 2, axis=2) for p in (a, b))
    objective = model._assembly.objective
    expected = objective.values(ridge_on(gram, across, objective.codes(y[:, None])[0]))
    assert model.predict(new) == pytest.approx(expected[:, 0], abs=1e-4)


@pytest.mark.parametrize("encoder", ["iqp", "amplitude", "dense"])
def test_measured_overlaps_give_what_exact_states_do(encoder):
    x, y = waves(24)
    how = {"head": "kernel", "encoder": encoder, "qubits": 2, "layers": 2}
    how["options"] = FIDELITY | {"head.entangler": "chain"}
    exact, measured = (LegoRegressor(**how, backend=b).fit(x, y) for b in ("sim", OnlyRuns()))
    assert measured.predict(x[:4]) == pytest.approx(exact.predict(x[:4]), abs=1e-4)


def test_leaving_each_out_is_refitting_without_it():
    x, y = waves(150)
    kernel = Projected("matern", 1.5)
    fit = best_fit(Full(kernel, torch.tensor(x), problem_of(x, y)), [0.1], 0.1)
    gram = kernel.among(torch.tensor(x)).numpy()
    for row in range(0, len(x), 7):
        rest = np.delete(np.arange(len(x)), row)
        expected = ridge_on(gram[np.ix_(rest, rest)], gram[np.ix_([row], rest)], y[rest])
        assert fit.left_out[row].item() == pytest.approx(expected[0], abs=1e-7)


def test_the_best_ridge_is_found_from_any_start():
    x, y = waves()
    y += 0.3 * np.random.RandomState(1).standard_normal(len(y))
    system = Full(Projected("matern", 1.5), torch.tensor(x), problem_of(x, y))
    best = min(RIDGES, key=lambda ridge: best_fit(system, [ridge], ridge).loss)
    assert RIDGES[0] > best > RIDGES[-1]
    assert {best_fit(system, RIDGES, start).ridge for start in RIDGES} == {best}


def test_alignment_follows_the_likelihood():
    x, y = waves(20)
    points, problem = torch.tensor(x, requires_grad=True), problem_of(x, y)
    gram, noise = Projected("gaussian", 1.0).among(points), torch.tensor(0.1, dtype=torch.float64)
    system, targets = gram + noise * torch.eye(20), problem.targets[:, 0]
    exact = (targets @ torch.linalg.solve(system, targets)).log() + torch.logdet(system) / 20
    found, expected = (
        torch.autograd.grad(value, points, retain_graph=True)[0].numpy()
        for value in (_negative_log_likelihood(gram, noise, problem), exact)
    )
    assert found == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_two_classes_get_the_support_vector_machine_with_a_squared_hinge(seed):
    x, y = waves(50, seed)
    signs, kernel, points = np.sign(y), Projected("gaussian", 1.5), torch.tensor(x)
    gram, problem = kernel.among(points).numpy() + 1, problem_of(x, signs, margins=True)
    values, vectors = np.linalg.eigh(gram)
    features = vectors * np.sqrt(values.clip(0))
    svm = LinearSVC(C=1 / (2 * 0.1), fit_intercept=False, tol=1e-10).fit(features, signs)
    for system in Full(kernel, points, problem), LowRank(kernel, points, problem, len(x)):
        found = gram @ best_fit(system, [0.1], 0.1).coefficients.numpy()[:, 0]
        assert found == pytest.approx(svm.decision_function(features), abs=1e-3)


def test_the_low_rank_form_keeps_only_its_landmarks():
    (x, y), (new, truth) = waves(300), waves(seed=1)
    options = {"head.landmarks": 80, "head.warp": False, "head.whiten": 0}
    model = LegoRegressor(head="kernel", options=options).fit(x, y)
    assert model._assembly.model.parameter_counts() == (0, 80)
    assert model.score(new, truth) > 0.85


def test_alignment_finds_the_features_that_matter():
    x = np.random.RandomState(0).standard_normal((200, 8))
    y, options = np.sin(3 * x[:, 0]), {"head.warp": False, "head.whiten": 0}
    plain, aligned = (
        LegoRegressor(head="kernel", options=options | {"head.align": steps})
        .fit(x[:100], y[:100])
        .score(x[100:], y[100:])
        for steps in (0, 30)
    )
    assert aligned > max(0.8, plain + 0.3)


@pytest.mark.parametrize("kernel", ["projected", "fidelity"])
def test_it_learns_under_noise_and_shots(kernel):
    x, y = blobs(60)
    how = {"noise": "depolarizing=0.01,readout=0.02", "shots": 200}
    model = LegoClassifier(head="kernel", options={"head.kernel": kernel}, **how).fit(x, y)
    assert model.score(*blobs(30, seed=1)) > 0.9


@pytest.mark.parametrize(("kernel", "circuits"), [("projected", 12), ("fidelity", 12 * 13 // 2)])
def test_a_device_is_priced_before_it_gets_a_job(kernel, circuits):
    backend = Qpu()
    backend.cloud = Cloud()

    def fit(usd):
        options = FIXED | {"head.kernel": kernel, "backend.max_usd": usd}
        how = {"backend": backend, "shots": 20, "gradient": "twin", "options": options}
        return LegoClassifier(head="kernel", **how).fit(*blobs(12, columns=2))

    with pytest.raises(QlegoError, match="cap"):
        fit(0.01)
    assert not backend.cloud.jobs
    fit(100)
    bases = 3 if kernel == "projected" else 1
    assert backend.cloud.totals()["circuits"] == bases * circuits


def test_settings_that_it_cannot_use_are_named():
    x, y = blobs(20)
    with pytest.warns(QlegoWarning, match="no use for epochs"):
        LegoClassifier(head="kernel", epochs=3, options=FIXED).fit(x, y)
    with pytest.raises(QlegoError, match="only the projected"):
        LegoClassifier(head="kernel", options=FIDELITY | {"head.width": 1}).fit(x, y)
    with pytest.raises(QlegoError, match="at most 12 qubits"):
        LegoClassifier(head="kernel", encoder="iqp", qubits=13, options=FIDELITY).fit(x, y)


@pytest.mark.parametrize(
    "words",
    [
        ["kernel"],
        ["kernel", "--set", "head.kernel=fidelity", "--encoder", "iqp", "--qubits", 2],
        ["dressed", "--qubits", 4, "--epochs", 10],
    ],
    ids=["projected", "fidelity", "dressed"],
)
def test_every_command_takes_the_head(words, tmp_path):
    data, run = write_blobs(tmp_path / "blobs.npz", samples=45, classes=3), tmp_path / "run"
    summary = qlego_json("assemble", "--data", data, "--out", run, "--head", *words)
    assert summary["test"]["accuracy"] > 0.8
    assert qlego_json("evaluate", run)["test"] == pytest.approx(summary["test"])
    warnings = qlego_json("evaluate", run, "--shots", 4000)["warnings"]
    assert any("fitted to exact values" in text for text in warnings) == (words[0] == "kernel")
    assert qlego("predict", run, data).stdout.count("\n") == 46
    assert load(run).expectations(blobs(5)[0]).shape[0] == 5
    assert "OPENQASM" in qlego("export", run, "--qasm", "--inputs", tmp_path / "in.csv").stdout
    assert qlego_json("diagnose", run, "--limit", 8)["shots"]["errors"]
    assert summary["no_advantage"] in (run / "report.html").read_text()
    reason = "unentangled" if words == ["kernel"] else "cheap to simulate exactly"
    assert f"{reason}, so this result shows no quantum advantage" in summary["no_advantage"]
