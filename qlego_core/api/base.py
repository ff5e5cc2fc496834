"""What the classifier and the regressor share, whether they were fitted, loaded or unpickled."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from qlego_core._util.arrays import Floats
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import SILENT, Progress
from qlego_core.api.inspecting import Drawing
from qlego_core.blocks.module import given_as
from qlego_core.circuit import Circuit
from qlego_core.circuit.drawing import draw_circuit
from qlego_core.circuit.noise import Noise
from qlego_core.data.reading import arrays_like, from_arrays, only_kind, read_like
from qlego_core.data.spec import DataSpec, Task
from qlego_core.data.splitting import split
from qlego_core.features.extraction import Extractor
from qlego_core.migrations import estimators
from qlego_core.protocols.dataset import Dataset
from qlego_core.protocols.feature import FeatureBlock
from qlego_core.registry.records import KINDS
from qlego_core.remote.caps import cap_options, estimator_journal, with_journal
from qlego_core.runs.config import IN_PYTHON, RunConfig
from qlego_core.runs.destination import claimed
from qlego_core.runs.fitting import fit_run
from qlego_core.runs.folder import RunFolder
from qlego_core.runs.restoring import Target, backend_arguments, restore_assembly, restore_extractor
from qlego_core.runs.stored import StoredRun
from qlego_core.runs.tuning import tune_and_prepare
from qlego_core.runs.widths import keep_widths
from qlego_core.training.assembly import Assembly
from qlego_core.training.checkpoint import Epoch, best_epoch
from qlego_core.training.model import plain_torch
from qlego_core.training.module import ModuleModel
from qlego_core.training.spec import Objects
from qlego_core.training.testing import run_circuit, run_model
from qlego_core.training.untrusted import stored_settings

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from torch.nn import Module

_RESTORED = ("_run", "_extractor", "_assembly")


@dataclass(kw_only=True, eq=False, repr=False)
class LegoEstimator(BaseEstimator):  # type: ignore[misc]
    """A fitted one is `_stored`: the files of a run, and the arguments of `load` that open them.

    A pickle holds that and none of the core's objects, which are restored from it on first use.
    """

    feature: object = None
    encoder: object = None
    head: object = None
    backend: object = None
    qubits: int | None = None
    layers: int | None = None
    epochs: int | None = None
    patience: int | None = None
    batch_size: int | None = None
    lr: float | str | None = None
    weight_decay: float | None = None
    tune: int | None = None
    calibrate: bool = False
    shots: int | str | None = None
    noise: str | Noise | None = None
    gradient: str | None = None
    options: Mapping[str, Any] | None = None
    missing: object = None
    random_state: int | np.random.RandomState | None = 0
    verbose: bool = False

    _task: ClassVar[Task]

    def __post_init__(self) -> None:
        self._journal = estimator_journal(vars(self))

    def __sklearn_clone__(self) -> Self:
        """A clone spends under the same cap."""
        clone: Self = super().__sklearn_clone__()
        clone._journal = self._journal
        return clone

    def __getstate__(self) -> dict[str, Any]:
        return {k: value for k, value in super().__getstate__().items() if k not in _RESTORED}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Arguments that were added since the pickle was made get their defaults.
        unfitted = type(self)(
            **{name: state[name] for name in self._get_param_names() & state.keys()}
        )
        super().__setstate__(vars(unfitted) | estimators.upgraded(state))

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
            A new or empty folder. A run that `fit` made has no test split.
        overwrite : bool
            Whether to replace a run that is there.
        """
        from qlego_core.analysis.reports.run import try_run_report  # matplotlib is slow to import

        manifest = self._run.manifest
        if not manifest.summary.data.train:
            raise QlegoError("This pickle holds no training samples. Copy the folder of its run.")
        with claimed(Path(run), overwrite=overwrite) as path:
            folder = RunFolder(manifest.model_copy(deep=True), path)
            folder.begin()
            folder.copy_files(self._run)
            with stored_settings():  # Its settings may have been loaded from a stranger's run.
                keep_widths(self._assembly, folder.path)
            try_run_report(folder, SILENT)

    @property
    def feature_block(self) -> FeatureBlock:
        """The frozen feature block."""
        return self._extractor.block.instance

    @property
    def circuit_(self) -> Circuit | None:
        """The circuit of the encoder and the head, or None for a classical head."""
        executor = self._assembly.executor
        return executor.circuit if executor else None

    @property
    def module_(self) -> Module:
        """The trained torch module of a head that was given as a function."""
        if not isinstance(model := self._assembly.model, ModuleModel):
            raise AttributeError("Only a head that is given as a function has a module_.")
        return model.module

    def embed(self, X: Any) -> Floats:
        """The frozen block's features after the projection: what the encoder gets.

        Parameters
        ----------
        X : array-like, DataFrame, list of str or path
            Samples like those of training.

        Returns
        -------
        ndarray of shape (samples, the encoder's width)
        """
        x, familiarity = self._extracted(X)
        self._extractor.review(familiarity, SILENT)
        return x

    def familiarity(self, X: Any) -> Floats:
        """How much each sample is like the training data, from 0 to 1. Under 0.01 is unfamiliar.

        It is the share of validation samples that lie as far from their nearest training samples,
        in the frozen block's features. No circuit is run.

        Parameters
        ----------
        X : array-like, DataFrame, list of str or path
            Samples of the kind that the model takes.

        Returns
        -------
        ndarray of shape (samples,)
        """
        if (shares := self._extracted(X)[1]) is None:
            raise QlegoError("This pickle holds no training samples. Open its run with load.")
        return shares

    @plain_torch()
    def expectations(self, X: Any) -> Floats:
        """What the circuit gives on its backend, with its noise and shots, before the readout.

        Parameters
        ----------
        X : array-like, DataFrame, list of str or path
            Samples like those of training.

        Returns
        -------
        ndarray of shape (samples, observables)
            Where a sample takes several circuits, as for a kernel, those of each in turn.
        """
        self._circuit()
        if hasattr(self, "module_"):
            raise QlegoError("This model may run many circuits. Call the layers of its module_.")
        x = self.embed(X)
        return run_circuit(self._assembly, x).values.reshape(len(x), -1)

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
        if y is None:
            if not is_path(X):
                raise QlegoError("Give y, or as X the path of data that holds its labels.")
            X = self._read(X, labelled=True)
            y = self._assembly.objective.decode(X.y)
        metric = r2_score if self._task == "regression" else accuracy_score
        return float(metric(y, self.predict(X), sample_weight=sample_weight))

    def draw(self, width: int = 100) -> str:
        """The circuit as text, a line for each qubit.

        Parameters
        ----------
        width : int
            The most characters in a line. A longer circuit continues below.

        Returns
        -------
        str
        """
        circuit = self._circuit()
        return Drawing(draw_circuit(circuit, width, whole=True))

    def plot_history(self) -> Figure:
        """The learning curves, with the epoch that was kept.

        Returns
        -------
        matplotlib.figure.Figure
            A notebook shows it, and its ``savefig`` writes it.
        """
        from qlego_core.analysis.reports.run import curves_figure  # matplotlib is slow to import

        tracked = self._assembly.objective.tracked
        history = [Epoch.model_validate(epoch) for epoch in self.history_]
        if self._assembly.solution:
            raise QlegoError("This model was fitted by solving, so there are no curves to draw.")
        if not history:
            raise QlegoError("This model has no epochs on record, so there are no curves to draw.")
        return curves_figure(history, best_epoch(history), tracked)

    @plain_torch()
    def _extracted(self, X: Any) -> tuple[Floats, Floats | None]:
        return self._extractor(self._dataset(self._checked(X)), cache=False)

    @plain_torch()
    def _outputs(self, X: Any) -> Floats:
        return run_model(self._assembly, self.embed(X)).values

    def _circuit(self) -> Circuit:
        if self.circuit_ is None:
            head = self._assembly.head.name
            raise QlegoError(f"The head {head} is classical, so the model has no circuit.")
        return self.circuit_

    @plain_torch()
    def _fit(self, X: Any, y: Any, groups: Any, time: Any, weights: Floats | None = None) -> None:
        config, objects = self._config()
        progress = Progress(verbose=self.verbose).recording()
        corpus = from_arrays(
            X,
            y,
            groups,
            task=self._task,
            feature=config.feature,
            time=time,
            missing=self.missing,
            progress=progress,
        )
        splits = split(corpus, config.seed, progress, test=False)
        if weights is not None:
            train, validation = (r[weights[r] > 0] for r in (splits.train, splits.validation))
            if not len(train):
                train, validation = validation, train
            splits = replace(splits, train=train, validation=validation)
        prepared = tune_and_prepare(config, splits, progress, objects, weights=weights)
        run, assembly = StoredRun(prepared.manifest), prepared.assembly
        extractor = fit_run(assembly, prepared.data, run, progress).extractor
        assert extractor is not None
        self._adopt(run, extractor, assembly, objects)

    def _config(self) -> tuple[RunConfig, Objects]:
        """The arguments as a run stores them, and apart from that the Python objects among them."""
        flags = self.get_params(deep=False) | {"data": IN_PYTHON, "task": self._task}
        flags["seed"] = seed_of(flags.pop("random_state"))
        flags["options"] = with_journal(self.options, self._journal)
        del flags["verbose"]
        return RunConfig.from_python(flags)

    def _adopt(
        self, run: StoredRun, extractor: Extractor, assembly: Assembly, objects: Objects
    ) -> None:
        """Become the model of a finished run."""
        blocks = {kind: given_as(objects[kind]) for kind in ("encoder", "head") if kind in objects}
        if "feature" in objects:
            # The caller's own module may be trained further, and this copy of it is not.
            blocks["feature"] = extractor.block.instance
        arguments = backend_arguments(assembly) | {"blocks": blocks}
        arguments["options"] |= cap_options(assembly.backend)
        stored = {"format": estimators.FORMAT, "files": run.files, "arguments": arguments}
        self._stored: dict[str, Any] = stored
        self.__dict__.update(_run=run, _extractor=extractor, _assembly=assembly)
        tuning = run.manifest.summary.tuning
        self.tuning_ = tuning and tuning.model_dump()
        self.best_params_ = tuning and tuning.best.settings
        self.history_ = [epoch.columns() for epoch in run.trained().history]

    @cached_property
    def _run(self) -> StoredRun:
        check_is_fitted(self)
        return StoredRun.from_files(self._stored["files"])

    @cached_property
    @plain_torch()
    def _extractor(self) -> Extractor:
        return restore_extractor(self._run, *Target.from_python(self._stored["arguments"]))

    @cached_property
    @plain_torch()
    def _assembly(self) -> Assembly:
        return restore_assembly(self._run, *Target.from_python(self._stored["arguments"]))

    def _dataset(self, X: Any) -> Dataset:
        if isinstance(X, Dataset):
            return X
        if is_path(X):
            return self._read(X, labelled=False)
        try:
            return arrays_like(X, self._run.manifest.data_schema)
        except QlegoError as error:
            if isinstance(X, str):
                raise QlegoError(f"There is no file {X[:200]!r}. As a sample: {error}") from None
            raise

    def _read(self, path: Any, *, labelled: bool) -> Dataset:
        spec, seed = DataSpec(data=os.fspath(path)), self._assembly.spec.seed
        return read_like(spec, self._run.manifest.data_schema, seed, labelled=labelled)

    def _checked(self, X: Any, *, reset: bool = False) -> Any:
        """Numeric input is checked as scikit-learn does. Text is left to qlego's own readers."""
        if reset:
            self.__dict__.pop("n_features_in_", None)
            unchecked = bool(only_kind(self.feature))
        else:
            # A loaded run has no such count, nor has a model of text or of a plugin's kind of data.
            unchecked = not hasattr(self, "n_features_in_")
            unchecked |= isinstance(X, str | os.PathLike | Dataset)
        if unchecked:
            return X
        if hasattr(X, "columns") or _is_text(X):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        loose = {"allow_nd": True, "ensure_all_finite": False, "accept_sparse": "csr"}
        return validate_data(self, X, reset=reset, **loose)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def is_path(X: Any) -> bool:
    """A string may also be one sample, of DNA or text, so it must name something that exists."""
    # Unlike Path.exists, this takes a text that is too long to be a name.
    return isinstance(X, os.PathLike) or (isinstance(X, str) and os.path.exists(X))  # noqa: PTH110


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
