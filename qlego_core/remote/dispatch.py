"""Getting jobs through a billed service exactly once, within the cap."""

import hashlib
import math
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, repeat

from qlego_core._util.arrays import Array
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import Progress
from qlego_core.remote.cost import Budget, Cost, broken_cap, headroom, price, total
from qlego_core.remote.journal import Entry, Journal
from qlego_core.remote.observables import Readout
from qlego_core.remote.service import Device, Job, NoReply, Outcome, RateLimited, Service

# Seconds between tries. IBM takes about five jobs a minute, so backing off must outlast a minute.
BACKOFF_PAUSES = (1, 2, 4, 8, 15, 30, 60, 60, 60, 60)
SEARCH_PAUSES = (0, 1, 2, 4, 8, 15)
POLL_PAUSES = (0.2, 0.5, 1, 1, 2, 2, 5, 5, 10)
MAX_SILENT_POLLS = 60

_CARRY_ON = (
    "To carry on, use `qlego resume` with the cap, or repeat an `evaluate` or `predict`: "
    "no job is sent twice."
)


@dataclass(frozen=True)
class Dispatcher:
    service: Service
    journal: Journal
    budget: Budget
    progress: Progress
    timeout: float | None

    def run(
        self, device: Device, jobs: Sequence[Job], readout: Readout
    ) -> list[tuple[list[Array], Readout]]:
        """Each job's bits, and the readout calibration when it was sent.

        All are sent before any is awaited, so that they queue together.
        """
        with self.journal.locked():
            attempts = [(job, self._attempt(device, job, readout)) for job in jobs]
            # The lock is held until the last is sent, so this check holds before each of them.
            new = total(_cost(device, job) for job, entry in attempts if entry.state == "sending")
            allowance = self._allowance(new)
            sent = [
                (job, self._send(job, entry, allowance) if entry.state == "sending" else entry)
                for job, entry in attempts
            ]
        return [(self._bits(device, job, entry), entry.readout) for job, entry in sent]

    def _attempt(self, device: Device, job: Job, readout: Readout) -> Entry:
        """The attempt that the service has and that hasn't failed, or else one to be sent."""
        fresh = _new_entry(device, job, readout)
        last = self.journal.latest(fresh.key, job.angles)
        if last is None or last.state == "failed":
            return fresh
        if last.state in ("sent", "done"):
            return last
        # A job that was given up as lost may have surfaced since.
        if found := self._search(last, SEARCH_PAUSES if last.state == "sending" else (0,)):
            return found
        self.journal.record(last, state="unsent")
        # With the same tag, a service that takes it as an idempotency token drops a double.
        return fresh.model_copy(update={"tag": last.tag, "time": last.time})

    def _allowance(self, forecast: Cost) -> float:
        """How many times their forecast the new jobs may take. Refuses them if they don't fit."""
        spent = self.journal.spent()
        if any(forecast) and (cap := broken_cap(self.budget, total([spent, forecast]))):
            raise QlegoError(
                f"The next jobs would cost {forecast}, on top of the {spent} in "
                f"{self.journal.path}. That is over {cap}, so they were not sent. "
                f"Give a higher cap. {_CARRY_ON}"
            )
        return headroom(self.budget, spent, forecast)

    def _send(self, job: Job, entry: Entry, allowance: float) -> Entry:
        share = entry.qpu_seconds * allowance
        self.journal.save_angles(entry, job.angles)
        for pause in BACKOFF_PAUSES:
            self.journal.record(entry)
            try:
                job_id = self.service.submit(
                    job, entry.tag, share if 0 < share < math.inf else None
                )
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
                    f"list it. It may yet appear, so it was not sent again. {_CARRY_ON}"
                ) from None
            except QlegoError:
                self.journal.record(entry, state="unsent")
                raise
            else:
                return self.journal.record(entry, state="sent", id=job_id)
        raise QlegoError(f"{entry.device} keeps turning jobs away as too many. {_CARRY_ON}")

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
                f"so it was not sent again. {_CARRY_ON}"
            )
        return None

    def _bits(self, device: Device, job: Job, entry: Entry) -> list[Array]:
        if (stored := self.journal.load_bits(entry, job.circuit.qubits)) is not None:
            return stored
        outcome = self._wait(job, entry)
        failure = outcome.failure or _misfit(job, outcome.bits)
        billed = price(device.rates, 1, entry.circuits * entry.shots, outcome.seconds)
        if not failure:
            self.journal.save_bits(entry, outcome.bits)
        with self.journal.locked():
            state, returned = "failed" if failure else "done", [len(row) for row in outcome.bits]
            self.journal.record(entry, state=state, returned=returned, **billed._asdict())
        if failure:
            raise QlegoError(
                f"Job {entry.id} on {entry.device} failed: {failure.rstrip('.')}. It counts as "
                f"{billed} against the cap. `qlego resume` with the cap, or repeating an "
                "`evaluate` or `predict`, sends it again and keeps the other jobs."
            )
        if min(returned) < job.shots:
            self.progress.warn(
                f"Job {entry.id} returned as few as {min(returned):,} of a circuit's "
                f"{job.shots:,} shots. Its values are means over those that came back."
            )
        return list(outcome.bits)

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
                        f"{_CARRY_ON}"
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
            f"Job {entry.id} on {entry.device} hasn't finished within backend.timeout="
            f"{self.timeout:g} seconds. It keeps its place in the queue. {_CARRY_ON}"
        )


def _key(device: Device, job: Job) -> str:
    # Journals hold these hashes for ever: a change here would make old jobs be paid for again.
    noise = job.noise if job.noise else None
    content = (device.name, device.settings, job.circuit.digest, job.basis, noise, job.shots)
    words = " ".join(map(str, (*content, job.seed, len(job.angles))))
    return hashlib.sha256(words.encode()).hexdigest()


def _cost(device: Device, job: Job) -> Cost:
    return price(device.rates, 1, len(job.angles) * job.shots)


def _new_entry(device: Device, job: Job, readout: Readout) -> Entry:
    return Entry(
        key=_key(device, job),
        tag=f"qlego-{uuid.uuid4().hex}",
        state="sending",
        device=device.name,
        time=time.time(),
        circuits=len(job.angles),
        shots=job.shots,
        readout=list(readout),
        **_cost(device, job)._asdict(),
    )


def _misfit(job: Job, bits: Sequence[Array]) -> str | None:
    whole = sum(len(row) > 0 and row.shape[1:] == (job.circuit.qubits,) for row in bits)
    if whole == len(bits) == len(job.angles):
        return None
    return f"it returned measurements of {whole} circuits, for the {len(job.angles)} sent"
