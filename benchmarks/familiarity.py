"""How often blank scans, noise and photographs are flagged, and how often the test split is.

python benchmarks/familiarity.py [FEATURE...]
"""

import sys
import warnings

import numpy as np
from commands import PUBLIC
from PIL import Image
from sklearn.datasets import load_sample_images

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
    for photograph in load_sample_images().images * (EACH // 2):
        side, left, top = random.randint(150, 300), random.randint(340), random.randint(127)
        crop = Image.fromarray(photograph[top : top + side, left : left + side])
        grey = np.asarray(crop.convert("L").resize(shape[::-1]), float)
        crops.append((grey - grey.mean()) / grey.std())
    return {
        "blank": level + np.zeros(shape),
        "noise": level + spread * random.standard_normal((EACH, *shape)),
        "photographs": level + spread * np.array(crops),
    }


def generated():
    data = split(read(DataSpec(data="quantum-dots"), 0), 0).data.take(np.arange(1000))
    x, y = np.concatenate([*data.batches(100)]).reshape(-1, 50, 50), data.y
    return (x[:750], y[:750]), x[750:]


def nist():
    """The test split is a device that training never saw."""
    data = np.load(PUBLIC / "dots-nist/patches50.npz")
    held = data["group"] == data["group"].max()
    return [data[name][~held] for name in ("x", "y", "group")], data["x"][held]


if __name__ == "__main__":
    warnings.simplefilter("ignore", QlegoWarning)
    for source in (generated, nist):
        train, test = source()
        for feature in sys.argv[1:] or ["resnet18", "ttn", "pca"]:
            model = LegoClassifier(feature=feature, head="linear", epochs=1).fit(*train)
            sets = {**strangers(train[0]), "test split": test}
            flagged = (
                f"{k} {(model.familiarity(x) < UNFAMILIAR).mean():.1%}" for k, x in sets.items()
            )
            print(f"{source.__name__}, {feature}: {', '.join(flagged)}", flush=True)
