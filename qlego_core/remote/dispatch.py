"""Getting jobs through a billed service exactly once, within the cap."""

import math
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, repeat
from typing import NamedTuple

import numpy as np

from qlego_core._util.arrays import Array, Ints
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import Progress
from qlego_core._util.wording import count, setting
from qlego_core.remote.cost import Cost
from qlego_core.remote.device import Device
from qlego_core.remote.identity import job_keys, lock_name
from qlego_core.remote.journal import Entry, Journal
from qlego_core.remote.ledger import HOW_TO_CONTINUE, Ledger
from qlego_core.remote.mitigation import Readout
from qlego_core.remote.pricing import job_cost
from qlego_core.remote.service import Job, NoReply, Outcome, RateLimited, Service

# Seconds between tries. IBM takes about five jobs a minute, so backing off must outlast a minute.
BACKOFF_PAUSES = (1, 2, 4, 8, 15, 30, 60, 60, 60, 60)
SEARCH_PAUSES = (0, 1, 2, 4, 8, 15)
POLL_PAUSES = (0.2, 0.5, 1, 1, 2, 2, 5, 5, 10)
MAX_SILENT_POLLS = 60


class JobBits(NamedTuple):
    """The bits of some rows of a job, and the readout calibration when they were sent."""

    rows: Ints
    bits: Sequence[Array]
    readout: Readout


@dataclass(eq=False)
class _Attempt:
    """`job` has those `rows` of the job asked for that no earlier attempt has measured."""

    job: Job
    rows: Ints
    entry: Entry


class _Failed(QlegoError):
    pass


