"""Every installed block works beside every other."""

from itertools import combinations, product

import numpy as np
import pytest
from scipy.special import softmax

from qlego_core import load, registry
from qlego_core.registry.records import KINDS
from qlego_core.runs.folder import RunFolder
from tests.support import qlego_json

pytestmark = pytest.mark.usefixtures("no_report")

INSTALLED = {
    kind: [entry.name for entry in registry.entries() if entry.kind == kind and entry.available]
    for kind in KINDS
}
# These take no images. The first two are `transformers` with its model chosen.
NO_IMAGES = ("minilm", "whisper", "lags")
INSTALLED["feature"] = [name for name in INSTALLED["feature"] if name not in NO_IMAGES]
# It is never built: it stands for one of the others.
INSTALLED["head"].remove("auto")
# Only to save time: each of these blocks also works with no option set.
SHORTCUTS = {
    "dotnet": ["feature.steps=2"],
    "resnet18": ["feature.size=32"],
    "resnet50": ["feature.size=32"],
    "timm": ["feature.size=32"],
    "transformers": ["feature.model=vit"],
    "ttn": ["feature.steps=5"],
}


def pairs_of(assembly):
    return set(combinations(zip(KINDS, assembly, strict=True), 2))


def covering_assemblies():
    """Few assemblies that between them hold every pair of blocks, chosen greedily."""
    candidates = list(product(*INSTALLED.values()))
    uncovered = set().union(*map(pairs_of, candidates))
    while uncovered:
        best = max(candidates, key=lambda assembly: len(pairs_of(assembly) & uncovered))
        uncovered -= pairs_of(best)
        yield best


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    x = np.random.RandomState(0).rand(20, 12, 12).astype(np.float32)
    y = np.arange(20) % 2
    x[y == 1, ::2] += 2
    path = tmp_path_factory.mktemp("pairs") / "stripes.npz"
    np.savez(path, x=x, y=y)
    return path, x


def save_small_transformer(folder):
    import transformers as hf

    sizes = {"hidden_size": 12, "num_hidden_layers": 1, "intermediate_size": 8}
    hf.ViTModel(hf.ViTConfig(**sizes, image_size=12, patch_size=4)).save_pretrained(folder)
    hf.ViTImageProcessor(size={"height": 12, "width": 12}).save_pretrained(folder)


@pytest.mark.parametrize("names", list(covering_assemblies()), ids="-".join)
def test_blocks_assemble_train_save_reload_and_predict(names, images, tmp_path, monkeypatch):
    (data, x), blocks = images, dict(zip(KINDS, names, strict=True))
    if blocks["feature"] == "transformers":
        monkeypatch.chdir(tmp_path)
        save_small_transformer("vit")
    flags = [word for kind, name in blocks.items() for word in (f"--{kind}", name)]
    flags += [word for option in SHORTCUTS.get(blocks["feature"], []) for word in ("--set", option)]
    flags += ["--data", data, "--qubits", 2, "--layers", 1, "--epochs", 1]
    first, again = (qlego_json("assemble", *flags, "--out", tmp_path / name) for name in "ab")

    assert first["blocks"] == blocks
    assert first | {"run": None} == again | {"run": None}
    run = RunFolder.open(tmp_path / "a")
    assert run.manifest.files == RunFolder.open(tmp_path / "b").manifest.files
    trained = run.trained()
    assert any(not np.array_equal(trained.best[name], w) for name, w in trained.initial.items())

    # `load` refuses a feature block whose hash differs from the one that was saved.
    tested, logits = run.tested()
    backend = blocks["backend"] if run.manifest.circuit else "sim"
    probabilities = load(run.path, backend=backend).predict_proba(x[tested.ids.astype(int)])
    np.testing.assert_allclose(probabilities, softmax(logits, axis=1), atol=1e-4)
