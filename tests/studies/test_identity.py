"""A trial's key follows what shapes its result, and nothing else."""

import shutil
from dataclasses import replace

import pytest

from qlego_core import Option, registry
from qlego_core._util.progress import SILENT
from qlego_core.analysis.studies.identity import folder_name, recipe_digest, trial_recipe
from qlego_core.analysis.studies.planning import plan_studies
from qlego_core.analysis.studies.study import Study
from qlego_core.migrations.trials import released_digest
from qlego_core.runs.config import RunConfig
from tests.support import FIXTURES

RELEASE = FIXTURES / "release-0.1.0"
SETTINGS = {
    "data": str(RELEASE / "data/arrays.npz"),
    "feature": "raw",
    "head": "reupload",
    "qubits": 3,
    "layers": 2,
    "epochs": 3,
    "patience": 6,
    "batch_size": 16,
    "lr": 0.05,
    "tune": 1,
    "controls": False,
}


class LaterConfig(RunConfig):
    warmup: int = 0


def cell(**changes):
    return plan_studies([Study.from_settings(SETTINGS | changes)], SILENT)[0].cells[0]


def digests(manifest):
    recipe = trial_recipe(manifest, "data", 3, "head", 1)
    return recipe_digest(recipe), released_digest(recipe, manifest.config.options)


def test_a_key_keeps_its_value():
    """A change that fails here would make every user's study start again."""
    assert cell().key(0) == "764e8b8705cc9df50b51-0"


def test_each_thing_that_shapes_a_trial_changes_its_key():
    changes = [
        {},
        {"data": str(RELEASE / "data/table.csv")},
        {"encoder": "dense"},
        {"epochs": 4},
        {"lr": 0.1},
        {"tune": 2},
        {"limit": 5},
        {"shots": 10},
        {"noise": "readout=0.1"},
        {"noise": "damping=0.1"},
        {"options": {"encoder.squash": "tanh"}},
        {"options": {"feature.projection": "none"}, "qubits": 5},
        {"qubits": 5},
    ]
    keys = [key for change in changes for key in cell(**change).keys(0)]
    assert len(set(keys)) == 2 * len(changes)


def test_a_path_a_spelling_or_a_typed_default_does_not(tmp_path):
    moved = shutil.copy(SETTINGS["data"], tmp_path / "moved.npz")
    typed = cell(
        data=str(moved), noise="Readout=0.10,damping=0", options={"head.entangler": "chain"}
    )
    assert typed.keys(0) == cell(noise="readout=0.1").keys(0)


def test_a_later_field_option_or_version_counts_only_when_it_is_used(monkeypatch):
    manifest = cell().prepared.manifest
    before, find = digests(manifest), registry.find
    added = Option("added", bool, False, "A later release's")
    monkeypatch.setattr(
        registry, "find", lambda *key: replace(find(*key), options=(*find(*key).options, added))
    )

    def later(warmup=0, added=False):
        config = LaterConfig(**dict(manifest.config), warmup=warmup)
        config = config.with_options({"head.added": added})
        return digests(manifest.model_copy(update={"config": config, "versions": {}}))

    assert later() == before
    for key, released in later(warmup=1), later(added=True):
        assert key != before[0]
        assert released is None


def test_a_later_field_renames_the_folder_only_when_it_is_used():
    name = folder_name([RunConfig(layers=2)])
    assert folder_name([LaterConfig(layers=2, warmup=0, options={"backend.max_usd": 5})]) == name
    assert folder_name([LaterConfig(layers=2, warmup=1)]) != name


@pytest.mark.parametrize("kind", ["feature", "encoder", "head", "backend"])
def test_editing_a_third_partys_block_changes_the_key(kind, install_plugin, tmp_path):
    source = shutil.copytree(RELEASE / f"plugins/{kind}/src", tmp_path / "src")
    install_plugin(f"qlego-{kind}-my-{kind}", folder=source, entry_point=f"my-{kind}")
    before = cell(**{kind: f"my-{kind}"}).keys(0)
    with next(source.glob("*/block.py")).open("a") as file:
        file.write("# edited\n")
    assert not set(before) & set(cell(**{kind: f"my-{kind}"}).keys(0))
