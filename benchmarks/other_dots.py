"""`ttn` and `resnet18` under `vqc`, on dot diagrams that qlego's generator didn't draw.

python benchmarks/other_dots.py [nist] [measured]

nist: each of NIST's four simulated devices is predicted by a model trained on the other three.
measured: a model trained on `quantum-dots` predicts 24 scans from four laboratories.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from commands import PUBLIC, SEEDS, over_seeds, qlego
from sklearn.metrics import accuracy_score, balanced_accuracy_score, roc_auc_score

from qlego_core import LegoClassifier, load


def nist(feature: str, seed: int, folder: Path) -> tuple[np.ndarray, np.ndarray]:
    data = np.load(PUBLIC / "dots-nist/patches50.npz")
    x, y, device = data["x"], data["y"], data["group"]
    model = LegoClassifier(feature=feature, head="vqc", random_state=seed)
    double = np.empty(len(y))
    for held in (device == each for each in np.unique(device)):
        model.fit(x[~held], y[~held], groups=device[~held])
        double[held] = model.predict_proba(x[held])[:, 1]
    return y, double


def measured(feature: str, seed: int, folder: Path) -> tuple[np.ndarray, np.ndarray]:
    data, run = np.load(PUBLIC / "dots-measured/scans50.npz"), folder / f"{feature}-{seed}"
    blocks = ["--feature", feature, "--head", "vqc"]
    qlego("assemble", *blocks, "--data", "quantum-dots", "--seed", seed, "--out", run, cache=folder)
    return data["y"], load(run).predict_proba(data["x"])[:, 1]


def measure(task: str, feature: str, folder: Path) -> None:
    runs = [TASKS[task](feature, seed, folder) for seed in SEEDS]
    accuracy = over_seeds([accuracy_score(y, double > 0.5) for y, double in runs])
    balanced = over_seeds([balanced_accuracy_score(y, double > 0.5) for y, double in runs])
    auc = over_seeds([roc_auc_score(y, double) for y, double in runs])
    print(f"{task}, {feature}: accuracy {accuracy}, balanced {balanced}, ROC-AUC {auc}", flush=True)


TASKS = {"nist": nist, "measured": measured}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["QLEGO_CACHE_DIR"] = folder
        for task in sys.argv[1:] or TASKS:
            for feature in ("ttn", "resnet18"):
                measure(task, feature, Path(folder))
