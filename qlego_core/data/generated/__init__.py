"""The generated data sets. A name and a seed give the same data in every release.

So the constants in this folder, and the order of its random draws, must never change: a different
simulation needs a new name.
"""

import hashlib
from collections.abc import Callable
from functools import partial

import numpy as np

from qlego_core.data.generated.dots import stability_diagrams
from qlego_core.data.generated.motifs import planted_motifs
from qlego_core.protocols.dataset import Dataset

_SIMULATIONS: dict[str, Callable[[np.random.RandomState], Dataset]] = {
    "quantum-dots": partial(stability_diagrams, noisy=True),
    "quantum-dots-clean": partial(stability_diagrams, noisy=False),
    "dna-motifs": planted_motifs,
}


def _stream(key: str) -> np.random.RandomState:
    # numpy promises that RandomState's streams stay as they are; Generator's may change.
    return np.random.RandomState(np.frombuffer(hashlib.sha256(key.encode()).digest(), "<u4"))


def _generate(name: str, seed: int) -> Dataset:
    return _SIMULATIONS[name](_stream(f"seed {seed:d}"))


GENERATORS: dict[str, Callable[[int], Dataset]] = {
    name: partial(_generate, name) for name in _SIMULATIONS
}


def source_data(name: str) -> Dataset:
    """More data of the same kind, to pre-train on, from a stream that no seed gives."""
    return _SIMULATIONS[name](_stream("source"))
