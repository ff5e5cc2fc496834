"""What a run remembers about its data, so that later data can be read alike.

Manifests store this for ever: a field may be added with a default, and none may change.
"""

from pydantic import BaseModel, ConfigDict

from qlego_core.data.spec import Stored, Task
from qlego_core.registry.records import DataKind


class Column(BaseModel):
    """A table's feature column. Text has `categories`, as `words.fold` spells them, one-hot."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: str
    fill: float | str
    categories: tuple[str, ...] | None = None


class Schema(Stored):
    """`shape` is that of one sample. `columns` is empty unless the data was a table with names.

    `magnitude` is the typical largest pixel of an image, to notice later ones in other units.
    For regression, `labels` are the names of the targets.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
    _later = ("task", "text_column")

    kind: DataKind
    shape: tuple[int, ...]
    labels: tuple[bool | int | float | str, ...]
    columns: tuple[Column, ...] = ()
    label_column: str | None = None
    magnitude: float | None = None
    task: Task = "classification"
    text_column: str | None = None
