"""The plugin `series` on UCR's sets and on ETTh1, beside the published figures.

python benchmarks/series.py [kernel] [vqc] [linear] [forecast] [--validate]

With --validate a third of each training set is scored, and no test row is, which is the way to try
a change.
"""

import argparse
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from commands import PUBLIC, SEEDS, over_seeds, qlego
from sklearn.model_selection import train_test_split

from qlego_core import LegoClassifier

FORECAST = ["--label-column", "OT", "--window", 96, "--horizon", 24]


def classify(head: str, *, validate: bool) -> None:
    start, scores = time.process_time(), {}
    with np.load(PUBLIC / "ucr/sets.npz") as arrays:
        for name in dict.fromkeys(key.partition("/")[0] for key in arrays):
            train, test = arrays[f"{name}/train"], arrays[f"{name}/test"]
            if validate:
                train, test = train_test_split(train, test_size=1 / 3, random_state=0)
            model = LegoClassifier(feature="rocket", head=head, random_state=0)
            scores[name] = model.fit(train[:, 1:], train[:, 0]).score(test[:, 1:], test[:, 0])
            print(f"  {name}, {head}: {scores[name]:.3f}", flush=True)
    seconds = time.process_time() - start
    mean = pd.Series(scores).mean()
    print(f"{head}: mean accuracy {mean:.4f} on {len(scores)} sets, {seconds:.0f} CPU-s")


def forecast(folder: Path) -> None:
    flags = ["assemble", "--data", PUBLIC / "ett/ETTh1.csv.gz", *FORECAST]
    results = [
        qlego(*flags, "--seed", seed, "--out", folder / str(seed), cache=folder) for seed in SEEDS
    ]
    for model, key, score in [
        ("the head", "test", "rmse"),
        ("ridge regression", "linear_probe", "rmse"),
        ("persistence", "test", "persistence_rmse"),
    ]:
        print(f"ETTh1, {model}: RMSE {over_seeds([r.summary[key][score] for r in results])}")
    print(f"ETTh1, each seed: {'; '.join(result.cost() for result in results)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("tasks", nargs="*", default=["kernel", "vqc", "linear", "forecast"])
    parser.add_argument("--validate", action="store_true")
    given = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    for task in given.tasks:
        if task == "forecast":
            with tempfile.TemporaryDirectory() as folder:
                forecast(Path(folder))
        else:
            classify(task, validate=given.validate)
