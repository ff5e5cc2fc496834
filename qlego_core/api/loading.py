"""`load`: a finished run as a model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax

from qlego_core._util.arrays import Array, Floats
from qlego_core._util.errors import unknown
from qlego_core.api.pickles import fill_new_fields, upgrade_assembly
from qlego_core.data.reading import arrays_like
from qlego_core.data.schema import Schema
from qlego_core.features.extraction import Extractor
from qlego_core.protocols.feature import FeatureBlock
from qlego_core.registry.records import Kind, OptionValue
from qlego_core.runs.folder import RunFolder
from qlego_core.runs.restoring import Target, restore_assembly, restore_extractor
from qlego_core.training.assembly import Assembly
from qlego_core.training.testing import run_model


@dataclass(frozen=True, eq=False)
class TrainedModel:
    """What `load` returns."""

    _schema: Schema
    _extractor: Extractor
    _assembly: Assembly

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        fill_new_fields(self._schema)
        upgrade_assembly(self._assembly, self._schema)

    @property
    def classes_(self) -> Array:
        """The labels as they were given, sorted: the order of `predict_proba`'s columns."""
        return np.array(self._schema.labels)

    @property
    def feature_block(self) -> FeatureBlock:
        """The run's frozen feature block."""
        return self._extractor.block.instance

    def predict_proba(self, x: Any) -> Floats:
        """Class probabilities for arrays, a DataFrame or DNA strings like the training data."""
        features = self._extractor(arrays_like(x, self._schema), cache=False)
        probabilities: Floats = softmax(run_model(self._assembly, features).values, axis=1)
        return probabilities

    def predict(self, x: Any) -> Array:
        """The most probable label of each sample."""
        labels: Array = self.classes_[self.predict_proba(x).argmax(axis=1)]
        return labels


def load(
    run: str | Path,
    *,
    backend: object = "sim",
    shots: int | None = None,
    noise: str | None = None,
    options: Mapping[str, OptionValue] | None = None,
    blocks: Mapping[Kind, object] | None = None,
) -> TrainedModel:
    """Open a run folder, to predict on `sim` or on the backend named.

    `blocks` gives the objects of a run that was made with unpackaged blocks.
    """
    folder = RunFolder.open(Path(run))
    objects = dict(blocks or {})
    for kind in objects:
        if kind not in folder.manifest.unpackaged:
            raise unknown("unpackaged block of this run:", kind, folder.manifest.unpackaged)
    if not isinstance(backend, str):
        objects["backend"], backend = backend, type(backend).__name__
    target = Target.from_flags(
        {"backend": backend, "shots": shots, "noise": noise, "options": options}
    )
    extractor = restore_extractor(folder, target, objects)
    return TrainedModel(
        folder.manifest.data_schema, extractor, restore_assembly(folder, target, objects)
    )
