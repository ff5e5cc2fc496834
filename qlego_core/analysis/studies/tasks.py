"""Doing a task: tune on the validation split, then test once. This is all that a worker runs."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import metadata
from pathlib import Path

import torch
from threadpoolctl import threadpool_limits

from qlego_core._util.arrays import Floats
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import SILENT, Progress
from qlego_core.analysis.studies import baselines
from qlego_core.analysis.studies.trial import Fit, Record, Task, Trial, candidates
from qlego_core.execution.executor import Executor
from qlego_core.runs.config import RunConfig
from qlego_core.training.assembly import Assembly, assemble
from qlego_core.training.checkpoint import Checkpoint
from qlego_core.training.loop import train
from qlego_core.training.metrics import score
from qlego_core.training.model import QuantumModel, request_sizes, set_weights, weights_of
from qlego_core.training.symptoms import collapse_warning
from qlego_core.training.testing import run_model
from qlego_core.training.workload import training_requests

RATE_STEP = 4.0

_BASELINES = {
    "majority": baselines.fit_majority,
    "svm": baselines.fit_svm,
    "logistic": baselines.fit_logistic,
}
# Training seeds torch's global generator, which the threads of a Dask worker would share.
_ONE_AT_A_TIME = threading.Lock()


class _Kept(Progress):
    def __init__(self) -> None:
        self.warnings: list[str] = []

    def warn(self, text: str) -> None:
        self.warnings.append(text)


def run_task(task: Task, journal: Path | None = None, progress: Progress = SILENT) -> Trial:
    """`journal` is the study's, and `progress` tells of its jobs, where the device is billed."""
    if (version := metadata.version("qlego-learn")) != task.version:
        raise QlegoError(f"A worker has qlego {version}, and this study needs {task.version}.")
    with _ONE_AT_A_TIME, _one_thread():
        baseline = _BASELINES.get(task.variant)
        fit, logits = baseline(task) if baseline else _fit_head(task, journal, progress)
    record = Record(
        **dict(fit),
        seed=task.config.seed,
        fitted=len(task.parts.train) + len(task.parts.validation),
        feature_origin=task.feature_origin,
        frozen_parameters=task.frozen_parameters,
    )
    return Trial(record, logits, task.parts.test.y)


def task_requests(
    assembly: Assembly, tune: int, train: int, validation: int, test: int
) -> list[int]:
    """The rows of each request that one trial sends to its backend, at most."""
    training = training_requests(assembly, train, validation, assembly.config.epochs)
    return tune * training + request_sizes(test)


def without_entanglement(assembly: Assembly) -> Assembly:
    """The same weights and gates but for those on two qubits, which works for any head."""
    model, config, executor = assembly.model, assembly.config, assembly.executor
    assert isinstance(model, QuantumModel) and executor is not None
    gates = tuple(gate for gate in model.circuit.gates if len(gate.qubits) == 1)
    circuit = replace(model.circuit, gates=gates)
    return replace(
        assembly,
        model=QuantumModel(model.encoder, model.head, model.readout, circuit),
        executor=Executor(
            circuit,
            assembly.backend,
            noise=executor.noise,
            shots=config.shots,
            gradient=config.gradient,
            seed=config.seed,
        ),
    )


def _fit_head(task: Task, journal: Path | None, progress: Progress) -> tuple[Fit, Floats]:
    parts, kept = task.parts, _Kept()
    assembly = assemble(task.config, task.classes, progress=kept)
    if task.variant == "unentangled":
        assembly = without_entanglement(assembly)
    if assembly.executor and journal:
        sizes = (len(parts.train), len(parts.validation), len(parts.test))
        assembly.executor.authorise(task_requests(assembly, task.tune, *sizes), journal, progress)
    initial, tried = weights_of(assembly.model), []
    for config in _tuned_configs(assembly.config, task.tune):
        set_weights(assembly.model, initial)
        tried.append(train(replace(assembly, config=config), parts, kept))
    best = min(tried, key=_validation_loss)
    set_weights(assembly.model, best.best)
    outcome = run_model(assembly, parts.test.x)
    if warning := collapse_warning(outcome.logits, parts.test, parts, best):
        kept.warn(warning)
    quantum, classical = assembly.model.parameter_counts()
    raw = outcome.unmitigated
    fit = Fit(
        executed_on=assembly.executed_on(),
        trained_on=assembly.executed_on(training=True),
        quantum_parameters=quantum,
        classical_parameters=classical,
        tuned=best.lr,
        best_epoch=best.best_epoch,
        history=best.history,
        test=score(outcome.logits, parts.test.y),
        test_unmitigated=None if raw is None else score(raw, parts.test.y),
        warnings=list(dict.fromkeys(kept.warnings)),
    )
    return fit, outcome.logits


def _tuned_configs(config: RunConfig, tune: int) -> list[RunConfig]:
    if config.lr == "theorem3":
        return [config]
    return [config.model_copy(update={"lr": lr}) for lr in candidates(config.lr, RATE_STEP, tune)]


def _validation_loss(trained: Checkpoint) -> float:
    return trained.history[trained.best_epoch - 1].validation_loss or 0.0


@contextmanager
def _one_thread() -> Iterator[None]:
    """Sums then come out the same in any process, however many threads it has."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1, user_api="blas"):
            yield
    finally:
        torch.set_num_threads(threads)
