"""What a study will send and cost. One cap and one journal cover all of its cells."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import Progress
from qlego_core._util.wording import setting
from qlego_core.analysis.studies.cells import Cell
from qlego_core.analysis.studies.folder import Pending
from qlego_core.registry.making import Block
from qlego_core.remote import Estimate
from qlego_core.remote.caps import budget_of, would_refuse
from qlego_core.remote.pricing import combined
from qlego_core.training.forecast import planned_requests


def dry_run(pending: Pending) -> dict[str, Any]:
    """What a dry run adds to the results. `refused` is why the cap would not allow it."""
    billed = [(cells, seed) for cells, seed in pending if cells[0].billed]
    total = estimate(billed)
    refused = next(filter(None, (would_refuse(b, total) for b in _backends(billed))), None)
    price = asdict(estimate(pending))
    return {"dry_run": True, "trials": len(pending), "estimate": price, "refused": refused}


def estimate(pending: Pending) -> Estimate:
    """For these trials, if no training stops early and each split has the first one's sizes."""
    trials = Counter(cells[0] for cells, _ in pending if cells[0].quantum)
    each = [_estimate(cell, count) for cell, count in trials.items()]
    priced = [e for e, cell in zip(each, trials, strict=True) if cell.billed] or each
    rates = "; ".join(dict.fromkeys(e.rates for e in priced))
    return combined(each, rates or "no circuit is left to run")


def authorise(pending: Pending, journal: Path | None, progress: Progress) -> None:
    """Before any work, refuse a study that would cost more than its cap, or has none.

    Every trial then writes to the same journal, whose sum is held against the cap before each job.
    """
    billed = [(cells, seed) for cells, seed in pending if cells[0].billed]
    if not billed:
        return
    if journal is None:
        raise QlegoError(
            f"A study on a billed device needs a folder, to note what it has paid for. Give "
            f"{setting('out')}."
        )
    total, checked = estimate(billed), set()
    for backend in _backends(billed):
        if (device := (backend.instance.device().name, budget_of(backend))) not in checked:
            backend.instance.authorise(budget_of(backend), total, journal, progress)
            checked.add(device)


def _backends(billed: Pending) -> list[Block[Any]]:
    cells = dict.fromkeys(cells[0] for cells, _ in billed)
    return [cell.prepared.assembly.backend for cell in cells if cell.prepared]


def _estimate(cell: Cell, trials: int) -> Estimate:
    assert cell.prepared is not None
    assembly, data = cell.assembly, cell.prepared.manifest.summary.data
    assert assembly.executor is not None
    requests = planned_requests(assembly, data.sizes, cell.grid.values)
    return assembly.executor.billing.estimate(trials * requests)
