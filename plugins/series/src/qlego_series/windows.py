"""The kind of data `window`: the latest steps of a table, from which the next are forecast.

A target is the change from the window's last value, so predicting zero is persistence.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from qlego_core import Dataset, QlegoError, SampleKind, setting

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_STEPS = 1000  # of a window, and of a horizon


class Window(NamedTuple):
    """The arrays are views of the table's, so a window takes no room of its own.

    `values` is (steps, columns), with the target first. `times` names the window's steps, and then
    those ahead. `series` is the value of the group column, or is empty.
    """

    values: NDArray[np.float64]
    columns: tuple[str, ...]
    times: NDArray[np.str_]
    series: str

    @property
    def last(self) -> float:
        return float(self.values[-1, 0])

    @property
    def ahead(self) -> NDArray[np.str_]:
        return self.times[len(self.values) :]


class Windows(SampleKind):
    noun = "windows of a series"

    def windows(
        self, table: Any, window: int, horizon: int, progress: Any, *, labelled: bool
    ) -> tuple[Dataset, NDArray[Any]]:
        if max(window, horizon) > MOST_STEPS:
            raise QlegoError(f"A window and a horizon are at most {MOST_STEPS:,} steps each.")
        from qlego_series.stretches import latest, stretches_of

        columns, target = tuple(table.columns), table.columns[0]
        samples: list[Window] = []
        targets, ends, steps = [], [], window + horizon if labelled else window
        for series, rows in table.groupby(level=0, sort=False):
            found = stretches_of(rows.droplevel(0), series, horizon, progress)
            for values, times, names in found if labelled else [latest(found, window, series)]:
                if len(values) < steps:
                    continue
                samples += [
                    Window(values[n : n + window], columns, names[n : n + window + horizon], series)
                    for n in range(len(values) - steps + 1)
                ]
                onwards = sliding_window_view(values[window - 1 :, 0], steps - window + 1)
                targets.append(onwards[:, 1:] - onwards[:, :1])
                ends.append(times[window - 1 :][: len(onwards)])
        if not samples:
            raise QlegoError(
                f"{target!r} never has {steps} steps in a row, which a window and its horizon "
                f"need. Give a smaller {setting('window')}, or fill in any gaps."
            )
        data = Dataset(
            kind=self.name,
            x=np.fromiter(samples, object, len(samples)),
            y=np.concatenate(targets) if labelled else None,
            ids=np.array([f"{sample.series} {sample.ahead[0]}".strip() for sample in samples]),
        )
        order = np.argsort(times := np.concatenate(ends), kind="stable")
        return data.take(order), times[order]

    def describe(self, shape: tuple[int, ...]) -> str:
        return f"{shape[0]:,} window{'' if shape[0] == 1 else 's'}"

    def preferred_features(self, shape: tuple[int, ...], qubits: int) -> Sequence[str]:
        return ["lags"]

    def default_settings(self, head: str, samples: int) -> dict[str, Any]:
        """Neighbouring windows are near copies, so batches are large. Small angles start linear."""
        batch_size = int(np.clip(samples // 24, 64, 512))
        return {"batch_size": batch_size, "encoder.scale": 0.3} if head == "dressed" else {}

    def shown(self, sample: Any) -> dict[str, str]:
        return {"last value": f"{sample.last:z.6g}"}

    def answers(self, data: Dataset, values: NDArray[Any]) -> dict[str, list[Any]]:
        samples = data.x[np.arange(len(data))]
        columns = {
            "series": [sample.series for sample in samples for _ in sample.ahead],
            "time": [str(time) for sample in samples for time in sample.ahead],
            "prediction": (values + [[sample.last] for sample in samples]).ravel().tolist(),
        }
        return {name: cells for name, cells in columns.items() if name != "series" or any(cells)}

    def figures(self, data: Dataset, values: NDArray[Any]) -> dict[str, "Figure"]:
        from qlego_series.figures import forecast_figures

        return forecast_figures(data, values)
