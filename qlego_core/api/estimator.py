"""The whole model as a scikit-learn classifier or regressor."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, column_or_1d, validate_data

from qlego_core._util.arrays import Array, Floats
from qlego_core._util.errors import QlegoError
from qlego_core.api.base import LegoEstimator
from qlego_core.data.kinds import kind_of
from qlego_core.protocols.dataset import Dataset


class LegoClassifier(ClassifierMixin, LegoEstimator):  # type: ignore[misc]
    """Feature block, encoder, head and backend as one scikit-learn classifier.

    Each argument means what the flag of ``qlego assemble`` does, and None is that flag's default.

    Parameters
    ----------
    feature : str, FeatureBlock or torch.nn.Module, optional
        The frozen block. By default it follows the kind of data.
    encoder : str or Encoder, optional
        From features to a quantum state.
    head : str, callable, QuantumHead, ClassicalHead or SolvedHead, optional
        The trained block. ``"auto"`` chooses among the quantum heads. A function
        ``build(features, outputs)`` returns a torch module of your own.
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
    missing : str, number or list, optional
        The codes that stand for a missing value in a table, such as -200, or ``"none"``.
    random_state : int, RandomState or None
        Fixes the validation split, the weights and the shots.
    verbose : bool
        Whether to print what was read and chosen, and a line for each epoch.

    Attributes
    ----------
    classes_ : ndarray
        The labels as they were given, sorted.
    thresholds_ : ndarray
        One for each class. `predict` gives the largest of ``predict_proba(X) / thresholds_``.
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

    _task = "classification"
    score = LegoEstimator.score

    def fit(
        self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None, time: Any = None
    ) -> LegoClassifier:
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
        time : str or array-like, optional
            A column of `X`, or a date or a number for each sample. The latest samples are then the
            ones held out. By default a table's date is used if the target drifts with it, and
            ``"none"`` shuffles.

        Returns
        -------
        self
        """
        X = self._checked(X, reset=True)
        y = column_or_1d(validate_data(LegoClassifier(), y=y), warn=True)
        check_classification_targets(y)
        self._fit(X, y, groups, time, _weights(sample_weight, y))
        self.classes_ = np.unique(y)
        return self

    @property
    def thresholds_(self) -> Floats:
        """The classes' thresholds, which sum to 1. They are equal unless some classes are rare."""
        objective = self._assembly.objective
        equal = np.full(objective.width, 1 / objective.width)
        return equal if objective.thresholds is None else objective.thresholds

    def predict(self, X: Any) -> Array:
        """The label whose probability is largest beside its threshold in `thresholds_`.

        Parameters
        ----------
        X : array-like, DataFrame, list of str or path
            Samples like those of training.

        Returns
        -------
        ndarray of shape (samples,)
            Labels of the type that `fit` was given.
        """
        predicted = self._outputs(X).argmax(axis=1)
        labels: Array = self.classes_[predicted]
        return labels

    def predict_proba(self, X: Any) -> Floats:
        """Class probabilities, in the order of ``classes_``.

        Parameters
        ----------
        X : array-like, DataFrame, list of str or path
            Samples like those of training.

        Returns
        -------
        ndarray of shape (samples, classes)
        """
        chances: Floats = softmax(self._assembly.objective.values(self._outputs(X)), axis=1)
        return chances

    def decision_function(self, X: Any) -> Floats:
        """The logits that `predict` goes by. With two classes, the second's lead over the first.

        Parameters
        ----------
        X : array-like, DataFrame, list of str or path
            Samples like those of training.

        Returns
        -------
        ndarray of shape (samples,) or (samples, classes)
        """
        logits = self._outputs(X) / self._assembly.objective.temperature
        return logits[:, 1] - logits[:, 0] if len(self.classes_) == 2 else logits


class LegoRegressor(RegressorMixin, LegoEstimator):  # type: ignore[misc]
    """Feature block, encoder, head and backend as one scikit-learn regressor.

    It predicts one target or several, and is `LegoClassifier` in all else.

    Parameters
    ----------
    feature, encoder, head, backend, qubits, layers, options
        The model, as for `LegoClassifier`.
    epochs, patience, batch_size, lr, weight_decay, tune, gradient, missing, random_state, verbose
        Its training, as for `LegoClassifier`.
    shots, noise
        As for `LegoClassifier`, but that "auto" shots need classes.
    calibrate : bool
        Must stay False: there are no probabilities to scale.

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
    score = LegoEstimator.score

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, groups: Any = None, time: Any = None) -> LegoRegressor:
        """Fit the frozen half and train the head. A fifth is held out to choose the best epoch.

        Parameters
        ----------
        X : array-like, DataFrame or list of str
            A table, a stack of images, DNA strings, or what a plugin's kind of data takes.
        y : array-like of shape (samples,) or (samples, targets)
            The numbers to predict, in any units.
        groups : array-like, optional
            Samples of one group stay on one side of the validation split.
        time : str or array-like, optional
            As for `LegoClassifier.fit`.

        Returns
        -------
        self
        """
        X = self._checked(X, reset=True)
        values = validate_data(LegoRegressor(), y=y, multi_output=True, y_numeric=True)
        self._fit(X, y if hasattr(y, "iloc") else values, groups, time)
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
            Shaped as `fit`'s ``y`` was. A forecast gives a row of the next values for each series.
        """
        forecasts = self._run.manifest.data_schema.forecast and not isinstance(X, Dataset)
        data = self._dataset(X) if forecasts else None
        values = self._assembly.objective.values(self._outputs(data or X))
        if data and (own := kind_of(data.kind).answers(data, values)):
            return np.reshape(own["prediction"], values.shape)
        return values.reshape(-1, *self._target_shape)


def _weights(given: Any, y: Array) -> Floats | None:
    """With mean one over those that count, so that their scale doesn't change the steps."""
    if given is None:
        return None
    weights: Floats = _check_sample_weight(given, np.empty(len(y)), ensure_non_negative=True)
    if not weights.any():
        raise QlegoError("Every sample weight is zero. At least one must be above zero.")
    return weights / float(weights[weights > 0].mean())