@dataclass(frozen=True)
class Dispatcher:
    service: Service
    journal: Journal
    ledger: Ledger
    progress: Progress
    timeout: float | None
    _opened: float = field(default_factory=time.time)

    def run(
        self, devices: Mapping[int, Device], jobs: Sequence[Job], readout: Callable[[], Readout]
    ) -> list[list[JobBits]]:
        """The pieces of each job. All are sent before any is awaited, to queue together.

        `devices` is the device at each scale of the noise, which changes forecasts and limits.
        """
        device = devices[1]
        with self.journal.locked_to_send(lock_name(jobs[0])):
            each = [self._attempts(devices[job.scale], job) for job in jobs]
            attempts = [attempt for some in each for attempt in some]
            self.ledger.reached([attempt.entry for attempt in attempts])
            if old := sum(bool(a.entry.id and a.entry.time < self._opened) for a in attempts):
                self.progress.note(f"Not buying again: {count(old, 'job')} sent earlier")
            if new := [attempt for attempt in attempts if attempt.entry.state == "sending"]:
                self.service.check_open()
                self._resolve_orphans(device)
                # The lock is held until the last is sent, so the shares hold for each of them.
                today = {"readout": list(readout())}
                shares = self.ledger.admit(device, [a.entry.model_copy(update=today) for a in new])
                for attempt, (entry, seconds) in zip(new, shares, strict=True):
                    attempt.entry = self._send(attempt.job, entry, seconds)
        pieces, failures = [], []
        for some in each:
            try:
                pieces.append([self._piece(device, attempt) for attempt in some])
            except _Failed as failure:
                # The others are collected first, so that one resume sends every failed job.
                failures.append(failure)
        if failures:
            more = f" Failed jobs besides: {len(failures) - 1}." if len(failures) > 1 else ""
            raise QlegoError(f"{failures[0]}{more}")
        return pieces

    def _attempts(self, device: Device, job: Job) -> list[_Attempt]:
        found, rows = [], np.arange(len(job.angles))
        while True:
            entry = self._attempt(device, job)
            found.append(_Attempt(job, rows, entry))
            if entry.state != "partial":
                return found
            missing = np.equal(entry.returned, 0)
            job, rows = replace(job, angles=job.angles[missing]), rows[missing]

    def _attempt(self, device: Device, job: Job) -> Entry:
        """The attempt that the service has and that gives bits, or else one to be sent."""
        keys = job_keys(device, job)
        fresh, last = _new_entry(device, job, keys[0]), self.journal.latest(keys, job.angles)
        if last and last.state == "failed" and last.retryable is None:
            # How it failed was not recorded: some of its circuits may have run.
            last = self._conclude(device, job, last, self._wait(job, last))
        if last and last.retryable is False:
            raise QlegoError(
                f"{last.device} says that job {last.id} would fail again, so nothing was sent. "
                f"Change the circuit or the device. Another {setting('seed')} buys all its "
                "circuits anew."
            )
        if last is None or last.state == "failed":
            return fresh
        if last.id:
            return last
        # A job that was given up as lost may have surfaced since.
        if found := self._search(last, SEARCH_PAUSES if last.state == "sending" else (0,)):
            return found
        self.journal.record(last, state="unsent")
        # With the same tag, a service that takes it as an idempotency token drops a double.
        return fresh.model_copy(update={"key": last.key, "tag": last.tag, "time": last.time})

    def _resolve_orphans(self, device: Device) -> None:
        """Find out about other jobs whose sender died, since each holds its share of the cap."""
        for entry in self.journal.entries():
            lost = entry.state == "sending" and entry.limit and entry.device == device.name
            if lost and not self._search(entry, SEARCH_PAUSES):
                self.journal.record(entry, state="unsent")

    def _send(self, job: Job, entry: Entry, max_seconds: float | None) -> Entry:
        self.journal.save_angles(entry, job.angles)
        for pause in BACKOFF_PAUSES:
            self.journal.record(entry)
            try:
                job_id = self.service.submit(job, entry.tag, max_seconds)
            except RateLimited:
                self.journal.record(entry, state="unsent")
                self.progress.note(
                    f"{entry.device} is limiting the rate of jobs: waiting {pause} s"
                )
                time.sleep(pause)
            except NoReply as error:
                if found := self._search(entry, SEARCH_PAUSES):
                    return found
                raise QlegoError(
                    f"{entry.device} didn't answer when a job was sent ({error}), and doesn't "
                    f"list it. It may yet appear, so it was not sent again. {HOW_TO_CONTINUE}"
                ) from None
            except QlegoError:
                self.journal.record(entry, state="unsent")
                raise
            else:
                return self.journal.record(entry, state="sent", id=job_id)
        raise QlegoError(f"{entry.device} keeps turning jobs away as too many. {HOW_TO_CONTINUE}")

    def _search(self, entry: Entry, pauses: Sequence[float]) -> Entry | None:
        """Look for a job whose reply was lost, several times, since listings lag."""
        self.progress.note(f"Looking for the job tagged {entry.tag}, which may have been accepted")
        trouble = None
        for pause in pauses:
            time.sleep(pause)
            try:
                job_id, trouble = self.service.find(entry.tag, entry.time), None
            except (RateLimited, NoReply) as error:
                job_id, trouble = None, error
            if job_id:
                return self.journal.record(entry, state="sent", id=job_id)
        if trouble:
            raise QlegoError(
                f"{entry.device} can't say if it has the job tagged {entry.tag} ({trouble}), "
                f"so it was not sent again. {HOW_TO_CONTINUE}"
            )
        return None

    def _piece(self, device: Device, attempt: _Attempt) -> JobBits:
        job, entry = attempt.job, attempt.entry
        bits = self.journal.load_bits(entry, job.circuit.qubits) or self._collect(
            device, job, entry
        )
        measured = [row for row, shots in enumerate(bits) if len(shots)]
        return JobBits(attempt.rows[measured], [bits[row] for row in measured], entry.readout)

    def _collect(self, device: Device, job: Job, entry: Entry) -> Sequence[Array]:
        outcome = self._wait(job, entry)
        with self.journal.locked():
            ended = self._conclude(device, job, entry, outcome)
        # A partial job is collected again only if its bits were lost, and its rest is on its way.
        known = entry.state == ended.state == "partial" and entry.returned == ended.returned
        if ended.state != "done" and not known:
            raise _Failed(_failure_message(ended, outcome.failure or _mismatch(job, outcome.bits)))
        if (fewest := min(filter(None, ended.returned))) < job.shots:
            self.progress.warn(
                f"Job {entry.id} returned as few as {fewest:,} of a circuit's "
                f"{job.shots:,} shots. Its values are means over those that came back."
            )
        return outcome.bits

    def _conclude(self, device: Device, job: Job, entry: Entry, outcome: Outcome) -> Entry:
        """Record how a job ended, with its bits and its price."""
        returned = [len(row) for row in outcome.bits]
        fits = len(returned) == len(job.angles) and all(
            row.shape[1:] == (job.circuit.qubits,) for row in outcome.bits if len(row)
        )
        state = "failed"
        if fits and any(returned) and not (all(returned) and outcome.failure):
            state = "done" if all(returned) else "partial"
            self.journal.save_bits(entry, outcome.bits)
        changes = {"state": state, "returned": returned, "retryable": outcome.retryable}
        if outcome.seconds is None and device.stops_jobs:
            return self.journal.record(entry, **changes)
        circuits = entry.circuits if outcome.circuits_billed is None else outcome.circuits_billed
        cost = job_cost(device, circuits, entry.shots, outcome.seconds) if circuits else Cost()
        return self.ledger.record_bill(entry, cost, **changes)

    def _wait(self, job: Job, entry: Entry) -> Outcome:
        assert entry.id is not None
        deadline = time.monotonic() + (math.inf if self.timeout is None else self.timeout)
        silent = 0
        for poll, pause in enumerate(chain(POLL_PAUSES, repeat(POLL_PAUSES[-1]))):
            try:
                outcome, silent = self.service.collect(job, entry.id), 0
            except (RateLimited, NoReply) as error:
                outcome, silent = None, silent + 1
                if silent == MAX_SILENT_POLLS:
                    raise QlegoError(
                        f"{entry.device} has stopped answering about job {entry.id} ({error}). "
                        f"{HOW_TO_CONTINUE}"
                    ) from None
            if outcome:
                return outcome
            if time.monotonic() >= deadline:
                break
            if poll == 3:
                self.progress.note(
                    f"Waiting for job {entry.id} on {entry.device}. Stopping now loses nothing."
                )
            time.sleep(pause)
        raise QlegoError(
            f"Job {entry.id} on {entry.device} hasn't finished within {setting('backend.timeout')}="
            f"{self.timeout:g} seconds. It keeps its place in the queue. {HOW_TO_CONTINUE}"
        )


def _new_entry(device: Device, job: Job, key: str) -> Entry:
    return Entry(
        key=key,
        tag=f"qlego-{uuid.uuid4().hex}",
        state="sending",
        device=device.name,
        time=time.time(),
        circuits=len(job.angles),
        shots=job.shots,
        readout=[],
        **job_cost(device, len(job.angles), job.shots)._asdict(),
    )


def _mismatch(job: Job, bits: Sequence[Array]) -> str:
    whole = sum(len(row) > 0 and row.shape[1:] == (job.circuit.qubits,) for row in bits)
    return f"it returned measurements of {whole} circuits, for the {len(job.angles)} sent"


def _failure_message(entry: Entry, reason: str) -> str:
    counts = f"It counts as {entry.cost} against the cap"
    again = "it again and keeps the other jobs"
    if entry.state == "partial":
        again = f"only the {entry.returned.count(0)} that failed, and keeps the other circuits"
    advice = f"`qlego resume` with the cap, or repeating an `evaluate` or `predict`, sends {again}."
    return (
        f"Job {entry.id} on {entry.device} failed: {reason.rstrip('.')}. "
        f"{counts}{'' if entry.billed else ', until its bill is known'}. "
        + (advice if entry.retryable else "The service says that it would fail again.")
    )
