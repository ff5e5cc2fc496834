"""The controls that are no block: scikit-learn's models, and the user's own.

They weight classes as the heads do, and try as many values of each setting as a head tries rates.
A grid is then widened while its edge wins.
"""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multioutput import MultiOutputRegressor
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.utils import get_tags
from threadpoolctl import threadpool_limits

from qlego_core._util.arrays import Floats
from qlego_core.analysis.studies.trial import ModelResult, TrialInput
from qlego_core.data.splitting import strata
from qlego_core.features.extraction import Part
from qlego_core.training.metrics import Scores
from qlego_core.training.tuning.grid import Axis, Point, search_grid

ESTIMATOR = "estimator"
"""The variant of a user's estimator, and its key among a cell's objects."""

LAST_KNOWN = "last known value"
"""The variant that repeats the previous time's target, which it gets as its features."""


@dataclass(frozen=True)
class Baseline:
    """A control that is fitted by scikit-learn. `words` describe it in the methods."""

    name: str
    words: str
    task: str | None
    make: Callable[[], Any]
    settings: Mapping[str, Axis] = field(default_factory=dict)  # the axes of its grid
    unprojected: bool = False
    tables_only: bool = False
    constant: bool = False
    most: int | None = None  # samples of each stratum, where time grows with their square
    affords: Callable[[int, int, int], bool] = lambda *_: True  # samples, columns and outputs


def _learners(task: str, svm: Any, linear: Any, boosting: Any) -> list[Baseline]:
    """An SVM on the projected features, then three models on the unprojected ones."""
    decides = task == "classification"
    kind, most = ("logistic", "5,000 samples a class") if decides else ("ridge", "10,000 samples")
    # Every width that is too wide for the data scores alike, so no edge would win. The grid
    # therefore reaches the narrowest width of the kernel head from the start.
    axes = {"gamma": Axis(1.0, 4.0, reach=6, start=(0, -1, 1, 2, 3))}
    axes |= {} if decides else {"epsilon": Axis(0.1, 4.0, start=(0,))}
    machine = Baseline(
        "rbf svm",
        f"an RBF SVM (fitted on at most {most})",
        task,
        svm,
        {"C": Axis(1.0, 10.0), **axes},
        most=5000 if decides else 100,
        affords=lambda samples, columns, outputs: outputs <= 100,  # It fits each pair of classes.
    )
    return [
        machine,
        Baseline(
            f"{kind} regression, unprojected",
            f"{kind} regression on the unprojected features",
            task,
            linear,
            {"C": Axis(0.1, 10.0)} if decides else {"alpha": Axis(10.0, 10.0)},
            unprojected=True,
            affords=lambda samples, columns, outputs: samples * columns <= 200_000_000,
        ),
        replace(
            machine,
            name="rbf svm, unprojected",
            words="the same SVM on the table's own columns",
            settings={"C": Axis(10.0, 10.0), **axes},
            unprojected=True,
            tables_only=True,
        ),
        Baseline(
            "gradient boosting, unprojected",
            "100 rounds of gradient-boosted trees on the table's own columns",
            task,
            partial(boosting, early_stopping=False),
            {"learning_rate": Axis(0.1, 2.5)},
            unprojected=True,
            tables_only=True,
            affords=lambda samples, columns, outputs: columns * outputs <= 5000,
        ),
    ]


_CLASSES, _TARGETS = "classification", "regression"
_LOGISTIC = partial(LogisticRegression, max_iter=500)
_CLASSIFIERS = _learners(_CLASSES, SVC, _LOGISTIC, HistGradientBoostingClassifier)
_REGRESSORS = _learners(_TARGETS, SVR, Ridge, HistGradientBoostingRegressor)

BASELINES = {
    "majority": Baseline(
        "majority class", "the majority class", _CLASSES, DummyClassifier, constant=True
    ),
    **dict(zip(("svm", "logistic", "tuned svm", "boosting"), _CLASSIFIERS, strict=True)),
    "mean": Baseline("training mean", "the training mean", _TARGETS, DummyRegressor, constant=True),
    **dict(zip(("svr", "ridge", "tuned svr", "boosted trees"), _REGRESSORS, strict=True)),
    LAST_KNOWN: Baseline(LAST_KNOWN, "the previous time's target", None, object, constant=True),
    ESTIMATOR: Baseline("", "", None, object, unprojected=True),
}
"""By variant, which is a part of each stored trial's key."""


