"""DNA with (label 1) and without (label 0) a planted binding site of AP-1, the family of JunD.

Sites are drawn base by base around the consensus TGA(C/G)TCA, so some are weak, and background
holds near matches by chance: no classifier can be perfect.

A seed gives the same data in every release, so the constants here and the order of the random draws
must never change.
"""

import hashlib

import numpy as np
from numpy.typing import NDArray

from qlego_core import Dataset
from qlego_dna.onehot import OneHotSequences

COUNT = 4000
LENGTH = 101

# The chances of A, C, G and T at each position. They are made up, not measured.
MOTIF = np.array(
    [
        [0.55, 0.10, 0.30, 0.05],
        [0.01, 0.01, 0.01, 0.97],
        [0.01, 0.01, 0.94, 0.04],
        [0.97, 0.01, 0.01, 0.01],
        [0.03, 0.62, 0.32, 0.03],
        [0.01, 0.01, 0.01, 0.97],
        [0.04, 0.94, 0.01, 0.01],
        [0.97, 0.01, 0.01, 0.01],
        [0.05, 0.30, 0.10, 0.55],
    ]
)


def dna_motifs(seed: int | None) -> Dataset:
    """Balanced sequences of varied GC content. A site lies anywhere, on either strand."""
    key = "source" if seed is None else f"seed {seed:d}"
    # numpy promises that RandomState's streams stay as they are; Generator's may change.
    random = np.random.RandomState(np.frombuffer(hashlib.sha256(key.encode()).digest(), "<u4"))
    y = random.permutation(COUNT) % 2
    gc = random.uniform(0.35, 0.6, (COUNT, 1))
    background = np.stack([1 - gc, gc, gc, 1 - gc], axis=-1) / 2
    bases = _draw(random, background, LENGTH)

    sites = _draw(random, MOTIF, len(MOTIF))
    reverse = random.random_sample((COUNT, 1)) < 0.5
    sites = np.where(reverse, 3 - sites[:, ::-1], sites)
    starts = (random.random_sample((COUNT, 1)) * (LENGTH - len(MOTIF) + 1)).astype(int)
    bound = np.flatnonzero(y)
    bases[bound[:, np.newaxis], starts[bound] + np.arange(len(MOTIF))] = sites[bound]

    sequences = ["".join(row) for row in np.array(list("ACGT"))[bases].tolist()]
    return Dataset(kind="sequence", x=OneHotSequences(sequences), y=y, labels=(0, 1))


def _draw(
    random: np.random.RandomState, chances: NDArray[np.float64], length: int
) -> NDArray[np.int64]:
    """(COUNT, length) bases, numbered 0 to 3, from `chances` that broadcast to that by 4."""
    thresholds = chances.cumsum(axis=-1)[..., :3]
    bases: NDArray[np.int64] = (random.random_sample((COUNT, length, 1)) >= thresholds).sum(axis=-1)
    return bases
