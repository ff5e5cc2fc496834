"""A seed gives the same data in every release, so these figures never change."""

import re

import numpy as np
import pytest

from qlego_dna.motifs import dna_motifs


@pytest.mark.parametrize(
    ("seed", "of_labels", "of_samples"),
    [(0, 4017980, 16.393), (1, 4018314, -192.418), (None, 4007212, -268.249)],
)
def test_fingerprints(seed, of_labels, of_samples):
    data = dna_motifs(seed)
    rows = np.arange(len(data.y))
    x = np.asarray(data.x[rows], float).ravel()
    assert data.y @ rows == of_labels
    weights = np.random.RandomState(0).standard_normal(len(x))
    assert x @ weights == pytest.approx(of_samples, abs=0.01)


def test_most_bound_sequences_hold_the_consensus_and_few_others_do():
    data = dna_motifs(0)
    bases = np.array(list("ACGT"))[data.x[np.arange(len(data.y))].argmax(axis=-1)]
    found = np.array([bool(re.search("TGA[CG]TCA", "".join(row))) for row in bases])
    assert found[data.y == 1].mean() > 0.7
    assert found[data.y == 0].mean() < 0.03
