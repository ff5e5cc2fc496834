"""What a study will send and cost. One cap and one journal cover all of its cells."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import Progress
from qlego_core._util.wording import setting
from qlego_core.analysis.studies.cells import Cell
from qlego_core.remote import Budget, Estimate
from qlego_core.training.assembly import assemble
from qlego_core.training.pipeline import planned_requests


def estimate(pending: Sequence[tuple[Cell, int]]) -> Estimate:
    """For these trials, if no training stops early and each split has the first one's sizes."""
    trials = Counter(cell for cell, _ in pending if cell.quantum)
    each = [_estimate(cell, count) for cell, count in trials.items()]
    priced = [e for e, cell in zip(each, trials, strict=True) if cell.billed] or each
    return Estimate(
        circuits=sum(e.circuits for e in each),
        shots=sum(e.shots for e in each),
        jobs=sum(e.jobs for e in each),
        qpu_seconds=float(sum(e.qpu_seconds for e in each)),
        usd=float(sum(e.usd for e in each)),
        rates="; ".join(dict.fromkeys(e.rates for e in priced)) or "no circuit is left to run",
    )


def authorise(
    pending: Sequence[tuple[Cell, int]], journal: Path | None, progress: Progress
) -> None:
    """Before any work, refuse a study that would cost more than its cap, or has none.

    Every trial then writes to the same journal, whose sum is held against the cap before each job.
    """
    billed = [(cell, seed) for cell, seed in pending if cell.billed]
    if not billed:
        return
    if journal is None:
        raise QlegoError(
            f"A study on a billed device needs a folder, to note what it has paid for. Give "
            f"{setting('out')}."
        )
    total, checked = estimate(billed), set()
    for cell, _ in billed:
        assert cell.prepared is not None and cell.prepared.assembly.executor is not None
        executor = cell.prepared.assembly.executor
        assert executor.remote is not None
        options: Any = executor.backend.options
        budget = Budget(options["max_usd"], options["max_qpu_seconds"])
        if (device := (executor.remote.device().name, budget)) not in checked:
            executor.remote.authorise(budget, total, journal, progress)
            checked.add(device)


def _estimate(cell: Cell, trials: int) -> Estimate:
    assert cell.prepared is not None
    assembly, data = cell.prepared.assembly, cell.prepared.manifest.summary.data
    if cell.variant == "unentangled":
        assembly = assemble(replace(assembly.blueprint, entangled=False), assembly.objective)
    assert assembly.executor is not None
    requests = planned_requests(assembly, cell.config.regimen(cell.tune), data.sizes)
    return assembly.executor.estimate(trials * requests)
