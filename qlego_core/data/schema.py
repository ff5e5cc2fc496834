"""What a run remembers about its data, so that later data can be read alike.

Manifests store this. A field may be added with a default; any other change needs a migration.
"""

from collections.abc import Sequence
from typing import Self

from pydantic import BaseModel, ConfigDict

from qlego_core._util.errors import QlegoError
from qlego_core._util.wording import setting
from qlego_core.data.spec import DataSpec, Task
from qlego_core.registry.records import DataKind


class Column(BaseModel):
    """A table's feature column. Numbers may have a `unit`, and text has one-hot `categories`.

    These are in lower case, but for those that differ only in case.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: str
    fill: float | str
    categories: tuple[str, ...] | None = None
    unit: str | None = None


class Forecast(BaseModel):
    """The flags of the same names, for a table that is cut into windows."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    window: int
    horizon: int = 1
    time_column: str | None = None
    group_column: str | None = None

    @classmethod
    def of(cls, spec: DataSpec) -> Self | None:
        if spec.horizon and not spec.window:
            raise QlegoError(f"{setting('horizon')} needs {setting('window')}.")
        if spec.window and spec.task != "regression":
            raise QlegoError(f"{setting('window')} forecasts numbers. Leave out {setting('task')}.")
        given = spec.model_dump(include=set(cls.model_fields), exclude_none=True)
        return cls(**given) if spec.window else None

    @property
    def overlap(self) -> int:
        """How many later windows share a row with each window or its targets."""
        return self.window + self.horizon - 1


class Schema(BaseModel):
    """`shape` is that of one sample. `columns` is empty unless the data was a table with names.

    `magnitude` is the typical largest pixel of an image, to notice later ones in other units.
    For regression, `labels` are the names of the targets. `missing` is the flag's value.
    `offsets` are subtracted from a table's columns, where float32 would lose their detail.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    kind: DataKind
    shape: tuple[int, ...]
    labels: tuple[bool | int | float | str, ...]
    columns: tuple[Column, ...] = ()
    label_column: str | None = None
    magnitude: float | None = None
    task: Task = "classification"
    text_column: str | None = None
    missing: str | None = None
    offsets: tuple[float, ...] = ()
    forecast: Forecast | None = None

    def shown_cells(self, sample: Sequence[float], most: int) -> dict[str, str]:
        """The first columns of a table's sample under their names, as the file had them."""
        unnamed = (Column(name=f"x{n}", fill=0) for n in range(min(len(sample), most)))
        cells, start = {}, 0
        for place, column in enumerate(self.columns[:most] or unnamed):
            values = list(sample[start : start + len(column.categories or [None])])
            start += len(values)
            if column.categories is not None:
                cells[column.name] = column.categories[values.index(1)] if any(values) else ""
            elif self.offsets and self.offsets[place]:
                cells[column.name] = f"{float(values[0]) + self.offsets[place]:z.12g}"
            else:
                cells[column.name] = f"{values[0]:z.6g}"
        return cells
