"""DNA with (label 1) and without (label 0) a planted binding site of AP-1, the family of JunD.

Sites are drawn base by base around the consensus TGA(C/G)TCA, so some are weak, and background
holds near matches by chance: no classifier can be perfect.
"""

import numpy as np

from qlego_core._util.arrays import Floats, Ints
from qlego_core.data.dna.onehot import OneHotSequences
from qlego_core.protocols.dataset import Dataset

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


def planted_motifs(random: np.random.RandomState) -> Dataset:
    """Balanced sequences of varied GC content. A site lies anywhere, on either strand."""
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


def _draw(random: np.random.RandomState, chances: Floats, length: int) -> Ints:
    """(COUNT, length) bases, numbered 0 to 3, from `chances` that broadcast to that by 4."""
    thresholds = chances.cumsum(axis=-1)[..., :3]
    bases: Ints = (random.random_sample((COUNT, length, 1)) >= thresholds).sum(axis=-1)
    return bases
