"""A backend's cap, as its options give it, held against the work that is planned."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from qlego_core._util.progress import Progress
from qlego_core.registry.making import Block
from qlego_core.remote.backend import RemoteBackend
from qlego_core.remote.cost import Budget, Estimate
from qlego_core.remote.journal import has_jobs
from qlego_core.remote.pricing import check_cap, refusal


def budget_of(backend: Block[Any]) -> Budget:
    options: Any = backend.options
    return Budget(options["max_usd"], options["max_qpu_seconds"])


def authorise(
    backend: Block[Any], estimate: Callable[[], Estimate], journal: Path, progress: Progress
) -> None:
    """Log in, if the work fits the cap both at the stored rates and at those of today."""
    remote, budget = backend.instance, budget_of(backend)
    remote.authorise(budget, estimate(), journal, progress)
    if (device := remote.device()).runs == "service":
        check_cap(device, budget, estimate(), begun=has_jobs(journal))


def would_refuse(backend: Block[Any], estimate: Estimate) -> str | None:
    """For a dry run that was given a cap: why the real run would be refused, if it would."""
    if not isinstance(backend.instance, RemoteBackend) or budget_of(backend) == Budget():
        return None
    return refusal(backend.instance.device(), budget_of(backend), estimate, begun=False)
