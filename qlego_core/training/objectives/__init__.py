"""The objective: the one object that knows what the task is.

sklearn is imported where it is used. That takes seconds, and predicting needs none of it.
"""

from qlego_core._util.arrays import Array
from qlego_core.data.schema import Schema
from qlego_core.training.objectives.base import Objective as Objective
from qlego_core.training.objectives.classification import Classification
from qlego_core.training.objectives.regression import Regression

OBJECTIVES: dict[str, type[Classification | Regression]] = {
    objective.task: objective for objective in (Classification, Regression)
}


def objective_for(schema: Schema, y: Array) -> Objective:
    """`y` are the targets of the training split."""
    return OBJECTIVES[schema.task](schema.labels, y)
