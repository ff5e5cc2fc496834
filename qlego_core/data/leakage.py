"""Leakage checks: faults of the data that make scores look better than they are."""

from collections.abc import Mapping

import numpy as np

from qlego_core._util.arrays import Array, Ints
from qlego_core._util.progress import Progress
from qlego_core.data.schema import Schema
from qlego_core.data.words import count, quoted
from qlego_core.protocols.dataset import Dataset

_PER_CLASS = 200  # rows of each class that are compared with the label
_FEWEST = 10  # with fewer rows, a column often matches the label by chance
_AGREEMENT = 0.98


def check_label_copies(data: Dataset, schema: Schema, train: Ints, progress: Progress) -> None:
    """Warn of a column that has one value for each class, however it spells them."""
    if data.kind != "table" or data.y is None or len(train) < _FEWEST:
        return
    classes = len(data.labels)
    if schema.task == "regression":
        rows = train[:: 1 + len(train) // 1000]
    else:
        rows = np.concatenate([train[data.y[train] == c][:_PER_CLASS] for c in range(classes)])
    x, y = data.x[rows], data.y[rows]
    if len(rows) < 3 * classes:  # with a row or two in each class, any measurement would do
        return
    names = [repr(column.name) for column in schema.columns]
    widths = [len(column.categories or "1") for column in schema.columns] or [1] * x.shape[1]
    for place, cells in enumerate(np.split(x, np.cumsum(widths)[:-1], axis=1)):
        values = cells[:, 0] if cells.shape[1] == 1 else cells.argmax(axis=1)
        if _rescales(values, y) if schema.task == "regression" else _copies(values, y, classes):
            progress.warn(
                f"The column {names[place] if names else f'{place} (counting from 0)'} copies the "
                "label, so the scores will be too good. Remove it, unless it will be known for "
                "new samples too."
            )


def _rescales(values: Array, y: Array) -> bool:
    """Whether the column is one of the targets, in any unit."""
    values, y = values - values.mean(dtype=np.float64), y - y.mean(axis=0)
    return bool(((values @ y) ** 2 > (1 - 1e-8) * (values @ values) * (y * y).sum(axis=0)).any())


def _copies(values: Array, y: Ints, classes: int) -> bool:
    distinct, codes = np.unique(values, return_inverse=True)
    if not classes <= len(distinct) <= 2 * classes:
        return False
    table = np.zeros((classes, len(distinct)))
    np.add.at(table, (y, codes), 1)
    agreement = (table.max(axis=1) / table.sum(axis=1)).mean()
    return bool(agreement >= _AGREEMENT) and len(set(table.argmax(axis=1))) == classes


def check_shared_groups(
    groups: Array, train: Ints, others: Mapping[str, Ints], progress: Progress
) -> None:
    """Warn of groups that the user's own splits divide."""
    for name, rows in others.items():
        if len(shared := np.intersect1d(groups[rows], groups[train])):
            progress.warn(
                f"The training and {name} splits share {count(len(shared), 'group')} "
                f"({quoted(shared.tolist())}), so the scores may be too good."
            )