def fit_baseline(inputs: TrialInput) -> tuple[ModelResult, Floats]:
    """A user's estimator gets the features and targets as they are, and ours standardised."""
    if inputs.variant == LAST_KNOWN:
        return _last_known(inputs)
    baseline, objective, parts = BASELINES[inputs.variant], inputs.objective, inputs.parts
    ours = ESTIMATOR not in inputs.objects
    if baseline.constant or not ours:
        objective.thresholds = None  # We gave these no class weights, so there are none to undo.
    train = _at_most(parts.train, baseline.most, inputs.spec.seed)
    both = parts.train.joined(parts.validation) if inputs.grid.refit else parts.train
    scaled = StandardScaler(with_mean=ours, with_std=ours).fit(parts.train.x).transform

    def fitted(point: Point, part: Part = train) -> Any:
        x, y = scaled(part.x), objective.targets(part.y).numpy() if ours else part.y
        model = _made(baseline, inputs, point, part) if ours else clone(inputs.objects[ESTIMATOR])
        unseeded = (k for k, v in model.get_params().items() if v is None and "random_state" in k)
        model.set_params(**dict.fromkeys(unseeded, inputs.spec.seed))
        if y.size == len(y):
            return model.fit(x, y.ravel())
        return (
            model if get_tags(model).target_tags.multi_output else MultiOutputRegressor(model)
        ).fit(x, y)

    def outputs(model: Any, part: Part) -> Floats:
        if is_classifier(model):
            return _logits(model, scaled(part.x))
        values: Floats = model.predict(scaled(part.x)).reshape(part.y.shape)
        return values if ours else objective.targets(values).numpy()

    def scores(model: Any, found: Floats, part: Part) -> Scores:
        scored = objective.score(found, part.y)
        return scored.model_copy(update={"loss": None}) if _only_ranks(model) else scored

    def validate(point: Point) -> tuple[Any, float]:
        model = fitted(point)
        found, y = outputs(model, parts.validation), parts.validation.y
        if _only_ranks(model):
            return model, -float(getattr(objective.score(found, y), objective.skill))
        return model, objective.loss(torch.tensor(found), objective.targets(y)).item()

    with warnings.catch_warnings(), threadpool_limits(1):
        # Stopping early is one more kind of regularisation, which validation then judges.
        warnings.simplefilter("ignore", ConvergenceWarning)
        chosen, best = search_grid(baseline.settings, inputs.grid, validate)
        validated = outputs(best, parts.validation)
        if inputs.grid.refit:
            train = _at_most(both, baseline.most, inputs.spec.seed)
            best = fitted(chosen, train)
        tested = outputs(best, parts.test)
    fit = ModelResult(
        executed_on="classical computation: scikit-learn",
        classical_parameters=_size(best) if ours else None,
        tuned=next(iter(chosen.values()), None),
        chosen={**chosen},
        left_out=len(both) - len(train),
        validation=scores(best, validated, parts.validation),
        test=scores(best, tested, parts.test),
    )
    return fit, tested


def _last_known(inputs: TrialInput) -> tuple[ModelResult, Floats]:
    """For classes, it is as sure as the label was steady in training."""
    objective, parts = inputs.objective, inputs.parts

    def outputs(part: Part) -> Floats:
        if not objective.decides:
            return objective.targets(part.x).numpy()
        changes = (parts.train.x != parts.train.y).sum() + 1
        odds = (len(parts.train) + 2 - changes) / changes * (objective.width - 1)
        return np.asarray(np.eye(objective.width)[part.x.astype(int)] * np.log(max(odds, 1.01)))

    fit = ModelResult(
        executed_on="classical computation",
        classical_parameters=0,
        validation=objective.score(outputs(parts.validation), parts.validation.y),
        test=objective.score(outputs(parts.test), parts.test.y),
    )
    return fit, outputs(parts.test)


def _made(baseline: Baseline, inputs: TrialInput, point: Point, train: Part) -> Any:
    model = baseline.make().set_params(**point)
    suited: dict[str, Any] = {"min_samples_leaf": int(np.clip(len(train) // 25, 1, 20))}
    if "gamma" in point:
        suited["gamma"] = point["gamma"] / train.x.shape[1]
    if is_classifier(model):
        weights = type(inputs.objective)(inputs.objective.labels, train.y).class_weights  # type: ignore[call-arg]
        suited["class_weight"] = dict(enumerate(weights(np.arange(inputs.objective.width))))
    return model.set_params(**{k: v for k, v in suited.items() if k in model.get_params()})


def _at_most(part: Part, most: int | None, seed: int) -> Part:
    if most is None:
        return part
    random, kinds = np.random.default_rng(seed), strata(part.y)
    members = (np.flatnonzero(kinds == kind) for kind in np.unique(kinds))
    return part.take(np.concatenate([random.permutation(rows)[:most] for rows in members]))


def _only_ranks(model: Any) -> bool:
    """An SVM's margins order the samples but are no log-probabilities, so it has no loss."""
    return is_classifier(model) and not hasattr(model, "predict_proba")


def _logits(model: Any, x: Floats) -> Floats:
    if hasattr(model, "predict_proba"):
        return np.asarray(np.log(model.predict_proba(x).clip(1e-30)))
    if not hasattr(model, "decision_function"):
        return np.asarray(model.predict(x)[:, None] == model.classes_, float)
    margins: Floats = model.decision_function(x)
    return np.stack([np.zeros_like(margins), margins], axis=1) if margins.ndim == 1 else margins


def _size(model: Any) -> int:
    """Its coefficients, or its trees' leaves."""
    arrays = (getattr(model, name, ()) for name in ("coef_", "dual_coef_", "intercept_"))
    trees = (tree for grown in getattr(model, "_predictors", ()) for tree in grown)
    parts = map(_size, getattr(model, "estimators_", ()))
    return int(sum([*map(np.size, arrays), *(tree.get_n_leaf_nodes() for tree in trees), *parts]))
