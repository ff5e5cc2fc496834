"""Holding new jobs against the cap, beside all that the journal's jobs have cost or still may."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, repeat

from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import Progress
from qlego_core.remote.cost import Budget, Cost, Estimate, broken_cap, headroom, price, total
from qlego_core.remote.device import Device
from qlego_core.remote.journal import Entry, Journal
from qlego_core.remote.pricing import MARGIN, job_cost, min_time_limit
from qlego_core.remote.service import NoReply, RateLimited, Service

# Seconds between asking for a bill: the first few always, and the rest if there is no room without.
BILL_PAUSES = (0, 1, 2, 4)
LATE_BILL_PAUSES = (8, 15, 30, 60, 60, 60, 60)

HOW_TO_CONTINUE = (
    "To continue, use `qlego resume` with the cap, or repeat the command or the script: "
    "no job is sent twice."
)


@dataclass
class Ledger:
    """A job that a service can stop counts at its time limit until its bill is known.

    So the cap holds however far the forecasts are out, but for the time that the service takes to
    stop a job. `planned` is the forecast of the work still to come, whose needs are kept back from
    the limits of the jobs before it.
    """

    service: Service
    journal: Journal
    budget: Budget
    progress: Progress
    timeout: float | None
    planned: Estimate
    _late: set[str] = field(default_factory=set)

    def admit(self, device: Device, new: Sequence[Entry]) -> list[tuple[Entry, float | None]]:
        """Each new job with its share of the cap, in seconds. Refuses them if they don't fit."""
        if not new:
            return []
        if not device.stops_jobs:
            forecast = total(entry.cost for entry in new)
            self._check(forecast, f"cost {forecast}")
            times = headroom(self.budget, self.journal.spent(), forecast)
            shares = (entry.qpu_seconds * times for entry in new)
            return [(e, s if 0 < s < math.inf else None) for e, s in zip(new, shares, strict=True)]
        least = [min_time_limit(entry.qpu_seconds) for entry in new]
        need = total(_at(device, *pair) for pair in zip(new, least, strict=True))
        self._settle(device, need)
        self._check(need, f"need {need} with their margin")
        second = price(device.rates, 0, 0, 1.0)
        room = headroom(self.budget, total([self.journal.spent(), need]), second)
        if room == math.inf:
            return [(entry, None) for entry in new]
        # The margin of each job is a quarter of it or a second, rounded up.
        later = self.planned.jobs and MARGIN * self.planned.qpu_seconds + 2 * self.planned.jobs
        spare = max(0.0, room - later) / sum(least)
        limits = [seconds + math.floor(seconds * spare + 1e-9) for seconds in least]
        return [
            (entry.model_copy(update={"limit": _at(device, entry, limit)}), limit)
            for entry, limit in zip(new, limits, strict=True)
        ]

    def reached(self, entries: Sequence[Entry]) -> None:
        """These jobs, new or not, are no longer still to come."""
        seconds = self.planned.qpu_seconds - sum(entry.qpu_seconds for entry in entries)
        jobs = self.planned.jobs - len(entries)
        self.planned = replace(self.planned, jobs=max(0, jobs), qpu_seconds=max(0.0, seconds))

    def record_bill(self, entry: Entry, cost: Cost, **changes: object) -> Entry:
        """Count a job at what it was billed, and tell the user if that has broken the cap."""
        billed = self.journal.record(entry, **changes, **cost._asdict(), billed=True, limit=None)
        spent = total(each.cost for each in self.journal.entries() if each.billed)
        if cost > entry.cost and (cap := broken_cap(self.budget, spent)):
            self.progress.warn(
                f"{entry.device} billed {cost} for job {entry.id}, which was allowed "
                f"{entry.cost}. That makes {spent}, over {cap}, so no further job will be sent."
            )
        return billed

    def _check(self, amount: Cost, words: str) -> None:
        spent = self.journal.spent()
        if not (any(amount) and (cap := broken_cap(self.budget, total([spent, amount])))):
            return
        held = [entry for entry in self.journal.entries() if entry.limit and any(entry.cost)]
        unbilled = f" That counts {len(held)} with no bill yet at the time limit." if held else ""
        raise QlegoError(
            f"The next jobs would {words}, on top of the {spent} in {self.journal.path}.{unbilled} "
            f"That is over {cap}, so they were not sent. "
            f"{'Try later, or give' if held else 'Give'} a higher cap. {HOW_TO_CONTINUE}"
        )

    def _settle(self, device: Device, need: Cost) -> None:
        """Replace limits and forecasts by bills, waiting for them where the room is needed."""
        deadline = time.monotonic() + (math.inf if self.timeout is None else self.timeout)
        late = 0
        for poll, pause in enumerate(chain(BILL_PAUSES, LATE_BILL_PAUSES, repeat(60))):
            if pause:
                time.sleep(pause)
            unbilled = [entry for entry in self._unbilled(device) if not self._bill(device, entry)]
            ended = [entry for entry in unbilled if entry.state != "sent"]
            full = broken_cap(self.budget, total([self.journal.spent(), need]))
            early = poll < len(BILL_PAUSES) - 1 and any(e.tag not in self._late for e in ended)
            # Another process's job may queue for hours, but a bill is due within minutes.
            late += len(ended) == len(unbilled)
            waiting = full and unbilled and late < len(BILL_PAUSES) + len(LATE_BILL_PAUSES)
            if not (early or waiting) or time.monotonic() >= deadline:
                break
            if poll == len(BILL_PAUSES) - 1:
                self.progress.note(
                    f"Waiting for the bill of job {unbilled[0].id}, to keep the cap."
                )
        for entry in ended:
            if not self._late:
                self.progress.warn(
                    f"{entry.device} hasn't said what job {entry.id} cost. Until it does, such a "
                    f"job counts at its {'time limit' if entry.limit else 'forecast'}: "
                    f"{entry.cost}."
                )
            self._late.add(entry.tag)

    def _unbilled(self, device: Device) -> list[Entry]:
        accepted = (entry for entry in self.journal.entries() if entry.id and not entry.billed)
        return [entry for entry in accepted if entry.limit or entry.device == device.name]

    def _bill(self, device: Device, entry: Entry) -> bool:
        assert entry.id is not None
        with suppress(RateLimited, NoReply, QlegoError):
            if (seconds := self.service.billed_seconds(entry.id)) is not None:
                self.record_bill(entry, _at(device, entry, seconds))
                return True
        return False


def _at(device: Device, entry: Entry, seconds: float) -> Cost:
    return job_cost(device, entry.circuits, entry.shots, float(seconds))
