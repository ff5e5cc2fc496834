"""`load`: a finished run as a model."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from qlego_core._util.arrays import Array, Floats
from qlego_core._util.errors import QlegoError, unknown
from qlego_core.api.members import ClassMembers
from qlego_core.api.pickles import fill_new_fields, upgrade_assembly
from qlego_core.circuit.noise import Noise
from qlego_core.data.reading import arrays_like, read_like
from qlego_core.data.schema import Schema
from qlego_core.data.spec import DataSpec
from qlego_core.features.extraction import Extractor
from qlego_core.protocols.dataset import Dataset
from qlego_core.registry.records import Kind, OptionValue
from qlego_core.runs.folder import RunFolder
from qlego_core.runs.restoring import Target, restore_assembly, restore_extractor
from qlego_core.training.assembly import Assembly
from qlego_core.training.model import plain_torch


@dataclass(frozen=True, eq=False, repr=False)
class TrainedModel(ClassMembers):
    """What `load` returns."""

    _schema: Schema
    _extractor: Extractor
    _assembly: Assembly
    history_: list[dict[str, Any]] = field(default_factory=list)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"history_": []} | state)
        fill_new_fields(self._schema)
        upgrade_assembly(self._assembly, self._schema)

    def __repr__(self) -> str:
        assembly, blueprint = self._assembly, self._assembly.blueprint
        facts: dict[str, object] = {"feature": self._extractor.block.name}
        facts["head"] = assembly.head.name
        if assembly.executor:
            facts |= {"qubits": blueprint.qubits, "layers": blueprint.layers}
            facts["backend"] = assembly.backend.name
        return f"TrainedModel({', '.join(f'{name}={value!r}' for name, value in facts.items())})"

    @property
    def classes_(self) -> Array:
        """The labels as they were given, sorted: the order of `predict_proba`'s columns."""
        return np.array(self._schema.labels)

    # Release 0.1.0 spelt these two arguments in lower case.
    def predict(self, x: Any) -> Array:
        """As `LegoClassifier.predict` or `LegoRegressor.predict`."""
        return super().predict(x)

    def predict_proba(self, x: Any) -> Floats:
        """As `LegoClassifier.predict_proba`."""
        return super().predict_proba(x)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The accuracy, or for regression R².

        Parameters
        ----------
        X : array-like, DataFrame, list of str or path
            Samples like those of training.
        y : array-like, optional
            Their labels or targets. Without them, `X` is the path of data that holds its own.
        sample_weight : array-like, optional
            How much each sample counts.

        Returns
        -------
        float
        """
        objective = self._assembly.objective
        if y is None:
            if not is_path(X):
                raise QlegoError("Give y, or as X the path of data that holds its labels.")
            X = self._read(X, labelled=True)
            y = objective.decode(X.y)
        return objective.default_score(y, self.predict(X), sample_weight)

    def _trained(self) -> TrainedModel:
        return self

    def _dataset(self, X: Any) -> Dataset:
        if isinstance(X, Dataset):
            return X
        if is_path(X):
            return self._read(X, labelled=False)
        try:
            return arrays_like(X, self._schema)
        except QlegoError as error:
            if isinstance(X, str):
                raise QlegoError(f"There is no file {X[:200]!r}. As a sample: {error}") from None
            raise

    def _read(self, path: Any, *, labelled: bool) -> Dataset:
        spec, seed = DataSpec(data=os.fspath(path)), self._assembly.blueprint.seed
        return read_like(spec, self._schema, seed, labelled=labelled)


def is_path(X: Any) -> bool:
    """A string may also be one sample, of DNA or text, so it must name something that exists."""
    # Unlike Path.exists, this takes a text that is too long to be a name.
    return isinstance(X, os.PathLike) or (isinstance(X, str) and os.path.exists(X))  # noqa: PTH110


@plain_torch()
def load(
    run: str | Path,
    *,
    backend: object = "sim",
    shots: int | str | None = None,
    noise: str | Noise | None = None,
    options: Mapping[str, OptionValue] | None = None,
    blocks: Mapping[Kind, object] | None = None,
) -> TrainedModel:
    """Open a finished run, to predict on `sim` or on another backend.

    Parameters
    ----------
    run : str or Path
        A folder that ``qlego assemble`` or an estimator's ``save`` wrote.
    backend : str or Backend
        Where the circuit runs.
    shots : int or "auto", optional
        Shots a circuit. By default the run's, on the run's own backend.
    noise : str or Noise, optional
        By default the run's, on ``sim`` and on the run's own backend.
    options : mapping, optional
        The backend's options, such as ``{"backend.max_usd": 5}``.
    blocks : mapping, optional
        By kind, the blocks that the run was given as Python objects.

    Returns
    -------
    TrainedModel
        It has the read-only members of the estimators, such as ``predict``, ``score``, ``embed``,
        ``expectations``, ``circuit_`` and ``history_``.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from sklearn.datasets import load_iris
    >>> from qlego_core import LegoClassifier, load
    >>> X, y = load_iris(return_X_y=True)
    >>> with TemporaryDirectory() as run:
    ...     LegoClassifier(head="reupload", qubits=4).fit(X, y).save(run)
    ...     model = load(run, shots=1000)
    >>> model
    TrainedModel(feature='raw', head='reupload', qubits=4, layers=4, backend='sim')
    >>> model.score(X, y) > 0.9
    True
    """
    folder = RunFolder.open(Path(run))
    objects: dict[str, object] = dict((blocks or {}).items())
    for kind in objects:
        if kind not in folder.manifest.unpackaged:
            raise unknown("unpackaged block of this run:", kind, folder.manifest.unpackaged)
    if not isinstance(backend, str):
        objects["backend"], backend = backend, type(backend).__name__
    target = Target.from_flags(
        {"backend": backend, "shots": shots, "noise": noise, "options": options}
    )
    return TrainedModel(
        folder.manifest.data_schema,
        restore_extractor(folder, target, objects),
        restore_assembly(folder, target, objects),
        [epoch.columns() for epoch in folder.trained().history],
    )
