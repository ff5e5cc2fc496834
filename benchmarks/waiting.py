"""The time that users feel: a first run, two runs side by side, and a few predictions.

It takes about three minutes on an idle machine, uses two cores, and fails if a target is missed.
The figures go to stdout as they come, and what `qlego` says goes to stderr.
"""

import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from commands import qlego
from PIL import Image
from sklearn.datasets import load_breast_cancer

MOST_FIRST_RUN_SECONDS, MOST_SIDE_BY_SIDE = 8, 2.3


def write_data(folder: Path) -> None:
    load_breast_cancer(as_frame=True).frame.to_csv(folder / "table.csv", index=False)
    random = np.random.default_rng(0)
    for name, count, brightest in ("images/a", 200, 160), ("images/b", 200, 255), ("few", 4, 200):
        (folder / name).mkdir(parents=True)
        for index in range(count):
            pixels = random.integers(brightest, size=(64, 64, 3), dtype=np.uint8)
            Image.fromarray(pixels).save(folder / name / f"{index}.png")


def assemble(folder: Path, name: str, *words: object) -> float:
    """Its seconds. It has a cache of its own, so that it extracts its own features."""
    return qlego("assemble", *words, "--out", folder / name, cache=folder / f"{name}-cache").seconds


def say(line: str) -> None:
    print(f"- {line}.", flush=True)


def main(folder: Path) -> bool:
    write_data(folder)
    table = "--data", folder / "table.csv", "--label-column", "target"
    first, second = (assemble(folder, name, *table) for name in ("first", "second"))
    say(f"The first assemble on a table: {first:.1f} s, and the second {second:.1f} s")
    met = first - second <= MOST_FIRST_RUN_SECONDS
    ring = "--qubits", 12, "--layers", 6, "--set", "head.entangler=ring"
    assemble(folder, "compiling", *table, *ring, "--epochs", 1)
    runs = {
        "a 12×6 ring": (*table, *ring, "--epochs", 60, "--patience", 60),
        "images": ("--data", folder / "images"),
    }
    for name, words in runs.items():
        alone = assemble(folder, name, *words)
        with ThreadPoolExecutor(2) as pool:
            pair = [pool.submit(assemble, folder, f"{name} {side}", *words) for side in "ab"]
        ratio = max(each.result() for each in pair) / alone
        say(f"Two runs on {name}: each within {ratio:.2f} times the {alone:.1f} s of one")
        met &= ratio <= MOST_SIDE_BY_SIDE
    words = "predict", folder / "images", folder / "few", "--out", folder / "few.csv"
    say(f"Predicting 4 images: {qlego(*words, cache=folder / 'cache').seconds:.1f} s")
    return met


if __name__ == "__main__":
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    for variable in [name for name in os.environ if name.endswith("_NUM_THREADS")]:
        del os.environ[variable]
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["NUMBA_CACHE_DIR"] = str(Path(scratch, "kernels"))
        sys.exit(0 if main(Path(scratch)) else "A target was missed.")
