"""The figures and tables that show a test, chosen by the objective."""

from functools import singledispatch

from qlego_core._util.arrays import Array, Floats
from qlego_core.analysis.reports import classes, targets
from qlego_core.analysis.reports.page import Element
from qlego_core.training.objectives import Objective
from qlego_core.training.objectives.classification import Classification
from qlego_core.training.objectives.regression import Regression


@singledispatch
def result_elements(objective: Objective, outputs: Floats, y: Array) -> list[Element]:
    raise NotImplementedError


result_elements.register(Classification, classes.elements)
result_elements.register(Regression, targets.elements)
