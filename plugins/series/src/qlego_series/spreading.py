"""A projection to the encoder's width that keeps the distances between samples."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qlego_core import FitContext


def spread_over(centred: NDArray[Any], context: FitContext) -> NDArray[Any]:
    """The matrix to the leading principal components, rotated at random.

    The core gives each feature unit variance. For the components themselves that would be
    whitening, which makes noise as loud as signal, and puts a few samples all equally far apart.
    After the rotation their variances are already alike.
    """
    from sklearn.utils.extmath import randomized_svd

    rank = max(1, min(context.width, len(centred) - 1, centred.shape[1]))
    axes = randomized_svd(centred, rank, random_state=context.seed)[2]
    normal = np.random.default_rng(context.seed).standard_normal((context.width, rank))
    return np.asarray(axes.T @ np.linalg.qr(normal)[0].T, centred.dtype)
