"""How often blank scans, noise and photographs are flagged, and how often the test split is.

python benchmarks/familiarity.py [FEATURE...]
"""

import sys
import warnings

import numpy as np
import pandas as pd
from commands import PUBLIC
from matplotlib.cbook import get_sample_data
from PIL import Image

from qlego_core import LegoClassifier, QlegoWarning
from qlego_core.data.reading import read
from qlego_core.data.spec import DataSpec
from qlego_core.data.splitting import split
from qlego_core.features.familiarity import UNFAMILIAR

EACH = 60


def strangers(scans: np.ndarray) -> dict[str, np.ndarray]:
    """Of the scans' own size, level and spread, so that neither gives them away."""
    random, shape = np.random.RandomState(0), scans.shape[1:]
    like = scans[random.choice(len(scans), EACH)]
    level, spread = like.mean(axis=(1, 2), keepdims=True), like.std(axis=(1, 2), keepdims=True)
    crops = []
    photograph = np.asarray(Image.open(get_sample_data("grace_hopper.jpg")))  # no block has seen it
    for _ in range(EACH):
        side, left, top = random.randint(150, 300), random.randint(212), random.randint(300)
        crop = Image.fromarray(photograph[top : top + side, left : left + side])
        grey = np.asarray(crop.convert("L").resize(shape[::-1]), float)
        crops.append((grey - grey.mean()) / grey.std())
    return {
        "blank": level + np.zeros(shape),
        "noise": level + spread * random.standard_normal((EACH, *shape)),
        "photographs": level + spread * np.array(crops),
    }


def generated(name: str):
    data = split(read(DataSpec(data=name), 0), 0).data.take(np.arange(1300))
    x, y = np.concatenate([*data.batches(100)]).reshape(-1, 50, 50), data.y
    yield (x[:1050], y[:1050]), x[1050:]


def nist():
    """Each device in turn is the test split, which training never saw."""
    data = np.load(PUBLIC / "dots-nist/patches50.npz")
    for device in np.unique(data["group"]):
        held = data["group"] == device
        yield [data[name][~held] for name in ("x", "y", "group")], data["x"][held]


def flagged(feature: str, train: tuple, test: np.ndarray) -> dict[str, float]:
    model = LegoClassifier(feature=feature, head="linear", epochs=1).fit(*train)
    sets = {**strangers(train[0]), "test split": test}
    return {name: (model.familiarity(x) < UNFAMILIAR).mean() for name, x in sets.items()}


if __name__ == "__main__":
    warnings.simplefilter("ignore", QlegoWarning)
    sources = {name: [*generated(name)] for name in ("quantum-dots", "quantum-dots-mixed")}
    for source, splits in (sources | {"dots-nist": [*nist()]}).items():
        for feature in sys.argv[1:] or ["resnet18", "dotnet", "ttn"]:
            shares = pd.DataFrame(flagged(feature, *each) for each in splits)
            means = ", ".join(f"{name} {share:.1%}" for name, share in shares.mean().items())
            worst = shares["test split"].max()
            print(f"{source}, {feature}: {means} (at most {worst:.1%})", flush=True)
