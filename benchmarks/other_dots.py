"""`vqc` on dot diagrams that qlego's generators didn't draw.

python benchmarks/other_dots.py [dotnet] [few] [nist] [measured] [--qdflow FILE] [--cache FOLDER]

dotnet: `dotnet`, trained on `quantum-dots-mixed` alone, predicts 24 scans from four laboratories
    and NIST's four simulated devices. With --qdflow, it predicts only that development data, which
    qdflow_diagrams.py writes.
few: behind `dotnet`, a head learns from five patches of each kind, and predicts the rest of that
    NIST device. With --qdflow, the development data stands for the device.
nist: with `ttn` and `resnet18`, each of NIST's devices is predicted after training on the others.
measured: with the same two, a model trained on `quantum-dots` predicts the 24 scans.

The scans and NIST's devices are test data: choose nothing by them.
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
from commands import PUBLIC, SEEDS, over_seeds, qlego
from sklearn.metrics import accuracy_score, balanced_accuracy_score, roc_auc_score

from qlego_core import LegoClassifier, load

MEASURED, NIST = PUBLIC / "dots-measured/scans50.npz", PUBLIC / "dots-nist/patches50.npz"
FEW, DRAWS = 5, 5


def trained(data: str, feature: str, seed: int, cache: Path) -> LegoClassifier:
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--data", data, "--feature", feature, "--head", "vqc", "--seed", seed]
        result = qlego("assemble", *flags, "--out", Path(folder, "run"), cache=cache)
        accuracy = result.summary["test"]["accuracy"]
        print(f"{data}, {feature}, seed {seed}: accuracy {accuracy:.3f}; {result.cost()}")
        return load(Path(folder, "run"))


def report(title: str, y: np.ndarray, runs: list[np.ndarray]) -> None:
    """`runs` has each seed's probabilities of a double dot."""
    accuracy = over_seeds([accuracy_score(y, double > 0.5) for double in runs])
    balanced = over_seeds([balanced_accuracy_score(y, double > 0.5) for double in runs])
    auc = over_seeds([roc_auc_score(y, double) for double in runs])
    print(f"{title}: accuracy {accuracy}, balanced {balanced}, ROC-AUC {auc}", flush=True)


def report_intervals(y: np.ndarray, runs: list[np.ndarray]) -> None:
    """Around the seeds' mean. Unlike a bootstrap's, these stay wide when few scans are wrong."""
    counts = np.bincount(y)
    right = np.mean([np.bincount(y, (double > 0.5) == y) for double in runs], axis=0)
    recalls = np.random.default_rng(0).beta(right + 0.5, counts - right + 0.5, (100_000, 2))
    low, high = np.percentile(recalls.mean(axis=1), [2.5, 97.5])
    print(f"  right: {right.round(1)} of {counts}; balanced accuracy {low:.2f} to {high:.2f}")

    # Each AUC that lies within 1.96 of its own standard errors (Hanley and McNeil's) of ours.
    auc, true = np.mean([roc_auc_score(y, double) for double in runs]), np.linspace(0, 1, 2001)
    pairs = 1 + (counts.mean() - 1) * ((1 - true) / (2 - true) + true / (1 + true))
    near = true[(true - auc) ** 2 <= 1.96**2 * true * (1 - true) * pairs / counts.prod()]
    print(f"  ROC-AUC {near.min():.2f} to {near.max():.2f}")


def dotnet(cache: Path, qdflow: Path | None) -> None:
    models = [trained("quantum-dots-mixed", "dotnet", seed, cache) for seed in SEEDS]
    for path in [qdflow] if qdflow else [MEASURED, NIST]:
        data = np.load(path)
        x, y = data["x"], data["y"]
        runs = [model.predict_proba(x)[:, 1] for model in models]
        report(path.name, y, runs)
        if path == MEASURED:
            report_intervals(y, runs)
        if path == NIST:
            for device in np.unique(data["group"]):
                rows = data["group"] == device
                right = np.mean([(double[rows] > 0.5) == y[rows] for double in runs])
                print(f"  device {device}: accuracy {right:.3f} of {np.bincount(y[rows])}")


def few(qdflow: Path | None) -> None:
    data = np.load(qdflow or NIST)
    x, y = data["x"], data["y"]
    device_of = np.zeros(len(y)) if qdflow else data["group"]
    devices = [np.flatnonzero(device_of == each) for each in np.unique(device_of)]
    devices = [rows for rows in devices if np.bincount(y[rows], minlength=2).min() > FEW]
    for head in ("vqc", "linear"):
        plain, balanced = np.empty((2, DRAWS, len(devices)))
        for draw, device in np.ndindex(plain.shape):
            rows = np.random.default_rng(draw).permutation(devices[device])
            labelled = np.concatenate([rows[y[rows] == kind][:FEW] for kind in (0, 1)])
            rest = np.setdiff1d(rows, labelled)
            model = LegoClassifier(feature="dotnet", head=head, random_state=draw)
            found = model.fit(x[labelled], y[labelled]).predict(x[rest])
            plain[draw, device] = accuracy_score(y[rest], found)
            balanced[draw, device] = balanced_accuracy_score(y[rest], found)
        plain, balanced = (over_seeds(each.mean(axis=1)) for each in (plain, balanced))
        print(f"{head}, {len(devices)} devices: accuracy {plain}, balanced {balanced}", flush=True)


def nist(feature: str, cache: Path) -> None:
    data = np.load(NIST)
    x, y, device = data["x"], data["y"], data["group"]
    runs = np.empty((len(SEEDS), len(y)))
    for seed, double in zip(SEEDS, runs, strict=True):
        model = LegoClassifier(feature=feature, head="vqc", random_state=seed)
        for held in (device == each for each in np.unique(device)):
            model.fit(x[~held], y[~held], groups=device[~held])
            double[held] = model.predict_proba(x[held])[:, 1]
    report(f"nist, {feature}", y, list(runs))


def measured(feature: str, cache: Path) -> None:
    data = np.load(MEASURED)
    models = (trained("quantum-dots", feature, seed, cache) for seed in SEEDS)
    runs = [model.predict_proba(data["x"])[:, 1] for model in models]
    report(f"measured, {feature}", data["y"], runs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("tasks", nargs="*", default=["dotnet", "few", "nist", "measured"])
    parser.add_argument("--qdflow", type=Path)
    parser.add_argument("--cache", type=Path, help="one that holds dotnet already")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        cache = given.cache or Path(folder)
        os.environ["QLEGO_CACHE_DIR"] = str(cache)
        for task in given.tasks:
            if task == "dotnet":
                dotnet(cache, given.qdflow)
            elif task == "few":
                few(given.qdflow)
            else:
                for feature in ("ttn", "resnet18"):
                    {"nist": nist, "measured": measured}[task](feature, cache)
