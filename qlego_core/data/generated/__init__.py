"""The generated data sets. A name and a seed give the same data in every release.

So the constants in this folder, and the order of its random draws, must never change: a different
simulation needs a new name.
"""

import hashlib
from collections.abc import Callable

import numpy as np

from qlego_core.data.generated.dots import stability_diagrams
from qlego_core.data.generated.motifs import planted_motifs
from qlego_core.data.named import source_data as source_data
from qlego_core.protocols.dataset import Dataset


def quantum_dots(seed: int | None) -> Dataset:
    return stability_diagrams(_stream(seed), noisy=True)


def quantum_dots_clean(seed: int | None) -> Dataset:
    return stability_diagrams(_stream(seed), noisy=False)


def dna_motifs(seed: int | None) -> Dataset:
    return planted_motifs(_stream(seed))


def _stream(seed: int | None) -> np.random.RandomState:
    key = "source" if seed is None else f"seed {seed:d}"
    # numpy promises that RandomState's streams stay as they are; Generator's may change.
    return np.random.RandomState(np.frombuffer(hashlib.sha256(key.encode()).digest(), "<u4"))


GENERATORS: dict[str, Callable[[int], Dataset]] = {
    "quantum-dots": quantum_dots,
    "quantum-dots-clean": quantum_dots_clean,
    "dna-motifs": dna_motifs,
}
