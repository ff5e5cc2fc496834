"""Time against the number of samples and of columns, and memory over epochs and over fits.

python benchmarks/scaling.py [width]
"""

import gc
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd
import psutil
from commands import qlego
from sklearn.datasets import make_classification

from qlego_core import LegoClassifier
from qlego_core._util.progress import Progress
from qlego_core.runs.assembling import assemble_run
from qlego_core.runs.config import RunConfig

T = TypeVar("T")


def megabytes() -> float:
    gc.collect()
    return psutil.Process().memory_info().rss / 1e6


class MemoryByEpoch(Progress):
    def __init__(self) -> None:
        self.megabytes: list[float] = []

    def track(self, items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
        for item in items:
            yield item
            if description == "Training":
                self.megabytes.append(megabytes())


def assemble(samples: int, progress: Progress, **flags: object) -> float:
    """Seconds from a CSV of 20 columns to a saved run, with early stopping off."""
    x, y = make_classification(samples, random_state=0)
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "data.csv")
        pd.DataFrame(x).add_prefix("x").assign(label=y).to_csv(data, index=False)
        config = RunConfig.from_flags(
            {"data": str(data), "feature": "raw", "patience": 1000} | flags
        )
        start = time.perf_counter()
        assemble_run(config, Path(folder, "run"), progress)
        return time.perf_counter() - start


def width() -> None:
    """The whole command on 300 rows, from a CSV and from the same numbers as arrays."""
    for columns in (2_000, 20_000):
        x, y = make_classification(300, columns, random_state=0)
        results = {}
        with tempfile.TemporaryDirectory() as folder:
            np.savez(Path(folder, "data.npz"), x=x.round(4), y=y)
            frame = pd.DataFrame(x.round(4)).add_prefix("x").assign(label=y)
            frame.to_csv(Path(folder, "data.csv"), index=False)
            for ending in ("npz", "csv"):
                files = ["--data", Path(folder, f"data.{ending}"), "--out", Path(folder, ending)]
                results[ending] = qlego("assemble", *files, cache=Path(folder, f"{ending}-cache"))
        csv, npz = results["csv"], results["npz"]
        print(
            f"300 × {columns:,}: {csv.cost()} as .csv; {npz.cost()} as .npz; "
            f"{csv.cpu_seconds / npz.cpu_seconds:.2f} times the CPU"
        )


def main() -> None:
    width()
    if sys.argv[1:] == ["width"]:
        return
    assemble(200, Progress(), epochs=1)  # Loads the compiled kernels.
    seconds = assemble(2000, Progress(), layers=2, epochs=30)
    print(f"8 qubits, 2 layers, 2,000 rows, 30 epochs: {seconds:.1f} s")

    watch = MemoryByEpoch()
    assemble(2000, watch, qubits=20, layers=6, epochs=50)
    print(f"20×6: {watch.megabytes[4]:.0f} MB after epoch 5, {watch.megabytes[49]:.0f} MB after 50")

    x, y = make_classification(500, random_state=0)
    after = []
    for seed in range(50):
        LegoClassifier(feature="raw", epochs=3, random_state=seed).fit(x, y)
        after.append(megabytes())
    print(f"LegoClassifier: {after[4]:.0f} MB after fit 5, {after[49]:.0f} MB after fit 50")

    # Last, since the allocator is slow to settle after the largest table.
    for samples in (2_000, 20_000, 200_000):
        seconds = assemble(samples, Progress(), epochs=3)
        print(
            f"{samples:,} rows, 3 epochs: {seconds:.1f} s, {1e6 * seconds / samples:.0f} µs a row"
        )


if __name__ == "__main__":
    main()
