"""Opening a finished run. It may be a stranger's: only registry names choose what is imported."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError
from scipy.special import softmax

from qlego_core._util.arrays import Array, Floats
from qlego_core._util.errors import QlegoError, unknown
from qlego_core._util.tensorfile import state_digest
from qlego_core.data.reading import arrays_like
from qlego_core.data.schema import Schema
from qlego_core.features.extraction import Extractor
from qlego_core.features.weights import adopt_feature
from qlego_core.protocols.feature import FeatureBlock
from qlego_core.registry.options import by_kind
from qlego_core.registry.records import Kind, OptionValue
from qlego_core.runs.config import Shots, setting_error
from qlego_core.runs.folder import RunFolder
from qlego_core.training.assembly import Assembly, Objects, assemble
from qlego_core.training.model import set_weights
from qlego_core.training.testing import run_model


class Target(BaseModel):
    """Where a saved model is to run. Each field is the flag of the same name."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    backend: str = "sim"
    options: dict[str, OptionValue] = {}
    shots: Shots | None = None
    noise: str | None = None

    @classmethod
    def from_flags(cls, flags: Mapping[str, Any]) -> Target:
        try:
            return cls(**{k: flags[k] for k in cls.model_fields if flags.get(k) is not None})
        except ValidationError as error:
            raise setting_error(error) from None


ON_SIM = Target()


@dataclass(frozen=True, eq=False)
class TrainedModel:
    """What `load` returns."""

    _schema: Schema
    _extractor: Extractor
    _assembly: Assembly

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
        probabilities: Floats = softmax(run_model(self._assembly, features).logits, axis=1)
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


def restore_extractor(
    run: RunFolder, target: Target = ON_SIM, objects: Objects | None = None
) -> Extractor:
    """The run's frozen half."""
    config, given = run.manifest.config, by_kind(target.options)["feature"]
    _require_objects(run, objects or {}, "feature")
    feature = (objects or {}).get("feature", config.feature)
    block = adopt_feature(feature, by_kind(config.options)["feature"] | given)
    _refuse_changes("feature", given.keys() - block.local)
    block.instance.restore(run.feature_state())
    restored = (block.name, state_digest(block.instance.state()))
    if restored != (config.feature, run.manifest.files["feature"]):
        raise QlegoError(
            f"The feature block {block.name} differs from the {config.feature} that {run.path} was "
            "trained with: its weights have another hash, or it is another class."
        )
    return Extractor(block, run.projection(), run.manifest.summary.feature_origin or "")


def restore_assembly(
    run: RunFolder, target: Target = ON_SIM, objects: Objects | None = None
) -> Assembly:
    """The run's trained half, on the target's backend.

    The run's --noise holds on `sim` and on its own backend, and its --shots on its own backend.
    Of its backend options only `sim`'s are kept, so a stored device never receives a job.
    """
    stored, given = run.manifest.config, by_kind(target.options)
    for kind in ("encoder", "head"):
        _require_objects(run, objects or {}, kind)
        _refuse_changes(kind, set(given[kind]))
    own = target.backend == stored.backend
    kept = ("encoder.", "head.", *(["backend."] if own and stored.backend == "sim" else []))
    options = {key: value for key, value in stored.options.items() if key.startswith(kept)}
    inherited_noise = stored.noise if own or target.backend == "sim" else None
    config = stored.model_copy(
        update={
            "backend": target.backend,
            "options": options | target.options,
            "shots": target.shots or (stored.shots if own else None),
            "noise": inherited_noise if target.noise is None else target.noise,
            "gradient": None,
        }
    )
    classes = len(run.manifest.data_schema.labels)
    assembly = assemble(config, classes, objects, saved=run.manifest.circuit)
    try:
        set_weights(assembly.model, run.trained().best)
    except RuntimeError as error:
        raise QlegoError(f"The weights in {run.path} don't fit the head {config.head}.") from error
    return assembly


def _require_objects(run: RunFolder, objects: Objects, kind: Kind) -> None:
    if kind in run.manifest.unpackaged and kind not in objects:
        raise QlegoError(
            f"The {kind} of {run.path}, {getattr(run.manifest.config, kind)}, was passed as a "
            f'Python object. Open the run with load(run, blocks={{"{kind}": obj}}).'
        )


def _refuse_changes(kind: Kind, names: set[str]) -> None:
    for name in sorted(names):
        raise QlegoError(
            f"{kind}.{name} is part of the trained model, and can't be set afterwards."
        )
