"""Bringing the objects in an earlier release's pickles up to date, in place."""

import numpy as np
from pydantic import BaseModel

from qlego_core.data.schema import Schema
from qlego_core.training.assembly import Assembly
from qlego_core.training.objectives import objective_for


def fill_new_fields(value: object) -> None:
    """Unpickling skips a model's constructor, so the fields added since have no value yet."""
    if isinstance(value, list | tuple):
        for item in value:
            fill_new_fields(item)
    elif isinstance(value, BaseModel):
        for name, field in type(value).model_fields.items():
            fill_new_fields(vars(value).setdefault(name, field.get_default()))


def upgrade_assembly(assembly: Assembly, schema: Schema) -> None:
    """Release 0.1.0 kept the whole configuration in it."""
    state = vars(assembly)
    if config := state.pop("config", None):
        fill_new_fields(config)
        state["blueprint"] = config.blueprint()
        state["objective"] = objective_for(schema, np.arange(state.pop("classes")))
