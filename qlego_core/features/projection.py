"""The frozen affine map from a feature block's width to the encoder's."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from qlego_core._util.arrays import Floats, Ints
from qlego_core._util.errors import QlegoError
from qlego_core._util.wording import count

_FITTED_VALUES = 40_000_000  # Bounds the float64 copy that the fit works on.
_ROWS_AT_ONCE = 4096
_FLOAT32_NOISE = 1e-6


@dataclass(frozen=True, eq=False)
class Projection:
    """`(features - mean) @ matrix`, with unit variance on the training split."""

    mean: Floats
    matrix: Floats

    @classmethod
    def fit(
        cls, features: Floats, rows: Ints, method: str, width: int, *, seed: int, rescale: bool
    ) -> Projection:
        """Fit on `features[rows]`. `rescale` is for columns in different units."""
        if method == "none" and features.shape[1] > width:
            raise QlegoError(
                f"feature.projection=none can't fit {features.shape[1]} features into an encoder "
                f"that takes {width}. Use feature.projection=pca, or more qubits."
            )
        random = np.random.RandomState(seed)
        most = max(1000, _FITTED_VALUES // features.shape[1])
        x = features[random.permutation(rows)[:most]].astype(np.float64)
        mean = x.mean(axis=0)
        x -= mean
        spread = x.std(axis=0)
        varies = spread > _FLOAT32_NOISE * np.abs(mean)
        unit = np.where(varies & rescale, spread, 1.0)
        x *= varies / unit
        matrix = _directions(x, method, width, random)
        # With fewer features than the encoder takes, they repeat.
        matrix = matrix[:, np.arange(width) % matrix.shape[1]]
        scale = (x @ matrix).std(axis=0)
        return cls(mean, matrix * (varies / unit)[:, None] / np.where(scale > 0, scale, 1.0))

    def __call__(self, features: Floats) -> Floats:
        if features.shape[1] != len(self.mean):
            raise QlegoError(
                f"These samples give {count(features.shape[1], 'feature')}, and the model was "
                f"trained on {len(self.mean)}. They need the size or length of the training "
                "samples."
            )
        projected = np.empty((len(features), self.matrix.shape[1]), np.float32)
        for start in range(0, len(features), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            projected[rows] = (features[rows] - self.mean) @ self.matrix
        return projected


def _directions(x: Floats, method: str, width: int, random: np.random.RandomState) -> Floats:
    columns = x.shape[1]
    if method == "pca" and x.any():
        from sklearn.decomposition import PCA  # seconds to import, and predicting needs none

        pca = PCA(min(width, *x.shape), random_state=random).fit(x)
        # Standardising a direction that holds only rounding error would make a feature of it.
        real = pca.singular_values_ > 1e-5 * pca.singular_values_[0]
        components: Floats = pca.components_[real].T
        return components
    if columns <= width:
        return np.eye(columns)
    return np.linalg.qr(random.standard_normal((columns, width)))[0]
