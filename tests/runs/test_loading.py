import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from qlego_core import BlockState, QlegoError, load
from qlego_core._util.progress import SILENT
from qlego_core.runs.evaluations import saved_evaluations
from qlego_core.runs.folder import RunFolder
from qlego_core.runs.manifest import RUN_FORMAT
from tests.support import FIXTURES, blobs, qlego_json, refusal


def edit_manifest(run, change):
    manifest = json.loads((run / "manifest.json").read_text())
    change(manifest)
    (run / "manifest.json").write_text(json.dumps(manifest))


def test_a_new_process_gets_identical_probabilities(run, data):
    script = (
        "import sys, numpy, qlego_core; x = numpy.load(sys.argv[2])['x'];"
        "print(qlego_core.load(sys.argv[1]).predict_proba(x).tolist())"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, run, data])
    assert json.loads(printed) == load(run).predict_proba(blobs()[0]).tolist()


def test_a_run_is_json_and_arrays_and_loads_onto_another_backend(run):
    pytest.importorskip("qlego_pennylane")
    stored = {path.suffix for path in run.glob("[!.]*") if path.is_file()}
    assert stored == {".json", ".safetensors", ".csv", ".html"}
    x = blobs()[0]
    on_sim = load(run, noise="none", shots=1_000_000).predict_proba(x)
    on_pennylane = load(run, backend="pennylane").predict_proba(x)
    np.testing.assert_allclose(on_pennylane, on_sim, atol=0.02)


def test_evaluate_repeats_the_scores_without_the_data(run):
    edit_manifest(run, lambda m: m["config"]["data"].update(data="gone.npz"))
    assert qlego_json("evaluate", run)["test"] == qlego_json("resume", run)["test"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda m: m.update(format=RUN_FORMAT + 1), "made by a newer qlego"),
        (lambda m: m.pop("config"), "is damaged"),
        (lambda m: m["data_schema"]["labels"].reverse(), "don't match their hash"),
        (lambda m: m["files"].clear(), "is damaged"),
        (lambda m: m["config"].update(head="os:system"), "Unknown head 'os:system'"),
        (lambda m: m["config"].update(feature="theirs"), "Unknown feature 'theirs'"),
        (lambda m: m["config"].update(layers=3), "another circuit"),
        (lambda m: m["circuit"].update(qubits=10**12), "is damaged"),
    ],
)
def test_each_fault_of_a_manifest_gets_its_own_message(run, change, cause):
    edit_manifest(run, change)
    assert cause in refusal("evaluate", run)


@pytest.mark.parametrize("name", ["feature", "projection", "samples", "head"])
@pytest.mark.parametrize("harm", [lambda b: b[:-9], lambda b: b[:-2] + b"\x01\x7f"])
def test_a_damaged_file_is_named(run, name, harm):
    path = run / f"{name}.safetensors"
    path.write_bytes(harm(path.read_bytes()))
    assert f"{name}.safetensors is damaged" in refusal("evaluate", run)


def test_a_link_out_of_the_folder_is_not_followed(run, tmp_path):
    outside = (run / "head.safetensors").rename(tmp_path / "outside")
    (run / "head.safetensors").symlink_to(outside)
    with pytest.raises(QlegoError, match="is a link"):
        load(run)


def test_the_trained_model_cannot_be_changed_afterwards(run):
    assert "part of the trained model" in refusal("evaluate", run, "--set", "head.entangler=ring")


def test_a_manifest_survives_a_round_trip(run):
    assert RunFolder.open(run).manifest.content() == (run / "manifest.json").read_bytes()


@settings(max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data(), st.none() | st.integers() | st.text(max_size=3) | st.just([]) | st.just({}))
def test_any_changed_entry_of_a_manifest_loads_or_gets_a_clear_error(run, unbroken, draws, value):
    manifest = node = json.loads((unbroken / "manifest.json").read_text())
    key = draws.draw(st.sampled_from(sorted(node)))
    while isinstance(node[key], dict) and node[key] and draws.draw(st.integers(0, 3)):
        node = node[key]
        key = draws.draw(st.sampled_from(sorted(node)))
    node[key] = value
    (run / "manifest.json").write_text(json.dumps(manifest))
    try:
        probabilities = load(run).predict_proba(blobs()[0])
    except QlegoError as error:
        assert str(error)
    else:
        np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)


@pytest.fixture(params=sorted(FIXTURES.glob("run-format-*")), ids=lambda p: p.name)
def folder(request, tmp_path):
    """A finished run on a generated table, and the same run stopped after two of four epochs."""
    return shutil.copytree(request.param, tmp_path / "fixture")


@pytest.mark.usefixtures("no_report")
def test_stopped_runs_of_every_released_format_still_resume(folder):
    finished = json.loads((folder / "run" / "manifest.json").read_text())["summary"]["test"]
    scores = qlego_json("resume", folder / "stopped")["test"]
    assert {name: scores[name] for name in finished} == pytest.approx(finished, abs=1e-4)


def test_runs_of_every_released_format_still_predict_the_same(folder):
    expected = pd.read_csv(folder / "expected.csv")
    model = load(folder / "run")
    columns = [f"p_{label}" for label in model.classes_]
    probabilities = model.predict_proba(pd.read_csv(folder / "samples.csv"))
    np.testing.assert_allclose(probabilities, expected[columns], atol=1e-5)
    stored = json.loads((folder / "run" / "manifest.json").read_text())["summary"]["test"]
    scores = qlego_json("evaluate", folder / "run")["test"]
    assert {name: scores[name] for name in stored} == pytest.approx(stored, abs=1e-5)


def test_format_2_keeps_its_familiarity_and_evaluations():
    folder = FIXTURES / "run-format-2"
    shares = load(folder / "run").familiarity(folder / "samples.csv")
    np.testing.assert_allclose(shares, pd.read_csv(folder / "expected.csv").familiarity, atol=1e-5)
    (saved,) = saved_evaluations(RunFolder.open(folder / "run"), SILENT)
    assert saved.summary.shots == 100


@pytest.mark.parametrize("head", ["kernel", "dressed"])
def test_regression_runs_of_format_2_still_predict_the_same(head):
    """Of two targets. The one is solved, and the other tuned."""
    folder = FIXTURES / "run-format-2"
    expected = pd.read_csv(folder / f"{head}.csv", index_col="id")
    predicted = load(folder / head).predict(folder / "samples.csv")
    np.testing.assert_allclose(predicted, expected, atol=1e-2)


def test_a_block_may_upgrade_its_stored_state_but_not_change_it(run, monkeypatch):
    expected, state = load(run).predict_proba(blobs()[0]), "qlego_core.blocks.raw.Raw.state"
    monkeypatch.setattr(state, lambda _: BlockState(meta={"version": 2, "prompt": None}))
    assert (load(run).predict_proba(blobs()[0]) == expected).all()
    monkeypatch.setattr(state, lambda _: BlockState(meta={"sha256": "another"}))
    with pytest.raises(QlegoError, match="another hash"):
        load(run)
