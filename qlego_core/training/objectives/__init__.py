"""The objective: the one object that knows what the task is.

sklearn is imported where it is used. That takes seconds, and predicting needs none of it.
"""

from qlego_core._util.arrays import Array
from qlego_core.data.schema import Schema
from qlego_core.features.clipping import Clipping
from qlego_core.training.objectives.base import Objective as Objective
from qlego_core.training.objectives.classification import Classification
from qlego_core.training.objectives.forecasting import Forecasting
from qlego_core.training.objectives.regression import Regression

OBJECTIVES: dict[str, type[Classification | Regression]] = {
    objective.task: objective for objective in (Classification, Regression)
}


def objective_for(schema: Schema, y: Array, clipping: Clipping | None = None) -> Objective:
    """`y` are the training split's targets, and `clipping` is for a regression's."""
    if schema.task == "classification":
        return Classification(schema.labels, y)
    return (Forecasting if schema.forecast else Regression)(schema.labels, y, clipping)
