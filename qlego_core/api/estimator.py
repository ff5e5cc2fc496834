"""The whole model as a scikit-learn classifier."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from qlego_core._util.arrays import Array, Floats
from qlego_core._util.progress import SILENT, Recorder
from qlego_core.api.loading import TrainedModel
from qlego_core.data.reading import from_arrays
from qlego_core.data.splitting import split
from qlego_core.registry.records import KINDS, OptionValue
from qlego_core.runs.config import RunConfig
from qlego_core.runs.folder import RunFolder, check_destination, locked
from qlego_core.runs.preparation import prepare
from qlego_core.training.pipeline import planned_requests, train_head


class LegoClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Feature block, encoder, head and backend as one estimator. None means `assemble`'s default.

    Each block is a registry name or an object, and `feature` may be a plain torch module. `fit`
    holds out a fifth of the samples to choose the best epoch.
    """

    def __init__(
        self,
        *,
        feature: object = None,
        encoder: object = None,
        head: object = None,
        backend: object = None,
        qubits: int | None = None,
        layers: int | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        lr: float | str | None = None,
        shots: int | None = None,
        noise: str | None = None,
        gradient: str | None = None,
        options: Mapping[str, OptionValue] | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.feature = feature
        self.encoder = encoder
        self.head = head
        self.backend = backend
        self.qubits = qubits
        self.layers = layers
        self.epochs = epochs
        self.batch_size = batch_size
        self.lr = lr
        self.shots = shots
        self.noise = noise
        self.gradient = gradient
        self.options = options
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> LegoClassifier:
        """`X` is a table, a stack of images, or DNA strings. A group stays in one split."""
        flags = self.get_params(deep=False)
        objects = {k: flags.pop(k) for k in KINDS if not isinstance(flags[k], str | None)}
        flags["seed"] = _seed(flags.pop("random_state"))
        config = RunConfig.from_flags(flags | {"data": "arrays passed in Python"})
        X = self._validated(X, reset=True)
        y = column_or_1d(validate_data(LegoClassifier(), y=y), warn=True)
        check_classification_targets(y)
        progress = Recorder(SILENT)
        splits = split(from_arrays(X, y, groups), config.seed, progress, test=False)
        prepared = prepare(config, splits, progress, objects)
        assembly, manifest = prepared.assembly, prepared.manifest
        if assembly.executor:
            sizes = manifest.summary.data.sizes
            assembly.executor.authorise(planned_requests(assembly, config.regimen(), sizes))
        extractor, parts = prepared.extract(progress)
        trained = train_head(assembly, config.regimen(), parts, progress)
        manifest.summary.record_training(assembly, trained)
        manifest.notes, manifest.summary.warnings = progress.notes, progress.warnings
        self._record = (manifest, extractor, parts, trained)
        self._model = TrainedModel(splits.schema, extractor, assembly)
        self.classes_ = np.unique(y)
        self.history_ = [epoch.model_dump() for epoch in trained.history]
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Class probabilities, in the order of `classes_`."""
        check_is_fitted(self)
        return self._model.predict_proba(self._validated(X, reset=False))

    def predict(self, X: Any) -> Array:
        """The most probable label of each sample."""
        most_probable = self.predict_proba(X).argmax(axis=1)
        labels: Array = self.classes_[most_probable]
        return labels

    def save(self, run: str | Path, *, overwrite: bool = False) -> None:
        """Write a run folder, for `load` and the command line. It has no test split."""
        check_is_fitted(self)
        manifest, extractor, parts, trained = self._record
        folder = RunFolder(Path(run), manifest.model_copy(update={"stage": "started"}, deep=True))
        check_destination(folder.path, overwrite=overwrite)
        with locked(folder.path):
            folder.begin()
            folder.save_frozen(extractor, parts)
            no_logits = np.empty((0, len(self.classes_)), np.float32)
            folder.save_trained(trained, np.empty(0, int), no_logits)

    def _validated(self, X: Any, *, reset: bool) -> Any:
        """Numeric input is checked as scikit-learn does. Text is left to qlego's own readers."""
        if hasattr(X, "columns") or _is_text(X):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        return validate_data(self, X, reset=reset, allow_nd=True, ensure_all_finite=False)


def _is_text(X: Any) -> bool:
    values = np.asarray(X, dtype=object if isinstance(X, list) else None)
    return values.ndim == 1 and len(values) > 0 and isinstance(values[0], str)


def _seed(random_state: Any) -> int:
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    # None draws from the system, so that numpy's global generator is left alone.
    generator = (
        np.random.RandomState() if random_state is None else check_random_state(random_state)
    )
    return int(generator.randint(2**31))
