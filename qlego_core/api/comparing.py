"""`qlego compare` as a function."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from qlego_core._util.errors import QlegoError, unknown
from qlego_core._util.progress import Progress
from qlego_core.analysis.studies import pricing
from qlego_core.analysis.studies.folder import StudyFolder
from qlego_core.analysis.studies.planning import plan_studies
from qlego_core.analysis.studies.results import planned_findings
from qlego_core.analysis.studies.running import run_study
from qlego_core.analysis.studies.study import KEYS, Study
from qlego_core.analysis.studies.workers import WorkerConfig
from qlego_core.api.base import seed_of
from qlego_core.api.samples import given_corpus
from qlego_core.api.study import StudyResult
from qlego_core.runs.config import merge_settings, read_config
from qlego_core.training.model import plain_torch


@plain_torch()
def compare(
    X: Any = None,
    y: Any = None,
    *,
    groups: Any = None,
    time: Any = None,
    data: Any = None,
    test_data: Any = None,
    task: str | None = None,
    feature: Any = None,
    encoder: Any = None,
    head: Any = None,
    backend: Any = None,
    qubits: Any = None,
    layers: Any = None,
    shots: Any = None,
    noise: Any = None,
    test_noise: Any = None,
    test_shots: Any = None,
    train_size: Any = None,
    options: Mapping[str, Any] | None = None,
    seeds: int | None = None,
    tune: int | None = None,
    search: int | None = None,
    controls: bool | None = None,
    estimators: Any = None,
    reference: str | None = None,
    metric: str | None = None,
    random_state: int | np.random.RandomState | None = 0,
    config: str | Path | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    dry_run: bool = False,
    verbose: bool = False,
    **flags: Any,
) -> StudyResult:
    """Test one model against others, and against classical controls, over many splits.

    Each argument means what the flag of ``qlego compare`` does, and None is that flag's default.
    Each combination of the lists is a cell. One that fails is warned of, and stops no other.

    Parameters
    ----------
    X, y, groups, time : array-like, optional
        The samples, as `LegoClassifier.fit` takes them.
    data : str, Path, list of them, or DataFrame, optional
        In place of `X` and `y`: a file, a folder, a named set, or a table with a ``label_column``.
    test_data : str, Path, DataFrame or (X, y), optional
        A fixed test set, in the form of the training data.
    task : {"classification", "regression"}, optional
        Whether the labels are classes, or numbers to predict.
    feature, encoder, head, backend : str, object or list, optional
        The blocks, as `LegoClassifier` takes them.
    qubits, layers, shots : int or list, optional
        In a list of shots, None is exact.
    noise : str, Noise or list, optional
        In a list, None is no noise. Each model is trained and tested under its own.
    test_noise, test_shots : as `noise` and `shots`, optional
        Each circuit is trained once, and then tested under each of these too.
    train_size : int, float or list, optional
        Training samples, or their share. Each size gets its own controls. In a list, None is all.
    options : mapping, optional
        The blocks' options, each a value or a list: ``{"head.entangler": ["chain", "ring"]}``.
    seeds : int, optional
        How many splits. A verdict takes 5, and the default is 10.
    tune : int, optional
        How many values validation chooses among, for each tuned setting of each model.
    search : int, optional
        Tune each head on each split as ``LegoClassifier(tune=search)`` does.
    controls : bool, optional
        Whether to add the classical controls and the circuit without entanglement.
    estimators : estimator, list or mapping by name, optional
        scikit-learn estimators to add as controls. They get the unprojected features.
    reference : str, optional
        The cell that is tested against the others: its name, or a part of that between commas.
        By default it is the first.
    metric : str, optional
        The score that is compared. By default it follows the task and the classes' balance.
    random_state : int, RandomState or None
        The first seed.
    config : str or Path, optional
        A study file. Arguments override it.
    out : str or Path, optional
        A folder for the report and the trials, from which the same call goes on after a stop.
    overwrite : bool
        Whether to run the finished trials in `out` again, and replace a report on other data.
    jobs : int, optional
        Local processes, by default this one. For more, a script needs a ``__main__`` guard.
    scheduler : str, optional
        The address of a Dask cluster.
    dry_run : bool
        Whether only to plan. ``results["estimate"]`` then has the price.
    verbose : bool
        Whether to print what was read, and how far along the study is.
    **flags
        The command's other flags, such as ``epochs``, ``lr``, ``label_column`` and ``max_usd``.

    Returns
    -------
    StudyResult
        With ``cells`` and ``comparisons`` as DataFrames, ``verdict``, ``warnings``, ``figures``,
        ``latex()``, and the command's JSON as ``results``.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from qlego_core import compare
    >>> X, y = load_iris(return_X_y=True)
    >>> study = compare(X, y, head=["reupload", "linear"], seeds=2, tune=1, controls=False)
    >>> study.cells["name"].tolist(), study.comparisons["verdict"].tolist()
    (['reupload', 'linear'], ['too few seeds'])
    """
    given = {k: v for k, v in (locals() | flags).items() if k in KEYS and v is not None}
    given |= {name: os.fspath(v) for name, v in given.items() if isinstance(v, os.PathLike)}
    for name in flags.keys() - KEYS:
        raise unknown("argument of compare:", name, KEYS)
    if random_state != 0:
        given["seed"] = seed_of(random_state)
    file = Path(config) if config else None
    settings = merge_settings(read_config(file, KEYS) if file else {}, given | {"options": options})
    out = settings.pop("out", None)
    folder = StudyFolder(Path(out).expanduser() if out else None)
    workers = WorkerConfig(1 if jobs is None and not scheduler else jobs, scheduler, overwrite)
    progress = Progress(verbose=verbose).recording()
    corpus = given_corpus(X, y, groups, time, settings, progress)
    study = Study.from_settings(settings, file)
    (plan,) = plan_studies([study], progress, corpus, folder.defaults(redo=overwrite))
    if dry_run:
        _, pending = folder.survey([plan], redo=overwrite)
        return StudyResult(planned_findings(plan), pricing.dry_run(pending))
    findings = run_study(plan, folder, workers, progress)
    failures = findings.results.failures()
    if not any(findings.trials.values()):
        raise QlegoError(failures[0])
    for failure in failures:
        progress.warn(failure)
    return StudyResult(findings)
