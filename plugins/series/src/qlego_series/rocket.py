"""The feature block `rocket`: random convolutions of a series and of its differences."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qlego_core import BlockState, Dataset, FeatureBlock, FitContext, QlegoError, setting
from qlego_series.convolutions import KERNELS, TAPS, Floats, convolved, pooled, shifted
from qlego_series.spreading import spread_over

_FEATURES = 4000  # of the series, and as many of its differences
_DILATIONS = 16
_MOST_FITTED = 2000  # series
_LEAST_SPREAD = 0.01  # so that a share which hardly varies isn't blown up
_GOLDEN_RATIO = (1 + 5**0.5) / 2


class _Filters(NamedTuple):
    """The arguments of `pooled`."""

    dilations: NDArray[np.int64]
    channels: NDArray[np.bool_]
    biases: Floats


class Rocket(FeatureBlock):
    """The features span the principal components of about 8,000 shares of outputs over a bias."""

    projection = "none"
    learns_from = "samples"

    def __init__(self, layout: str | None = None) -> None:
        self.layout = layout

    def fit(self, data: Dataset, context: FitContext) -> None:
        random = np.random.default_rng(context.seed)
        given = data.x[np.sort(random.permutation(len(data))[:_MOST_FITTED])]
        self.layout = self.layout or _layout(list(given))
        values = [self._channels_first(sample) for sample in given]
        _check_channels(values, len(values[0]))
        whole = np.concatenate(values, axis=1)
        self.centre, spread = whole.mean(axis=1), whole.std(axis=1)
        self.unit = np.where(spread > 0, spread, 1.0)
        forms = [self._forms(series) for series in values]
        self.filters = [_drawn_filters(form, random) for form in zip(*forms, strict=True)]
        shares = np.stack([self._shares(form) for form in context.progress.track(forms, "Fitting")])
        self.mean, scale = shares.mean(axis=0), shares.std(axis=0) + _LEAST_SPREAD
        self.matrix = spread_over((shares - self.mean) / scale, context) / scale[:, None]

    def transform(self, x: NDArray[Any]) -> Floats:
        values = [self._channels_first(sample) for sample in x]
        _check_channels(values, len(self.centre))
        shares = np.stack([self._shares(self._forms(series)) for series in values])
        features: Floats = (shares - self.mean) @ self.matrix
        return features

    def state(self) -> BlockState:
        arrays = {name: getattr(self, name) for name in ("centre", "unit", "mean", "matrix")}
        for form, filters in enumerate(self.filters):
            arrays |= {f"{name}{form}": array for name, array in filters._asdict().items()}
        return BlockState(arrays, {"layout": self.layout})

    def restore(self, state: BlockState) -> None:
        arrays, self.layout = state.arrays, state.meta["layout"]
        self.centre, self.unit = arrays["centre"], arrays["unit"]
        self.mean, self.matrix = arrays["mean"], arrays["matrix"]
        self.filters = [_Filters(*(arrays[f"{n}{k}"] for n in _Filters._fields)) for k in (0, 1)]
        for dilations, channels, biases in self.filters:  # The kernels don't check their indices.
            shape = (len(dilations), len(KERNELS))
            fits = channels.shape == (*shape, len(self.centre)) and biases.shape[:-1] == shape
            if not (fits and ((dilations > 0) & (dilations < 2**32)).all()):
                raise QlegoError("The filters of the feature block rocket are damaged.")

    def _channels_first(self, sample: NDArray[Any]) -> NDArray[Any]:
        turned = sample.ndim == 2 and self.layout == "steps-first"
        return _without_blanks(sample.T if turned else np.atleast_2d(sample))

    def _forms(self, series: NDArray[Any]) -> tuple[Floats, Floats]:
        """The standardised series, and its differences."""
        series = (series - self.centre[:, None]) / self.unit[:, None]
        steps = np.diff(series) if series.shape[1] > 1 else np.zeros_like(series)
        return np.ascontiguousarray(series, np.float32), np.ascontiguousarray(steps, np.float32)

    def _shares(self, forms: tuple[Floats, Floats]) -> Floats:
        each = (pooled(form, *filters) for form, filters in zip(forms, self.filters, strict=True))
        return np.concatenate([shares.ravel() for shares in each])


def _layout(samples: Sequence[NDArray[Any]]) -> str:
    """Channels come first, as in aeon and sktime, unless that can't be so."""
    shapes = [sample.shape for sample in samples if sample.ndim == 2]
    firsts, lasts = {shape[0] for shape in shapes}, {shape[1] for shape in shapes}
    if len(lasts) != 1 or max(firsts) <= max(lasts):
        return "channels-first"
    if len(firsts) > 1 or max(lasts) < TAPS:
        return "steps-first"
    (first,), (last,) = firsts, lasts
    raise QlegoError(
        f"Each series could be {first} steps of {last} channels, or {first} channels of {last} "
        f"steps. Give {setting('feature.layout', 'steps-first')} or "
        f"{setting('feature.layout', 'channels-first')}."
    )


def _check_channels(values: Sequence[NDArray[Any]], channels: int) -> None:
    if others := {len(series) for series in values} - {channels}:
        raise QlegoError(
            f"Every series needs the same channels, but one has {min(others)} and the first "
            f"training series has {channels}."
        )


def _without_blanks(series: NDArray[Any]) -> NDArray[Any]:
    """Blanks at the end are padding. Others are interpolated."""
    known = ~np.isnan(series)
    if known.all():
        return series
    steps = np.arange(np.flatnonzero(known.any(axis=0))[-1] + 1)
    if not known.any(axis=1).all():
        raise QlegoError("A series has a channel that is blank throughout. Leave that one out.")
    pairs = zip(series, known, strict=True)
    return np.array([np.interp(steps, np.flatnonzero(has), row[has]) for row, has in pairs])


def _drawn_filters(examples: Sequence[Floats], random: np.random.Generator) -> _Filters:
    """Each filter's biases are quantiles of its output on one series, spread evenly."""
    length = np.median([series.shape[1] for series in examples])
    widest = max(1, (length - 1) / (TAPS - 1))
    dilations = np.unique(np.geomspace(1, widest, _DILATIONS).astype(np.int64))
    shape, count = (len(dilations), len(KERNELS)), len(examples[0])
    # Up to nine channels a filter, and few more often than many.
    summed = (2 ** random.uniform(0, np.log2(min(count, TAPS) + 1), (*shape, 1))).astype(int)
    channels = random.random((*shape, count)).argsort(axis=-1) < summed
    biases = np.empty((*shape, round(_FEATURES / np.prod(shape))), np.float32)
    quantiles = ((np.arange(biases.size) + 1) * _GOLDEN_RATIO % 1).reshape(biases.shape)
    for row, kernel in np.ndindex(shape):
        series = examples[int(random.integers(len(examples)))]
        out = np.empty(series.shape[1], np.float32)
        convolved(shifted(series, dilations[row]), kernel, channels[row, kernel], out)
        biases[row, kernel] = np.sort(out)[(quantiles[row, kernel] * len(out)).astype(int)]
    return _Filters(dilations, channels, biases)
