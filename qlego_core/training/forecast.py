"""How long the circuits of a run will keep this machine busy, where the backend can tell."""

from collections.abc import Sequence

from qlego_core.execution.executor import Executor
from qlego_core.protocols.backend import VALUES_SHARE
from qlego_core.training.assembly import Assembly


def forecast(
    assembly: Assembly, requests: Sequence[int], trained: int = 0, validated: int = 0
) -> float | None:
    """Seconds for the backend's `requests`, among which are the `trained` samples of all epochs.

    Training on a device's twin adds the twin's work, which is in no request.
    """
    executor, batch = assembly.executor, assembly.spec.batch_size
    if executor is None:
        return None
    work = {executor: VALUES_SHARE * sum(requests)}
    if trained and executor.gradient == "exact":
        work[executor] += (1 - VALUES_SHARE) * trained
    elif trained and executor.gradient in ("twin", "offline"):
        work[executor.twin] = trained + VALUES_SHARE * validated * (executor.gradient == "offline")
    known = [rows * rate for each, rows in work.items() if (rate := _rate(each, batch))]
    return sum(known) if known else None


def _rate(executor: Executor, batch: int) -> float | None:
    seconds = None if executor.remote else executor.plan(batch).seconds
    return seconds and seconds / batch
