"""The `pca` feature block."""

import math

import numpy as np
from numpy.typing import NDArray
from sklearn.decomposition import PCA

from qlego_core import BlockState, Dataset, FeatureBlock, FitContext, QlegoError

Floats = NDArray[np.floating]

STATE_VERSION = 1
MAX_FIT_VALUES = 32_000_000

# A component with less than this share of the first one's variance is rounding error, which the
# standardisation before the encoder would blow up into a feature.
_NEGLIGIBLE = 1e-10


class PrincipalComponents(FeatureBlock):
    """Features are (sample - mean) @ components.T, with any scaling folded into the components."""

    projection = "none"

    _mean: Floats  # shaped like a sample
    _components: Floats  # (features, values of a sample)

    def __init__(self, standardize: bool | None = None) -> None:
        self._standardize = standardize

    def fit(self, data: Dataset, context: FitContext) -> None:
        random = np.random.default_rng(context.seed)
        x = _rows_to_fit(data, context, random)
        varies = np.ptp(x, axis=0) > 0
        mean = x.mean(axis=0)
        self._mean = mean.reshape(data.x.shape[1:])
        if not varies.any():
            context.progress.warn("The training samples are all the same: pca has nothing to find.")
            self._components = np.zeros((1, mean.size))
            return

        x -= mean
        variance = np.einsum("ij,ij->j", x, x) / len(x)
        # A table's columns come in different units; pixels and bases share one.
        standardize = data.kind == "table" if self._standardize is None else self._standardize
        scale = np.sqrt(np.where(varies & standardize, variance, variance.mean()))
        x /= scale

        count = min(context.width, *x.shape)
        pca = PCA(count, copy=False, random_state=random.integers(2**32)).fit(x)
        kept = pca.explained_variance_ > _NEGLIGIBLE * pca.explained_variance_[0]
        self._components = np.ascontiguousarray(pca.components_[kept] * varies / scale)

    def transform(self, x: Floats) -> Floats:
        if x.shape[1:] != self._mean.shape:
            raise QlegoError(
                f"These samples have the shape {x.shape[1:]}, and pca was fitted on "
                f"{self._mean.shape}. Give samples of that shape, or assemble a new model."
            )
        centred = (x - self._mean).reshape(len(x), self._mean.size)
        return (centred @ self._components.T).astype(np.float32)

    def state(self) -> BlockState:
        arrays = {"mean": self._mean, "components": self._components}
        return BlockState(arrays, {"version": STATE_VERSION})

    def restore(self, state: BlockState) -> None:
        if (version := state.meta.get("version")) != STATE_VERSION:
            raise QlegoError(
                f"This pca block was saved in format {version}, and the plugin reads format "
                f"{STATE_VERSION}. Upgrade the plugin."
            )
        mean, components = state.arrays.get("mean"), state.arrays.get("components")
        if mean is None or components is None or components.shape[1:] != (mean.size,):
            raise QlegoError("The saved pca block is damaged. Assemble the model again.")
        self._mean, self._components = mean, components


def _rows_to_fit(data: Dataset, context: FitContext, random: np.random.Generator) -> Floats:
    """The samples as a float64 matrix, or a random share of them that keeps memory bounded."""
    columns = math.prod(data.x.shape[1:])
    most = max(MAX_FIT_VALUES // columns, context.width + 1)
    if len(data) > most:
        context.progress.note(f"pca is fitted on {most:,} of the {len(data):,} training samples.")
        data = data.take(np.sort(random.choice(len(data), most, replace=False)))
    return np.concatenate(list(data.batches()), dtype=np.float64).reshape(len(data), columns)
