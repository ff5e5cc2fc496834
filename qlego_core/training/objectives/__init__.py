"""The objective: the one object that knows what the task is.

sklearn is imported where it is used. That takes seconds, and predicting needs none of it.
"""

import numpy as np

from qlego_core._util.arrays import Array
from qlego_core.data.schema import Schema
from qlego_core.features.clipping import Clipping
from qlego_core.training.objectives.base import Objective as Objective
from qlego_core.training.objectives.classification import Classification
from qlego_core.training.objectives.regression import Regression

OBJECTIVES: dict[str, type[Classification | Regression]] = {
    objective.task: objective for objective in (Classification, Regression)
}


def objective_for(schema: Schema, y: Array, held_out: Array | None = None) -> Objective:
    """`y` are the training split's targets. With the validation split's, outliers are clipped."""
    if schema.task == "classification":
        return Classification(schema.labels, y)
    clipping = None if held_out is None else Clipping.fit(np.concatenate([y, held_out]))
    return Regression(schema.labels, y, clipping)
