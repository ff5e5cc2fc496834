"""The whole model as a scikit-learn estimator."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    _check_sample_weight,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from qlego_core._util.arrays import Array, Floats
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import SILENT, Progress, Recorder
from qlego_core.api.loading import TrainedModel, is_path
from qlego_core.api.members import ClassMembers, Members
from qlego_core.api.pickles import fill_new_fields
from qlego_core.circuit.noise import Noise
from qlego_core.data.reading import from_arrays, only_kind
from qlego_core.data.spec import Task
from qlego_core.data.splitting import split
from qlego_core.registry.records import DATA_KINDS, KINDS
from qlego_core.runs.config import IN_PYTHON, Objects, RunConfig
from qlego_core.runs.destination import claimed
from qlego_core.runs.folder import RunFolder
from qlego_core.runs.tuning import tune_and_prepare
from qlego_core.training.checkpoint import Checkpoint
from qlego_core.training.model import plain_torch
from qlego_core.training.pipeline import planned_requests, planned_seconds, train_head


class Printing(Progress):
    def note(self, text: str) -> None:
        print(text)

    def epoch(self, trained: Checkpoint) -> None:
        figures = trained.history[-1].columns().items()
        shown = (
            f"{name.replace('_', ' ')} {value:.4g}"
            for name, value in figures
            if name.startswith(("train", "validation")) and value is not None
        )
        print(f"Epoch {len(trained.history)}: {', '.join(shown)}")


class _Lego(Members, BaseEstimator):  # type: ignore[misc]
    _task: Task = "classification"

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
        patience: int | None = None,
        batch_size: int | None = None,
        lr: float | str | None = None,
        weight_decay: float | None = None,
        tune: int | None = None,
        calibrate: bool = False,
        shots: int | str | None = None,
        noise: str | Noise | None = None,
        gradient: str | None = None,
        options: Mapping[str, Any] | None = None,
        random_state: int | np.random.RandomState | None = 0,
        verbose: bool = False,
    ) -> None:
        self.feature = feature
        self.encoder = encoder
        self.head = head
        self.backend = backend
        self.qubits = qubits
        self.layers = layers
        self.epochs = epochs
        self.patience = patience
        self.batch_size = batch_size
        self.lr = lr
        self.weight_decay = weight_decay
        self.tune = tune
        self.calibrate = calibrate
        self.shots = shots
        self.noise = noise
        self.gradient = gradient
        self.options = options
        self.random_state = random_state
        self.verbose = verbose

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(vars(_Lego()) | state)
        if "_record" in state:
            manifest, _, _, trained = self._record
            fill_new_fields([manifest, trained.history])

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The arguments, and with `deep` each of the options, as in ``head__entangler``.

        Parameters
        ----------
        deep : bool
            Whether to list the options one by one too.

        Returns
        -------
        dict
        """
        options = self.options if deep and isinstance(self.options, Mapping) else {}
        nested = {key.replace(".", "__", 1): value for key, value in options.items()}
        return {**super().get_params(deep=False), **nested}

    def set_params(self, **params: Any) -> Self:
        """Set arguments. ``head__entangler="ring"`` sets the option ``head.entangler``.

        Parameters
        ----------
        **params
            Arguments, and blocks' options as ``KIND__OPTION``.

        Returns
        -------
        self
        """
        prefixes = tuple(f"{kind}__" for kind in KINDS)
        nested = {k.replace("__", ".", 1): v for k, v in params.items() if k.startswith(prefixes)}
        super().set_params(**{k: v for k, v in params.items() if not k.startswith(prefixes)})
        if any((self.options or {}).get(key) is not value for key, value in nested.items()):
            self.options = {**(self.options or {}), **nested}
        return self

    @plain_torch()
    def save(self, run: str | Path, *, overwrite: bool = False) -> None:
        """Write a run folder with its report, for `load` and the command line.

        Parameters
        ----------
        run : str or Path
            A new or empty folder. The run has no test split.
        overwrite : bool
            Whether to replace a run that is there.
        """
        from qlego_core.analysis.reports.run import try_run_report

        check_is_fitted(self)
        manifest, extractor, parts, trained = self._record
        with claimed(Path(run), overwrite=overwrite) as path:
            folder = RunFolder(path, manifest.model_copy(update={"stage": "started"}, deep=True))
            folder.begin()
            folder.save_frozen(extractor, parts)
            untested = np.empty((0, manifest.summary.data.classes), np.float32)
            folder.save_trained(trained, np.empty(0, int), untested)
            try_run_report(folder, SILENT)

    @plain_torch()
    def _fit(self, X: Any, y: Any, groups: Any, weights: Floats | None = None) -> None:
        config, objects = self._config()
        printing = Printing() if self.verbose else None
        progress = Recorder(printing or SILENT)
        corpus = from_arrays(
            X, y, groups, task=self._task, feature=config.feature, progress=progress
        )
        splits = split(corpus, config.seed, progress, test=False)
        if weights is not None:
            train, validation = (r[weights[r] > 0] for r in (splits.train, splits.validation))
            if not len(train):
                train, validation = validation, train
            splits = replace(splits, train=train, validation=validation)
        prepared = tune_and_prepare(config, splits, progress, objects, weights=weights)
        assembly, manifest = prepared.assembly, prepared.manifest
        regimen = manifest.config.regimen()
        if assembly.executor:
            requests = planned_requests(assembly, regimen, manifest.summary.data.sizes)
            assembly.executor.billing.authorise(requests, progress=progress.shown)
            progress.foresee(planned_seconds(assembly, regimen, manifest.summary.data.sizes))
        extractor, parts = prepared.extract(progress, weights)
        shown = printing.epoch if printing else None
        trained = train_head(assembly, regimen, parts, progress, save=shown)
        manifest.summary.record_training(assembly, trained)
        manifest.notes, manifest.summary.warnings = progress.notes, progress.warnings
        self._record = (manifest, extractor, parts, trained)
        tuning = manifest.summary.tuning
        self.tuning_ = tuning and tuning.model_dump()
        self.best_params_ = tuning and tuning.best.settings
        self.history_ = [epoch.columns() for epoch in trained.history]
        self._model = TrainedModel(manifest.data_schema, extractor, assembly, self.history_)

    def _config(self) -> tuple[RunConfig, Objects]:
        """The arguments as a run stores them, and apart from that the Python objects among them."""
        flags = self.get_params(deep=False) | {"data": IN_PYTHON, "task": self._task}
        flags["seed"] = seed_of(flags.pop("random_state"))
        del flags["verbose"]
        return RunConfig.from_python(flags)

    def _trained(self) -> TrainedModel:
        check_is_fitted(self)
        return self._model

    def _checked(self, X: Any, *, reset: bool = False) -> Any:
        """Numeric input is checked as scikit-learn does. Text is left to qlego's own readers."""
        plugins_own = (
            only_kind(self.feature) if reset else self._model._schema.kind not in DATA_KINDS
        )
        if plugins_own or (not reset and (is_path(X) or isinstance(X, str))):
            return X
        if hasattr(X, "columns") or _is_text(X):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        loose = {"allow_nd": True, "ensure_all_finite": False, "accept_sparse": "csr"}
        return validate_data(self, X, reset=reset, **loose)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class LegoClassifier(ClassifierMixin, ClassMembers, _Lego):  # type: ignore[misc]
    """Feature block, encoder, head and backend as one scikit-learn classifier.

    Each argument means what the flag of ``qlego assemble`` does, and None is that flag's default.

    Parameters
    ----------
    feature : str, FeatureBlock or torch.nn.Module, optional
        The frozen block. By default it follows the kind of data.
    encoder : str or Encoder, optional
        From features to a quantum state.
    head : str, QuantumHead, ClassicalHead or SolvedHead, optional
        The trained block. ``"auto"`` chooses among the quantum heads.
    backend : str or Backend, optional
        Where circuits run.
    qubits, layers : int, optional
        The circuit's width and depth.
    epochs : int, optional
        The most epochs.
    patience : int, optional
        Stop after this many epochs with no gain on the validation split.
    batch_size : int, optional
        Samples a step.
    lr : float or "theorem3", optional
        Adam's learning rate.
    weight_decay : float, optional
        The L2 penalty on every trained weight but the biases.
    tune : int, optional
        Try this many settings by cross-validation, then fit the best to all of the samples.
    calibrate : bool
        Whether to scale the probabilities by a temperature, fitted on the validation split.
    shots : int or "auto", optional
        Shots a circuit. By default values are exact.
    noise : str or Noise, optional
        Such as ``"depolarizing=0.01,readout=0.02"``.
    gradient : str, optional
        ``exact``, ``parameter-shift``, ``spsa``, ``twin`` or ``offline``.
    options : mapping, optional
        The blocks' options, such as ``{"head.entangler": "ring"}``. A search may name one as
        ``head__entangler``.
    random_state : int, RandomState or None
        Fixes the validation split, the weights and the shots.
    verbose : bool
        Whether to print what was read and chosen, and a line for each epoch.

    Attributes
    ----------
    classes_ : ndarray
        The labels as they were given, sorted.
    history_ : list of dict
        One for each epoch, as in a run's ``history.csv``.
    best_params_, tuning_ : dict or None
        After a search, the head and the settings that won, and all that was tried.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from qlego_core import LegoClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = LegoClassifier(head="reupload", qubits=4, layers=2).fit(X, y)
    >>> model.score(X, y) > 0.9
    True
    >>> model.embed(X).shape, model.expectations(X).shape, model.circuit_.qubits
    ((150, 4), (150, 4), 4)
    """

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> LegoClassifier:
        """Fit the frozen half and train the head. A fifth is held out to choose the best epoch.

        Parameters
        ----------
        X : array-like, DataFrame or list of str
            A table, a stack of images, DNA strings, or what a plugin's kind of data takes.
        y : array-like
            A label for each sample.
        groups : array-like, optional
            Samples of one group stay on one side of the validation split.
        sample_weight : array-like, optional
            How much each sample counts in the loss. One of weight 0 is left out.

        Returns
        -------
        self
        """
        X = self._checked(X, reset=True)
        y = column_or_1d(validate_data(LegoClassifier(), y=y), warn=True)
        check_classification_targets(y)
        self._fit(X, y, groups, _weights(sample_weight, y))
        self.classes_ = np.unique(y)
        return self

    def predict(self, X: Any) -> Array:
        """The most probable label of each sample.

        Parameters
        ----------
        X : array-like, DataFrame, list of str or path
            Samples like those of training.

        Returns
        -------
        ndarray of shape (samples,)
            Labels of the type that `fit` was given.
        """
        most_probable = self._outputs(X).argmax(axis=1)
        labels: Array = self.classes_[most_probable]
        return labels


