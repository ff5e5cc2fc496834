"""The kind of data `series`: a sample is an array of steps, or of channels and steps."""

import io
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qlego_core import Dataset, QlegoError, SampleKind

MOST_VALUES = 1_000_000  # of one series


class Series(SampleKind):
    """Samples are float64, with NaN for a blank or for padding."""

    noun = "time series"
    takes_numbers = True
    many_directions = True

    def checked(self, x: Any, where: Callable[[int], str]) -> NDArray[Any]:
        rows = np.arange(x.shape[0])
        checked = (_checked(sample, where, row) for row, sample in enumerate(x[rows]))
        return np.fromiter(checked, object, len(rows))

    def describe(self, shape: tuple[int, ...]) -> str:
        return f"{shape[0]:,} time series"

    def preferred_features(self, shape: tuple[int, ...], qubits: int) -> Sequence[str]:
        return ["rocket"]

    def default_settings(self, head: str, samples: int) -> dict[str, Any]:
        """The small components still help a kernel, if it doesn't whiten them."""
        wide = {"qubits": int(np.clip(samples, 32, 128)), "head.whiten": 0.0, "head.warp": False}
        return wide if head == "kernel" else {}

    def sketch(self, data: Dataset) -> NDArray[Any]:
        return np.array([_sketch(sample) for batch in data.batches() for sample in batch])

    def shown(self, sample: Any) -> bytes:
        from matplotlib.figure import Figure

        figure, png = Figure((1.6, 1.6)), io.BytesIO()
        axes = figure.add_axes((0, 0, 1, 1))
        axes.plot(_steps_first(sample)[:, :6], linewidth=1)
        axes.set_axis_off()
        figure.savefig(png, format="png", dpi=80)
        return png.getvalue()


def _checked(sample: Any, where: Callable[[int], str], row: int) -> NDArray[np.float64]:
    try:
        series = np.asarray(sample, np.float64)
    except (TypeError, ValueError) as error:
        raise QlegoError(f"{where(row)} is no series of numbers: {error}.") from error
    if series.ndim not in (1, 2):
        raise QlegoError(
            f"{where(row)} has the shape {series.shape}. A series is (steps,) or (channels, steps)."
        )
    if series.size > MOST_VALUES:
        raise QlegoError(
            f"{where(row)} has {series.size:,} values, and the limit is {MOST_VALUES:,}. Cut it up."
        )
    if np.isinf(series).any() or np.isnan(series).all():
        fault = "holds infinity" if np.isinf(series).any() else "has no values"
        raise QlegoError(f"{where(row)} {fault}. Remove that series, or mend it.")
    return series


def _steps_first(sample: NDArray[Any]) -> NDArray[Any]:
    """For a summary or a picture, the longer axis is taken as time."""
    series = np.atleast_2d(sample)
    return series if series.shape[0] > series.shape[1] else series.T


def _sketch(sample: NDArray[Any]) -> list[float]:
    """The level, the spread, the roughness and the length."""
    values = _steps_first(sample).ravel(order="F")
    values = values[~np.isnan(values)]
    spread = values.std()
    roughness = np.abs(np.diff(values)).mean() / spread if spread else 0.0
    return [values.mean(), spread, roughness, np.log(len(values))]
