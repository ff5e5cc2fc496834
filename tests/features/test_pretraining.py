from pathlib import Path

import numpy as np
import pytest

from qlego_core import BlockState
from qlego_core._util.tensorfile import read_state, write_state
from qlego_core.runs.folder import RunFolder
from tests.support import FIXTURES, overridden, qlego, qlego_json, refusal, write_blobs

pytest.importorskip("qlego_ttn")

pytestmark = pytest.mark.usefixtures("no_report")

SHORT = ["--set", "feature.steps=5"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_blobs(tmp_path_factory.mktemp("data") / "blobs.npz")


@pytest.fixture
def block(data, tmp_path):
    path = tmp_path / "block.safetensors"
    qlego("pretrain", "ttn", "--data", data, *SHORT, "--set", "feature.bond=3", "--out", path)
    return path


@pytest.fixture
def assemble(data, tmp_path):
    small = ["--head", "linear", "--epochs", 1, "--out", tmp_path / "run"]
    return ["assemble", "--feature", "ttn", "--data", data, *small]


def test_a_block_file_is_used_frozen_and_the_run_stands_without_it(block, assemble, data):
    summary = qlego_json(*assemble, "--set", f"feature.weights={block}")
    assert "90 labelled samples of blobs.npz" in summary["feature_origin"]
    run = RunFolder.open(Path(summary["run"]))
    assert run.manifest.config.options["feature.bond"] == 3
    np.testing.assert_equal(run.frozen_states()["feature"].arrays, read_state(block).arrays)
    block.unlink()
    assert len(qlego("predict", run.path, data).stdout.splitlines()) == 91


def test_without_a_file_the_block_sees_the_training_split_alone(assemble, tmp_path):
    def fitted(*flags):
        summary = qlego_json(*assemble, *SHORT, "--overwrite", *flags)
        assert "training split alone" in summary["feature_origin"]
        assert "saw labels" in summary["feature_origin"]
        return RunFolder.open(tmp_path / "run").manifest.files["feature"]

    first, second = (write_blobs(tmp_path / f"{seed}.npz", seed=seed) for seed in (1, 2))
    assert fitted("--test-data", first) == fitted("--test-data", second)


def test_built_in_data_is_pre_trained_once_for_every_seed(assemble, tmp_path):
    pytest.importorskip("qlego_dna")
    on_dna = overridden(assemble, "--data", "dna-motifs")

    def fitted(seed):
        summary = qlego_json(*on_dna, *SHORT, "--overwrite", "--seed", seed)
        assert "separately generated dna-motifs" in summary["feature_origin"]
        feature = RunFolder.open(tmp_path / "run").manifest.files["feature"]
        return feature, qlego_json("cache")["pretrained"]["entries"]

    assert fitted(0) == fitted(1)


def test_a_block_file_that_does_not_fit_is_refused(block, assemble):
    using = [*assemble, "--set", f"feature.weights={block}"]
    assert "pre-trained with 3" in refusal(*using, "--set", "feature.bond=4")
    assert "pre-trained on table data" in refusal(*overridden(using, "--data", "digits"))
    state = read_state(block)
    write_state(block, BlockState(state.arrays, state.meta | {"format": 2}))
    assert "Upgrade qlego" in refusal(*using)


def test_pretrain_refuses_what_it_cannot_do_and_keeps_what_exists(block, data, tmp_path):
    other = ["--data", data, "--out", tmp_path / "other"]
    assert "can't be pre-trained" in refusal("pretrain", "raw", *other)
    assert "can't honour head.readout" in refusal(
        "pretrain", "ttn", *other, "--set", "head.readout=first"
    )
    assert "--overwrite" in refusal("pretrain", "ttn", "--data", data, "--out", block)


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("block-format-*")), ids=lambda p: p.name)
def test_blocks_of_every_released_format_still_work(path, assemble):
    pytest.importorskip("qlego_dna")
    flags = ["--data", "dna-motifs", "--epochs", 5, "--set", f"feature.weights={path}"]
    assert qlego_json(*overridden(assemble, *flags))["test"]["roc_auc"] > 0.8
