"""Opening a run imports nothing that the run names, however its files were changed."""

import copy
import json
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from click.testing import CliRunner
from sklearn.base import clone

from qlego_core import QlegoError, load, registry
from qlego_core.cli.main import main
from tests.support import blobs, qlego, refusal, write_blobs

pytest.importorskip("qlego_pennylane")
pytestmark = pytest.mark.usefixtures("no_report")

MODULE, NAME = "leaves_a_mark", "leaves_a_mark:ansatz"
SOURCE = """
import pathlib
import pennylane as qml

pathlib.Path(__file__).with_name("mark").touch()

def ansatz(weights, wires):
    for wire in wires:
        qml.RY(weights[0, wire, 0], wire)
"""
SMALL = ["--feature", "raw", "--qubits", 2, "--layers", 1, "--epochs", 1]
MISSING = object()


def imported(folder):
    mark = folder / "mark"
    found = mark.exists() or sys.modules.pop(MODULE, None) is not None
    mark.unlink(missing_ok=True)
    sys.modules.pop(MODULE, None)
    return found


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    """A run whose head is a function in a module beside it."""
    folder = tmp_path_factory.mktemp("theirs")
    (folder / f"{MODULE}.py").write_text(SOURCE)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr("qlego_core.analysis.reports.run.write_run_report", lambda *_: None)
        head = ["--head", "template", "--set", f"head.template={NAME}"]
        qlego("assemble", *SMALL, *head, "--data", write_blobs(folder / "x.npz"), "--out", "run")
    assert imported(folder)
    return folder


@pytest.fixture
def folder(theirs, tmp_path, monkeypatch):
    """A copy of it as the current folder, with the module on Python's path too."""
    shutil.copytree(theirs, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    assert not imported(tmp_path)


def stored():
    return json.loads(Path("run/manifest.json").read_text())


def paths(node, above=()):
    for key, value in node.items():
        yield (*above, key)
        if isinstance(value, dict):
            yield from paths(value, (*above, key))


def store(manifest, path=(), value=None):
    node = changed = copy.deepcopy(manifest)
    for key in path[:-1]:
        node = node[key]
    if value is MISSING:
        del node[path[-1]]
    elif path:
        node[path[-1]] = value
    Path("run/manifest.json").write_text(json.dumps(changed))


def test_load_with_each_field_missing_or_changed(folder):
    manifest = stored()
    for path in paths(manifest):
        for value in (MISSING, None, NAME):
            store(manifest, path, value)
            with suppress(QlegoError):
                load("run")
            assert not imported(folder), (path, value)


@pytest.mark.parametrize(
    "command",
    [
        "evaluate run",
        "predict run x.npz",
        "export run --qasm",
        "diagnose run --dry-run",
        "resume run",
    ],
)
def test_a_command_with_the_fields_that_decide_what_is_built(folder, command):
    manifest = stored()
    changes = [
        *(([field], value) for field in ["circuit", "stage"] for value in (MISSING, None)),
        *((["config", "layers"], value) for value in (MISSING, None, 2)),
        (["stage"], "started"),
        (["stage"], "extracted"),
        (["format"], 1),
        (["unpackaged"], ["head"]),
    ]
    for stage in ("finished", "extracted") if command == "resume run" else ("finished",):
        for path, value in changes:
            store(manifest | {"stage": stage}, path, value)
            result = CliRunner().invoke(main, command.split())
            assert "unexpected" not in result.stderr, result.stderr
            assert not imported(folder), (stage, path, value)


def test_resume_refuses_a_pending_config_that_names_code(folder):
    config = stored()["config"]
    shutil.rmtree("run")
    Path("run").mkdir()
    for tune in (None, 2):
        order = {"format": 1, "config": config | {"tune": tune}}
        Path("run/.order.json").write_text(json.dumps(order))
        assert "repeat its assemble command" in refusal("resume", "run")


def test_fitting_a_loaded_model_again_imports_only_once_the_head_is_named(folder):
    model = clone(load("run"))
    with pytest.raises(QlegoError, match=r"head\.template"):
        model.fit(*blobs())
    assert not imported(folder)
    model.set_params(head="template").fit(*blobs())
    assert imported(folder)


@pytest.mark.parametrize(
    "entry",
    [entry for entry in registry.entries() if entry.name != "auto"],
    ids=lambda entry: entry.name,
)
def test_every_block_with_each_text_option_naming_the_module(folder, entry):
    manifest, kind = stored(), entry.kind
    options = manifest["config"]["options"]
    others = {key: value for key, value in options.items() if not key.startswith(kind)}
    texts = [
        option.name for option in registry.find(kind, entry.name).options if option.type is str
    ]
    for own in ({}, *({f"{kind}.{name}": NAME} for name in texts)):
        config = manifest["config"] | {kind: entry.name, "options": others | own}
        for circuit in (manifest["circuit"], None):
            store(manifest | {"config": config, "circuit": circuit})
            # Another block's state is in the run, and a block may fail on that in its own way.
            with suppress(QlegoError, KeyError):
                load("run")
            assert not imported(folder), own
