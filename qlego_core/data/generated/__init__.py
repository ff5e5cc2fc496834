"""The generated data sets. A name and a seed give the same data in every release.

So the constants in this folder, and the order of its random draws, must never change: a different
simulation needs a new name.
"""

import hashlib

import numpy as np

from qlego_core.data.generated.dots import stability_diagrams
from qlego_core.protocols.dataset import Dataset


def quantum_dots(seed: int | None) -> Dataset:
    return stability_diagrams(_stream(seed), noisy=True)


def quantum_dots_clean(seed: int | None) -> Dataset:
    return stability_diagrams(_stream(seed), noisy=False)


def _stream(seed: int | None) -> np.random.RandomState:
    key = "source" if seed is None else f"seed {seed:d}"
    # numpy promises that RandomState's streams stay as they are; Generator's may change.
    return np.random.RandomState(np.frombuffer(hashlib.sha256(key.encode()).digest(), "<u4"))
