"""The ResNets' real weights come from the hub, or from its cache after the first run."""

import shutil

import numpy as np
import pytest
import timm
import torch
from huggingface_hub import hf_hub_download
from PIL import Image

from qlego_core import BlockState, Dataset, FitContext, LegoClassifier, QlegoError, load
from qlego_core.conformance import checks_for
from qlego_timm.block import Backbone, ResNet18, ResNet50
from qlego_timm.preparation import Preparation

SMALL = {"feature.size": 32}


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("QLEGO_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def hub_file():
    return hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")


@pytest.fixture(scope="module")
def resnet18():
    return fitted(ResNet18(size=32), scans())


@pytest.fixture
def offline(monkeypatch):
    def refuse(*_, **__):
        raise ConnectionError

    monkeypatch.setattr("qlego_timm.networks.try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr("qlego_timm.networks.hf_hub_download", refuse)


def scans(count=4, side=32):
    return np.random.default_rng(0).normal(size=(count, 1, side, side)).astype(np.float32)


def fitted(block, x):
    block.fit(Dataset(kind="image", x=x), FitContext(width=4, seed=0))
    return block


@pytest.mark.parametrize("check", checks_for("resnet18", options=SMALL), ids=str)
def test_it_conforms(check):
    check()


@pytest.mark.parametrize("name", ["resnet50", "timm"])
def test_the_other_names_take_their_options(name):
    """They differ from `resnet18` in the model's name alone."""
    checks_for(name)[0]()


@pytest.mark.parametrize(("block", "name"), [(ResNet18, "resnet18"), (ResNet50, "resnet50")])
def test_a_photograph_gets_the_features_that_timm_gives(block, name):
    x = np.random.default_rng(0).integers(256, size=(2, 3, 96, 96)).astype(np.float32)
    network = timm.create_model(f"{name}.a1_in1k", pretrained=True, num_classes=0).eval()
    mean, std = (torch.tensor(network.pretrained_cfg[k])[:, None, None] for k in ("mean", "std"))
    with torch.no_grad():
        expected = network((torch.tensor(x) / 255 - mean) / std).numpy()
    np.testing.assert_allclose(fitted(block(), x).transform(x), expected, atol=1e-4)


def test_features_agree_alone_or_in_a_batch_and_nothing_moves(resnet18):
    x, before = scans(7), resnet18.state().meta["sha256"]
    alone = np.concatenate([resnet18.transform(x[[row]]) for row in range(7)])
    np.testing.assert_allclose(alone, resnet18.transform(x), rtol=1e-5, atol=1e-5)
    assert resnet18.state().meta["sha256"] == before


def test_a_scan_gives_the_same_features_in_any_unit(resnet18):
    x = scans()
    amperes = (1e-24 * (x + 5)).astype(np.float32)
    np.testing.assert_allclose(resnet18.transform(amperes), resnet18.transform(x), atol=1e-3)
    assert np.isfinite(resnet18.transform(np.zeros_like(x))).all()


def test_detail_finer_than_8_bits_reaches_the_network():
    x = scans(2)
    x[:, :, 0, 0] = 3000.5  # One hot pixel: in 8 bits, all the rest would be one level.
    first, second = fitted(ResNet18(size=32), x).transform(x)
    assert np.abs(first - second).max() > 0.01


@pytest.mark.parametrize(("side", "size"), [(8, 96), (50, 96), (128, 128), (500, 224)])
def test_the_default_size_follows_the_images(side, size):
    assert fitted(ResNet18(), scans(1, side)).state().meta["preparation"]["size"] == size


def test_a_local_file_works_offline_and_the_run_stands_without_it(
    hub_file, resnet18, offline, tmp_path
):
    path = shutil.copy(hub_file, tmp_path / "mine.safetensors")
    x, y = scans(20), np.arange(20) % 2
    options = SMALL | {"feature.weights": str(path)}
    model = LegoClassifier(feature="resnet18", head="linear", epochs=1, options=options).fit(x, y)
    model.save(tmp_path / "run")
    path.unlink()
    trained = load(tmp_path / "run")
    np.testing.assert_allclose(trained.predict_proba(x), model.predict_proba(x), atol=1e-6)
    # Weights and buffers, hashed after training, are still the published ones.
    assert trained.feature_block.state().meta["sha256"] == resnet18.state().meta["sha256"]


def test_missing_weights_are_an_error_and_never_a_random_network(offline, tmp_path):
    with pytest.raises(QlegoError, match=r"aren't in the cache.*feature\.weights.*FILE"):
        fitted(ResNet18(), scans())
    with pytest.raises(QlegoError, match="no such file"):
        fitted(ResNet18(weights=str(tmp_path / "absent.pth")), scans())


def test_any_architecture_takes_a_pytorch_file_of_exactly_its_own_weights(tmp_path):
    network, path = timm.create_model("test_resnet").eval(), tmp_path / "own.pth"
    x, tensors = scans(side=160), network.state_dict()

    def using(saved):
        torch.save(saved, path)
        return fitted(Backbone("test_resnet", weights=str(path)), x)

    network.reset_classifier(0)
    standard = (x - x.mean((2, 3), keepdims=True)) / x.std((2, 3), keepdims=True)
    mean, std = (
        torch.tensor(v)[:, None, None] for v in ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    )
    with torch.no_grad():
        expected = network((mean + std * torch.tensor(standard) - 0.5) / 0.5)
    np.testing.assert_allclose(using(tensors).transform(x), expected, atol=1e-4)
    first = next(iter(tensors))
    for saved, message in [
        ({key: tensors[key] for key in list(tensors)[1:]}, f"1 are missing, such as {first}"),
        (tensors | {"layer9.weight": torch.ones(1)}, "1 have no place"),
        (tensors | {first: torch.ones(1)}, "shapes differ"),
        (network, "tensors alone"),
    ]:
        with pytest.raises(QlegoError, match=message):
            using(saved)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sha256": "0" * 64}, "aren't those that this model was trained with"),
        ({"model": "hf-hub:someone/else"}, "timm has no model"),
        ({"version": 2}, "Upgrade"),
        ({"preparation": {"size": 10**6, "levels": None}}, "damaged"),
    ],
)
def test_a_state_that_does_not_fit_is_refused(resnet18, change, message):
    with pytest.raises(QlegoError, match=message):
        ResNet18().restore(BlockState({}, resnet18.state().meta | change))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "resnett18"}, "Did you mean 'resnet18'"),
        ({"device": "gpu"}, "can't use that device"),
        ({"device": "cuda:99"}, "can't use that device"),
        ({"model": "vit_tiny_patch16_224", "size": 96}, "takes only 224 pixels"),
    ],
)
def test_an_option_that_cannot_be_honoured_is_refused(options, message):
    with pytest.raises(QlegoError, match=message):
        fitted(Backbone(**options), scans())


