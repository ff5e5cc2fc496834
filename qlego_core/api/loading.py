"""`load`: a finished run as a fitted estimator."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from qlego_core._util.errors import unknown
from qlego_core.api.estimator import LegoClassifier, LegoRegressor
from qlego_core.circuit.noise import Noise
from qlego_core.registry.records import Kind, OptionValue
from qlego_core.runs.folder import RunFolder
from qlego_core.runs.restoring import Target, backend_arguments, restore_assembly, restore_extractor
from qlego_core.runs.stored import StoredRun
from qlego_core.training.assembly import Assembly
from qlego_core.training.model import plain_torch
from qlego_core.training.untrusted import imports_by_name


@plain_torch()
def load(
    run: str | Path,
    *,
    backend: object = "sim",
    shots: int | str | None = None,
    noise: str | Noise | None = None,
    options: Mapping[str, OptionValue] | None = None,
    blocks: Mapping[Kind, object] | None = None,
) -> LegoClassifier | LegoRegressor:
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
    LegoClassifier or LegoRegressor
        Fitted, with the run's settings as its arguments. A head that imports by name is left out
        of them, so that fitting a clone imports nothing until you name that head yourself.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from sklearn.datasets import load_iris
    >>> from qlego_core import LegoClassifier, load
    >>> X, y = load_iris(return_X_y=True)
    >>> with TemporaryDirectory() as run:
    ...     LegoClassifier(head="reupload", qubits=4).fit(X, y).save(run)
    ...     model = load(run, shots=1000)
    >>> model.head, model.qubits, model.shots
    ('reupload', 4, 1000)
    >>> model.score(X, y) > 0.9
    True
    """
    folder = RunFolder.open(Path(run))
    manifest, given = folder.manifest, dict(blocks or {})
    for kind in given:
        if kind not in manifest.unpackaged:
            raise unknown("unpackaged block of this run:", kind, manifest.unpackaged)
    target, objects = Target.from_python(
        {"backend": backend, "shots": shots, "noise": noise, "options": options, "blocks": given}
    )
    stored = StoredRun(manifest, folder.path)
    stored.copy_files(folder)
    extractor = restore_extractor(stored, target, objects)
    assembly = restore_assembly(stored, target, objects)

    labels = manifest.data_schema.labels
    arguments: dict[str, Any] = _arguments(stored, assembly) | given
    model: LegoClassifier | LegoRegressor
    if manifest.data_schema.task == "regression":
        model = LegoRegressor(**arguments)
        model._target_shape = (len(labels),) if len(labels) > 1 else ()
    else:
        model = LegoClassifier(**arguments)
        model.classes_ = np.array(labels)
    model._adopt(stored, extractor, assembly, objects)
    return model


def _arguments(run: StoredRun, assembly: Assembly) -> dict[str, Any]:
    """The settings that would fit such a model again, on the backend that it was loaded onto."""
    config, opened = run.manifest.config, backend_arguments(assembly)
    trained = {k: v for k, v in config.options.items() if not k.startswith("backend.")}
    return {
        **{name: value for name, value in config if name in LegoClassifier._get_param_names()},
        **opened,
        "noise": opened["noise"] if assembly.spec.noise else None,
        "head": None if imports_by_name(assembly.head) else config.head,
        "gradient": config.gradient if assembly.backend.name == config.backend else None,
        "options": {k: v for k, v in (trained | opened["options"]).items() if v is not None},
        "missing": config.data.missing,
        "random_state": config.seed,
    }
