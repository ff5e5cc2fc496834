"""A name and a seed give the same data in every release, so these figures never change."""

import numpy as np
import pytest

from qlego_core.data.named import make, source_data


@pytest.mark.parametrize(
    ("name", "seed", "of_labels", "of_samples"),
    [
        ("quantum-dots", 0, 1009794, 550.453),
        ("quantum-dots", 1, 992070, 550.227),
        ("quantum-dots", "source", 997391, -169.653),
        ("quantum-dots-clean", 0, 1009794, 776.564),
        ("quantum-dots-clean", "source", 997391, 154.991),
    ],
)
def test_fingerprints(name, seed, of_labels, of_samples):
    """Weighted sums and not hashes, since maths libraries differ in their last bits."""
    data = source_data(name) if seed == "source" else make(name, seed)
    rows = np.arange(len(data.y))
    x = np.asarray(data.x[rows], float).ravel()
    assert data.y @ rows == of_labels
    weights = np.random.RandomState(0).standard_normal(len(x))
    assert x @ weights == pytest.approx(of_samples, abs=0.01)