def test_resizing_and_normalisation_follow_the_models_configuration():
    x = scans(1, 20)
    published = timm.models.PretrainedCfg(mean=(0.5,) * 3, std=(0.5,) * 3, interpolation="bicubic")
    prepared = Preparation.fit(Dataset(kind="image", x=x), published, 48, "image")
    standard = Image.fromarray((x[0, 0] - x.mean()) / x.std())
    red = 0.485 + 0.229 * np.asarray(standard.resize((48, 48), Image.Resampling.BICUBIC))
    found = prepared.apply(torch.tensor(x), published)[0, 0]
    np.testing.assert_allclose(found, (red - 0.5) / 0.5, atol=1e-5)
    released = Preparation(size=48, levels=None).apply(torch.tensor(x), published)[0, 0]
    expected = standard.resize((48, 48), Image.Resampling.BILINEAR)
    np.testing.assert_allclose(released, expected, atol=1e-5)


def test_a_state_of_the_first_release_keeps_its_hash(resnet18):
    meta = resnet18.state().meta | {"preparation": {"size": 32, "levels": None}}
    (block := ResNet18()).restore(BlockState({}, meta))
    assert block.state().meta == meta


def test_a_model_that_needs_whole_patches_gets_the_next_size(tmp_path):
    torch.save(timm.create_model("csatv2").state_dict(), path := tmp_path / "own.pth")
    x = scans(2, 100)
    assert len(fitted(Backbone("csatv2", weights=str(path)), x).transform(x)) == 2
    with pytest.raises(QlegoError, match=r"can't take.*100.*It takes 1\d\d"):
        fitted(Backbone("csatv2", weights=str(path), size=100), x)
