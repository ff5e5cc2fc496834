"""The paper's transfer: pre-train `ttn` on JunD's peaks, freeze it, and train on chromosome 22.

python benchmarks/transfer.py [SEED...]

Only 146 windows are bound, so each is predicted once, by a model trained on the other four fifths
of the chromosome. Neighbouring windows are correlated, so the folds are runs of positions, and the
validation split and the bootstrap take whole stretches of 100,000 bases.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from commands import PUBLIC, SEEDS, qlego
from sklearn.metrics import average_precision_score, roc_auc_score

from qlego_core import LegoClassifier

FOLDS, STRETCH, RESAMPLES = 5, 100_000, 500


def read_windows() -> pd.DataFrame:
    windows = pd.read_csv(PUBLIC / "jund/chr22_windows.csv.gz")
    stretch = windows["id"].str.extract(r":(\d+)-", expand=False).astype(int) // STRETCH
    return windows.assign(stretch=stretch, fold=pd.qcut(stretch, FOLDS, labels=False))


def out_of_fold(windows: pd.DataFrame, head: str, block: Path, seed: int) -> np.ndarray:
    options = {"feature.weights": str(block)}
    model = LegoClassifier(feature="ttn", head=head, qubits=8, options=options, random_state=seed)
    bound = np.empty(len(windows))
    for fold, held in windows.groupby("fold"):
        rest = windows[windows["fold"] != fold]
        model.fit(list(rest["sequence"]), rest["label"], groups=rest["stretch"])
        bound[held.index] = model.predict_proba(list(held["sequence"]))[:, 1]
    return bound


def resampled_auc(windows: pd.DataFrame, bound: np.ndarray) -> np.ndarray:
    """The same resamples on every call, so that two heads can be subtracted."""
    stretch, stretches = pd.factorize(windows["stretch"])
    chances = np.full(len(stretches), 1 / len(stretches))
    counts = np.random.default_rng(0).multinomial(len(stretches), chances, RESAMPLES)
    y = windows["label"]
    return np.array([roc_auc_score(y, bound, sample_weight=count[stretch]) for count in counts])


def interval(values: np.ndarray) -> str:
    return "95% interval {:.3f} to {:.3f}".format(*np.percentile(values, [2.5, 97.5]))


def measure(windows: pd.DataFrame, seed: int, folder: Path) -> None:
    block, y = folder / "jund.safetensors", windows["label"]
    source = ["--data", PUBLIC / "jund/peaks.fa.gz", "--negatives", "shuffle"]
    pretrained = qlego("pretrain", "ttn", *source, "--seed", seed, "--out", block, cache=folder)
    print(f"seed {seed}, pretrain: {pretrained.cost()}")
    resampled = {}
    for head in ("vqc", "linear"):
        bound = out_of_fold(windows, head, block, seed)
        resampled[head] = resampled_auc(windows, bound)
        print(
            f"seed {seed}, {head}: ROC-AUC {roc_auc_score(y, bound):.3f}, "
            f"{interval(resampled[head])}; average precision "
            f"{average_precision_score(y, bound):.4f}, against {y.mean():.4f} by chance",
            flush=True,
        )
    print(f"seed {seed}, vqc minus linear: {interval(resampled['vqc'] - resampled['linear'])}")


if __name__ == "__main__":
    for seed in map(int, sys.argv[1:] or SEEDS):
        with tempfile.TemporaryDirectory() as folder:
            os.environ["QLEGO_CACHE_DIR"] = folder
            measure(read_windows(), seed, Path(folder))
