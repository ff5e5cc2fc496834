"""What a fit will send to its backend, and how long that will keep this machine busy."""

from collections.abc import Sequence

import torch

from qlego_core.execution.executor import Executor
from qlego_core.protocols.backend import VALUES_SHARE
from qlego_core.training.assembly import Assembly
from qlego_core.training.model import QuantumModel, request_sizes
from qlego_core.training.solved import SolvedModel
from qlego_core.training.solving import solving_requests


def planned_requests(
    assembly: Assembly, sizes: tuple[int, int, int], rates: int = 1, epochs_done: int = 0
) -> list[int]:
    """The rows of each request that the backend has still to get, if training never stops early.

    `sizes` are those of the training, validation and test splits.
    """
    model, executor = assembly.model, assembly.executor
    train_size, validation, test = sizes
    if isinstance(model, SolvedModel):
        return solving_requests(assembly, train_size + validation, test)
    if executor is None or executor.gradient == "offline":
        return assembly.requests(test)
    batches, wanted = request_sizes(train_size, assembly.spec.batch_size), (True, True)
    if isinstance(model, QuantumModel):
        per_sample, shared = model.eval().slots(torch.zeros(1, assembly.width))
        wanted = per_sample.requires_grad, shared.requires_grad
    rows = executor.rows_per_sample(per_sample=wanted[0], shared=wanted[1])
    steps = [rows * size for batch in batches for size in assembly.requests(batch)]
    epochs = rates * assembly.spec.epochs - epochs_done
    return epochs * (steps + assembly.requests(validation)) + assembly.requests(test)


def planned_seconds(
    assembly: Assembly, sizes: tuple[int, int, int], rates: int = 1, epochs_done: int = 0
) -> float | None:
    """The time that the circuits still take on this machine, if training never stops early."""
    epochs = 0 if assembly.solution else rates * assembly.spec.epochs - epochs_done
    requests = planned_requests(assembly, sizes, rates, epochs_done)
    return forecast(assembly, requests, epochs * sizes[0], epochs * sizes[1])


def forecast(
    assembly: Assembly, requests: Sequence[int], trained: int = 0, validated: int = 0
) -> float | None:
    """Seconds for the backend's `requests`, among which are the `trained` samples of all epochs.

    Training on a device's twin adds the twin's work, which is in no request.
    """
    executor, batch = assembly.executor, assembly.spec.batch_size
    if executor is None:
        return None
    each = sum(assembly.requests(1)) if trained else 0  # An unsolved head can't tell yet.
    trained, validated = each * trained, each * validated
    work = {executor: VALUES_SHARE * sum(requests)}
    if trained and executor.gradient == "exact":
        work[executor] += (1 - VALUES_SHARE) * trained
    elif trained and executor.gradient == "twin":
        work[executor.twin] = trained
    elif trained and executor.gradient == "offline":
        work[executor.twin] = trained + VALUES_SHARE * validated
    known = [rows * rate for each, rows in work.items() if (rate := _rate(each, batch))]
    return sum(known) if known else None


def _rate(executor: Executor, batch: int) -> float | None:
    seconds = None if executor.remote else executor.plan(batch).seconds
    return seconds and seconds / batch
