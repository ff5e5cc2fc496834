"""Four numbers that tell a scan from a blank, noise or a photograph, whatever its level and units.

None follows the ratio of signal to noise, in which one instrument differs most from the next.
"""

import numpy as np

from qlego_core._util.arrays import Floats

_LAGS = (1, 2, 4, 8)
_SURE = 12.0  # standard errors of correlation, where white noise has about 3 in all
_PATCHES = 7  # a side
_TINY = 1e-6


def sketch(grey: Floats) -> Floats:
    """Of images (batch, height, width)."""
    z = grey - grey.mean(axis=(1, 2), keepdims=True, dtype=np.float64)
    z /= z.std(axis=(1, 2), keepdims=True).clip(1e-30)
    down, across = (np.diff(z, axis=axis, prepend=z.take([0], axis)) for axis in (1, 2))
    edges = down**2 + across**2
    spread = np.diff(np.log(np.quantile(edges, [0.1, 0.5, 0.9], axis=(1, 2)) + _TINY), axis=0)
    return np.column_stack([_structure(z), *spread, _unevenness(edges)]).astype(np.float32)


def _unevenness(edges: Floats) -> Floats:
    """A photograph has calm patches and busy ones, where an instrument's noise lies on all."""
    for axis in (1, 2):
        runs = np.array_split(edges, min(_PATCHES, edges.shape[axis]), axis)
        edges = np.stack([run.mean(axis) for run in runs], axis)
    unevenness: Floats = np.log(edges + _TINY).std(axis=(1, 2))
    return unevenness


def _structure(z: Floats) -> Floats:
    """How surely nearby pixels are correlated. It is the same for all that are past doubt."""
    products = [
        (lines[:, lag:] * lines[:, :-lag]).sum(axis=(1, 2))
        for lag in _LAGS
        for lines in (z, z.swapaxes(1, 2))
    ]
    errors = np.linalg.norm(products, axis=0) / np.sqrt(z[0].size)
    # A number that never varied in training keeps its own unit, so this sets its weight.
    weighted: Floats = 10 * np.minimum(errors, _SURE)
    return weighted
