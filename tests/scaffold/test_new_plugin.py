"""What `qlego new-plugin` writes really works. `.ci/installs` also installs it with pip."""

import runpy
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from qlego_core import load
from qlego_core.registry.records import KINDS
from tests.support import blobs, qlego, qlego_json, refusal, write_blobs

pytestmark = pytest.mark.usefixtures("no_report")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def scaffold(install_plugin):
    def write_and_install(kind, name="my-block"):
        folder = Path(qlego_json("new-plugin", name, "--kind", kind)["out"]).resolve()
        project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        assert project["entry-points"]["qlego"] == {name: project["name"].replace("-", "_")}
        install_plugin(project["name"], folder=folder / "src", entry_point=name)
        return folder

    return write_and_install


@pytest.mark.parametrize("kind", KINDS)
def test_the_block_is_listed_and_passes_the_tests_written_for_it(kind, scaffold):
    (written,) = scaffold(kind).glob("tests/*.py")
    blocks = {(block["kind"], block["name"]): block for block in qlego_json("list-blocks")}
    assert blocks[kind, "my-block"]["available"]
    assert qlego_json("check-block", "my-block")["passed"]
    runpy.run_path(written)["test_a_model_with_it_learns_to_tell_two_clusters_apart"]()


@pytest.mark.parametrize(
    "flags",
    [
        "--feature my-block --encoder my-block --head my-block --backend my-block --shots 500",
        "--feature my-block --head mlp",
        "--encoder my-block --head reupload --noise depolarizing=0.01",
        "--encoder my-block --head template --backend pennylane",
        "--feature pca --encoder dense --head my-block --backend aer",
        "--encoder dense --head reupload --backend my-block",
    ],
)
def test_the_blocks_compose_with_each_other_and_the_rest(flags, scaffold):
    for kind in KINDS:
        scaffold(kind)
    data = write_blobs(Path("blobs.npz"), samples=40)
    size = ["--qubits", 2, "--layers", 1, "--epochs", 1]
    result = qlego_json("assemble", "--data", data, *size, *flags.split())
    assert list(result["blocks"].values()).count("my-block") == flags.count("my-block")
    assert load(result["run"]).predict_proba(blobs()[0]).sum(axis=1) == pytest.approx(1)


def test_a_name_that_kinds_share_is_checked_as_each_or_as_the_one_asked_for(scaffold):
    scaffold("encoder"), scaffold("head")

    def kinds(*flags):
        return {check["kind"] for check in qlego_json("check-block", "my-block", *flags)["checks"]}

    assert kinds() == {"encoder", "head"}
    assert kinds("--kind", "head") == {"head"}


def test_the_files_pass_ruff_whatever_the_name():
    for kind in KINDS:
        for name in ("x", "class", "Mixed_case-2", "w" * 40):
            qlego("new-plugin", name, "--kind", kind)
    for check in (["check", "--extend-select", "E,I,B,UP"], ["format", "--check"]):
        subprocess.run([sys.executable, "-m", "ruff", *check, "--no-cache", "."], check=True)


def test_the_next_steps_can_be_pasted():
    output = qlego("new-plugin", "mine", "--kind", "head", "--out", "my $folder").stdout
    install = next(line for line in output.splitlines() if "pip install" in line)
    assert shlex.split(install)[-1] == "./my $folder"
    assert Path("my $folder/pyproject.toml").exists()


@pytest.mark.parametrize("name", ["", "3d", "a b", "../up", 'a"b', "a--b", "naïve", "w" * 41])
def test_a_name_that_cannot_serve_is_refused(name):
    assert "can't name a block" in refusal("new-plugin", name, "--kind", "head")
    assert not any(Path().iterdir())


def test_a_name_that_is_taken_is_refused():
    assert "exists" in refusal("new-plugin", "reupload", "--kind", "head")


def test_no_file_is_replaced_and_none_is_written_beside_it():
    Path("README.md").write_text("mine")
    assert "README.md exists" in refusal("new-plugin", "mine", "--kind", "head", "--out", ".")
    assert [path.read_text() for path in Path().iterdir()] == ["mine"]


def test_a_file_in_the_folder_s_place_is_named():
    Path("taken").write_text("mine")
    assert "taken" in refusal("new-plugin", "mine", "--kind", "head", "--out", "taken")