class LegoRegressor(RegressorMixin, _Lego):  # type: ignore[misc]
    """Feature block, encoder, head and backend as one scikit-learn regressor.

    It predicts one target or several, and is `LegoClassifier` in all else.

    Parameters
    ----------
    feature : str, FeatureBlock or torch.nn.Module, optional
        The frozen block. By default it follows the kind of data.
    encoder : str or Encoder, optional
        From features to a quantum state.
    head : str, QuantumHead, ClassicalHead or SolvedHead, optional
        The trained block. ``"auto"`` chooses among the quantum heads.
    backend : str or Backend, optional
        Where circuits run.
    qubits, layers : int, optional
        The circuit's width and depth.
    epochs : int, optional
        The most epochs.
    patience : int, optional
        Stop after this many epochs with no gain on the validation split.
    batch_size : int, optional
        Samples a step.
    lr : float or "theorem3", optional
        Adam's learning rate.
    weight_decay : float, optional
        The L2 penalty on every trained weight but the biases.
    tune : int, optional
        Try this many settings by cross-validation, then fit the best to all of the samples.
    calibrate : bool
        Must stay False: there are no probabilities to scale.
    shots : int, optional
        Shots a circuit. By default values are exact.
    noise : str or Noise, optional
        Such as ``"depolarizing=0.01,readout=0.02"``.
    gradient : str, optional
        ``exact``, ``parameter-shift``, ``spsa``, ``twin`` or ``offline``.
    options : mapping, optional
        The blocks' options, such as ``{"head.entangler": "ring"}``. A search may name one as
        ``head__entangler``.
    random_state : int, RandomState or None
        Fixes the validation split, the weights and the shots.
    verbose : bool
        Whether to print what was read and chosen, and a line for each epoch.

    Attributes
    ----------
    history_ : list of dict
        One for each epoch, as in a run's ``history.csv``.
    best_params_, tuning_ : dict or None
        After a search, the head and the settings that won, and all that was tried.

    Examples
    --------
    >>> import numpy as np
    >>> from qlego_core import LegoRegressor
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> y = 100 + 10 * np.sin(X[:, 0]) + 5 * X[:, 1]
    >>> LegoRegressor(head="reupload", qubits=4).fit(X, y).score(X, y) > 0.9
    True
    """

    _task = "regression"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, groups: Any = None) -> LegoRegressor:
        """Fit the frozen half and train the head. A fifth is held out to choose the best epoch.

        Parameters
        ----------
        X : array-like, DataFrame or list of str
            A table, a stack of images, DNA strings, or what a plugin's kind of data takes.
        y : array-like of shape (samples,) or (samples, targets)
            The numbers to predict, in any units.
        groups : array-like, optional
            Samples of one group stay on one side of the validation split.

        Returns
        -------
        self
        """
        X = self._checked(X, reset=True)
        values = validate_data(LegoRegressor(), y=y, multi_output=True, y_numeric=True)
        self._fit(X, y if hasattr(y, "iloc") else values, groups)
        self._target_shape = values.shape[1:]
        return self

    def predict(self, X: Any) -> Array:
        """The values of the targets, in their own units.

        Parameters
        ----------
        X : array-like, DataFrame, list of str or path
            Samples like those of training.

        Returns
        -------
        ndarray
            Shaped as `fit`'s ``y`` was.
        """
        return super().predict(X).reshape(-1, *self._target_shape)


def _weights(given: Any, y: Array) -> Floats | None:
    """With mean one over those that count, so that their scale doesn't change the steps."""
    if given is None:
        return None
    weights: Floats = _check_sample_weight(given, np.empty(len(y)), ensure_non_negative=True)
    if not weights.any():
        raise QlegoError("Every sample weight is zero. At least one must be above zero.")
    return weights / float(weights[weights > 0].mean())


def _is_text(X: Any) -> bool:
    values = np.asarray(X, dtype=object if isinstance(X, list) else None)
    return values.ndim == 1 and len(values) > 0 and isinstance(values[0], str | os.PathLike)


def seed_of(random_state: Any) -> int:
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    # None draws from the system, so that numpy's global generator is left alone.
    generator = (
        np.random.RandomState() if random_state is None else check_random_state(random_state)
    )
    return int(generator.randint(2**31))
