"""What a run remembers about its data, so that later data can be read alike.

Manifests store this. A field may be added with a default; any other change needs a migration.
"""

from collections.abc import Sequence

from pydantic import BaseModel, ConfigDict

from qlego_core.data.spec import Task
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
