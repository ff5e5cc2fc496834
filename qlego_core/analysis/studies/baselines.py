"""The controls that are no block: the majority class, an RBF SVM and logistic regression.

They weight classes as the heads do, and try as many values of C as a head tries learning rates.
"""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from qlego_core._util.arrays import Floats, Ints
from qlego_core.analysis.studies.trial import Fit, Task
from qlego_core.training.objectives.classification import Classification, score
from qlego_core.training.settings import around

SVM_SAMPLES = 5000
"""The most of each class that the SVM is fitted on, since its time grows with their square."""

C_STEP = 10.0

_EXECUTED_ON = "classical computation: scikit-learn"


def fit_majority(task: Task) -> tuple[Fit, Floats]:
    train, test = task.parts.train, task.parts.test
    shares = np.bincount(train.y, minlength=task.objective.width) / len(train)
    logits = np.tile(np.log(shares), (len(test), 1))
    words = "classical computation: the training split's class shares"
    return Fit(executed_on=words, classical_parameters=0, test=score(logits, test.y)), logits


def fit_svm(task: Task) -> tuple[Fit, Floats]:
    parts, random = task.parts, np.random.default_rng(task.blueprint.seed)
    members = (np.flatnonzero(parts.train.y == label) for label in range(task.objective.width))
    train = parts.train.take(np.concatenate([random.permutation(m)[:SVM_SAMPLES] for m in members]))
    weights = _weights(train.y, task.objective.width)
    models = [
        SVC(C=c, class_weight=weights).fit(train.x, train.y)
        for c in around(1.0, C_STEP, task.regimen.tries)
    ]

    def validated(model: Any) -> float:
        return score(_logits(model, parts.validation.x), parts.validation.y).balanced_accuracy or 0

    best = max(models, key=validated)
    logits = _logits(best, parts.test.x)
    # Its margins rank samples but are no log-probabilities, so it has no loss.
    test = score(logits, parts.test.y).model_copy(update={"loss": None})
    count = best.dual_coef_.size + best.intercept_.size
    fit = Fit(executed_on=_EXECUTED_ON, classical_parameters=count, tuned=best.C, test=test)
    return fit, logits


def fit_logistic(task: Task) -> tuple[Fit, Floats]:
    parts, weights = task.parts, _weights(task.parts.train.y, task.objective.width)
    scaler = StandardScaler().fit(parts.train.x)
    train, validation, test = (
        scaler.transform(part.x) for part in (parts.train, parts.validation, parts.test)
    )
    with warnings.catch_warnings():
        # Stopping early is one more kind of regularisation, which validation then judges.
        warnings.simplefilter("ignore", ConvergenceWarning)
        models = [
            LogisticRegression(C=c, class_weight=weights, max_iter=500).fit(train, parts.train.y)
            for c in around(0.1, C_STEP, task.regimen.tries)
        ]

    def validation_loss(model: Any) -> float:
        y = parts.validation.y
        chances = model.predict_proba(validation)[np.arange(len(y)), y].clip(1e-30)
        return float(-np.log(chances) @ [weights[label] for label in y])

    best = min(models, key=validation_loss)
    logits, count = _logits(best, test), best.coef_.size + best.intercept_.size
    scores = score(logits, parts.test.y)
    fit = Fit(executed_on=_EXECUTED_ON, classical_parameters=count, tuned=best.C, test=scores)
    return fit, logits


def _weights(y: Ints, classes: int) -> dict[int, float]:
    return dict(enumerate(Classification(range(classes), y).weights.tolist()))


def _logits(model: Any, x: Floats) -> Floats:
    margins: Floats = model.decision_function(x)
    return np.stack([np.zeros_like(margins), margins], axis=1) if margins.ndim == 1 else margins
