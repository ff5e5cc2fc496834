"""The backend for a device behind a service, or for a free rehearsal of one."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain, compress, product
from pathlib import Path
from typing import Any, Literal

import numpy as np

from qlego_core._util.arrays import Array
from qlego_core._util.errors import QlegoError
from qlego_core._util.limits import MAX_QUBITS
from qlego_core._util.progress import SILENT, Progress
from qlego_core._util.wording import setting
from qlego_core.circuit import Circuit
from qlego_core.circuit.noise import Noise
from qlego_core.protocols.backend import Plan, Request
from qlego_core.registry.records import Option
from qlego_core.remote.cost import Budget, Estimate
from qlego_core.remote.device import Device, Layout
from qlego_core.remote.dispatch import Dispatcher, JobBits
from qlego_core.remote.identity import choice_name, twin_names
from qlego_core.remote.jobs import as_sent, blank_job, split
from qlego_core.remote.journal import Journal
from qlego_core.remote.ledger import Ledger
from qlego_core.remote.measuring import Measured, Measures, Tally, strings_to_read
from qlego_core.remote.mitigation import (
    Mitigation,
    Readout,
    check_mitigable,
    readout_of,
    weights_of,
)
from qlego_core.remote.pricing import check_cap, estimate_for, rounds_for
from qlego_core.remote.service import Job, Service
from qlego_core.remote.twins import Twins


class RemoteBackend(Measures):
    """Prices, caps, splits, journals and resumes jobs.

    A subclass gives `device`, then `connect` for a billed device or `simulate` for a local one,
    and `calibration` if it knows its noise.

    Parameters
    ----------
    mitigation : bool or "zne"
        Whether to undo readout error. Pass "zne" only if the subclass honours `Job.scale`.
    timeout : float, optional
        The seconds to wait for each job.
    copies : int or "auto"
        How many samples share a circuit. For more than one, the subclass gives `layout`.

    Examples
    --------
    >>> from qlego_core import Circuit, Gate, Slot
    >>> from qlego_core.remote import Device, Rates, RemoteBackend
    >>> class Priced(RemoteBackend):
    ...     def device(self, circuit=None):
    ...         rates = Rates(usd_per_job=0.25, usd_per_shot=0.001)
    ...         return Device(name="qpu", executed_on="QPU", runs="service", qubits=5, rates=rates)
    >>> Priced().estimate(Circuit(1, [Gate("RY", (0,), Slot(0))]), 100, [10]).usd
    1.25
    """

    _core_options = (
        Option("max_usd", float, None, "The same as --max-usd", minimum=0, local=True),
        Option(
            "max_qpu_seconds", float, None, "The same as --max-qpu-seconds", minimum=0, local=True
        ),
        Option(
            "journal", str, None, "In Python, a name under which models share a cap", local=True
        ),
    )
    samples_shots = True
    default_shots: int | None = 1024
    _copies: int | Literal["auto"] = 1

    def __init__(
        self,
        *,
        mitigation: Mitigation = False,
        timeout: float | None = None,
        copies: int | Literal["auto"] = 1,
    ) -> None:
        weights_of(mitigation)
        self._mitigation, self._timeout, self._copies = mitigation, timeout, copies
        self._dispatcher: Dispatcher | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A copy is not logged in, and must be authorised for itself."""
        return self.__dict__ | {"_dispatcher": None}

    @property
    def open_journal(self) -> Journal | None:
        """The journal that `authorise` last opened for a billed device."""
        return self._dispatcher.journal if self._dispatcher else None

    @abstractmethod
    def device(self, circuit: Circuit | None = None) -> Device:
        """Where `circuit` would run. Must work with no account.

        Whether it is billed, and by what, can't depend on the circuit.
        """

    def device_for(self, job: Job) -> Device:
        """With the rates and limits of a job that has copies or is folded. It may have no rows."""
        return self.device(job.circuit)

    def connect(self) -> Service:
        """Log in to a billed device, or raise a `QlegoError` that says how to."""
        raise NotImplementedError

    def simulate(self, job: Job) -> Sequence[Array]:
        """Run a job on this machine, seeded by `job.seed`. Returns `Outcome.bits`."""
        raise NotImplementedError

    def unusable_pairs(self, qubits: int) -> Sequence[tuple[int, int]]:
        """The pairs that a new heavy-hex head of so many qubits should leave out on this device."""
        return ()

    def calibration(self, circuit: Circuit, noise: Noise) -> Noise:
        """The noise that a job's circuit would meet today, when `noise` is asked for."""
        return noise

    def layout(self, circuit: Circuit, noise: Noise) -> Layout:
        """Where copies of a job's circuit would lie today. A job of k copies takes the first k."""
        return Layout(noises=[self.calibration(circuit, noise)])

    def twin_noise(self, circuit: Circuit, noise: Noise) -> Noise:
        """The noise that makes `sim` this device's twin, for training the circuit as written.

        After `authorise` it is a billed device's own calibration, as the journal first saw it.
        """
        sent = as_sent(circuit)
        if (journal := self.open_journal) is None:
            return self.calibration(sent, noise)
        names = twin_names(self.device(circuit), sent, noise)
        return journal.twin(names, lambda: self.calibration(sent, noise))

    def estimate(self, circuit: Circuit, shots: int, batches: Sequence[int]) -> Estimate:
        """What one `run` for each number of rows in `batches` would send and cost."""
        return self.estimate_requests(circuit, [(shots, rows) for rows in [0, *batches]])

    def estimate_requests(self, circuit: Circuit, requests: Sequence[tuple[int, int]]) -> Estimate:
        """What requests of so many (shots, rows) would send and cost, one after another."""
        for shots in {shots for shots, _ in requests}:
            self._checked_device(circuit, shots)
        devices, bases = cache(partial(self._devices, circuit)), len(circuit.bases())
        return estimate_for(devices, self.copies_for(circuit), requests, bases)

    def authorise(
        self,
        budget: Budget,
        estimate: Estimate,
        journal: Path | Journal,
        progress: Progress = SILENT,
    ) -> None:
        """Allow jobs on a billed device, until all that `journal` holds would pass `budget`.

        The estimate is held against the whole cap, because a resumed run's may cover jobs that
        the journal has already. A local simulation needs no cap and keeps no journal.
        """
        self._dispatcher = None
        device = self.device()
        if device.runs != "service":
            return
        opened = journal if isinstance(journal, Journal) else Journal(journal)
        started = opened.has_jobs()
        check_cap(device, budget, estimate, started=started)
        service = self.connect()
        if not started:
            service.check_open()
        ledger = Ledger(service, opened, budget, progress, self._timeout, estimate)
        self._dispatcher = Dispatcher(service, opened, ledger, progress, self._timeout)

    def plan(self, request: Request) -> Plan:
        device = self._checked_device(request.circuit, request.shots)
        if request.noise and not self.applies_noise:
            raise QlegoError(
                f"{device.name} has its own noise and can't add any. Drop {setting('noise')}."
            )
        strings_to_read(request.circuit, self._mitigation)
        return Plan(executed_on=device.executed_on)

    def measure(self, request: Request, groups: int = 1) -> Measured:
        """The expectations, as (batch, observables), before and after mitigation.

        With `groups`, each row's shots are read in so many groups, and each group gives a row.
        """
        self.plan(request)
        if not np.isfinite(request.angles()).all():
            raise QlegoError(
                f"An angle is NaN or infinite, so nothing was sent. Try a lower {setting('lr')}."
            )
        if self.device(request.circuit).runs == "twin":
            return self.twins_for(request.circuit, request.noise).measure(request, groups)
        tally = Tally(request, self._mitigation, groups)
        if len(request.per_sample):
            self._run_jobs(request, tally)
        return tally.measured

    def twins_for(self, circuit: Circuit, noise: Noise) -> Twins:
        """The twin of each region that would hold a copy of the circuit."""
        layout = replace(self.layout(as_sent(circuit), noise), copies=self.copies_for(circuit))
        return Twins(circuit, layout, self._mitigation)

    def copies_for(self, circuit: Circuit) -> int:
        """How many copies a full circuit has."""
        sent = as_sent(circuit)
        if self._copies != "auto":
            return self._copies
        room = MAX_QUBITS // sent.qubits
        return self._recorded(
            "copies", sent, lambda: [min(room, self.layout(sent, Noise()).copies)]
        )[0]

    def shot_rounds(self, circuit: Circuit, rows: int) -> Sequence[int]:
        """The shots of each round, when they are automatic."""
        copies = min(self.copies_for(circuit), rows)
        choose = partial(rounds_for, self._devices(circuit, copies)[0], -(-rows // copies))
        return self._recorded(f"rounds for {rows}", as_sent(circuit), choose)

    def layout_in_use(self, circuit: Circuit, noise: Noise) -> Layout:
        """The layout with only the regions in use. After a restart they are the first job's."""
        sent, copies = as_sent(circuit), self.copies_for(circuit)
        layout = self.layout(sent, noise)
        regions = layout.regions[:copies]
        if regions:
            size, *flat = self._recorded(
                "regions", sent, lambda: [len(regions[0]), *chain(*regions)]
            )
            regions = [flat[start : start + size] for start in range(0, len(flat), size)]
        return replace(layout, copies=copies, regions=regions)

    def _recorded(
        self, what: str, sent: Circuit, choose: Callable[[], Sequence[int]]
    ) -> Sequence[int]:
        """A choice as the journal first saw it, so that a new calibration changes no job."""
        if (journal := self.open_journal) is None:
            return choose()
        return journal.choice(choice_name(self.device(), sent, what), choose)

    def _devices(self, circuit: Circuit, copies: int) -> list[Device]:
        """For each scale of the noise."""
        return [
            self.device(circuit)
            if copies == scale == 1
            else self.device_for(blank_job(circuit, copies, scale))
            for scale in weights_of(self._mitigation)
        ]

    def _run_jobs(self, request: Request, tally: Tally) -> None:
        circuit, device = request.circuit, self.device(request.circuit)
        if device.runs == "service" and self._dispatcher is None:
            raise QlegoError(
                f"{device.name} is billed, and no cap was given, so nothing was sent. Give "
                f"{setting('max_usd')} or {setting('max_qpu_seconds')}."
            )
        copies, width = min(self.copies_for(circuit), len(request.per_sample)), circuit.qubits
        scales = weights_of(self._mitigation)
        devices = dict(zip(scales, self._devices(circuit, copies), strict=True))
        assignments, jobs = zip(*split(request, devices, copies), strict=True)
        today = cache(partial(self._readout, request, copies))
        if self._dispatcher is None:
            results = ([JobBits(np.arange(len(j.angles)), self.simulate(j), today())] for j in jobs)
        else:
            results = (pieces for pieces in self._dispatcher.run(devices, jobs, today))
        for assigned, job, pieces in zip(assignments, jobs, results, strict=True):
            # Each copy's values come from its own bits, with its own readout calibration.
            for piece, copy in product(pieces, range(copies)):
                rows, own = assigned[piece.rows, copy], slice(copy * width, (copy + 1) * width)
                if bits := [shots[:, own] for shots in compress(piece.bits, rows >= 0)]:
                    basis, readout = job.basis[own], piece.readout[own]
                    tally.add_bits(rows[rows >= 0], job.scale, basis, bits, readout)

    def _readout(self, request: Request, copies: int) -> Readout:
        """Of each copy in turn."""
        sent = as_sent(request.circuit)
        noises = self._noises(sent, request.noise, copies)
        readout = [each for noise in noises for each in readout_of(noise, sent.qubits)]
        if self._mitigation:
            check_mitigable(readout)
        self.layout_in_use(sent, request.noise)
        return readout

    def _noises(self, sent: Circuit, noise: Noise, copies: int) -> Sequence[Noise]:
        noises = self.layout(sent, noise).noises
        if (room := min(len(noises), MAX_QUBITS // sent.qubits)) < copies:
            raise QlegoError(
                f"{self.device().name} has room for {room} of this {sent.qubits}-qubit circuit "
                f"side by side, and not for {copies}. Use {setting('backend.copies', room)}."
            )
        return noises[:copies]

    def _checked_device(self, circuit: Circuit, shots: int | None) -> Device:
        device = self.device(circuit)
        if circuit.qubits > device.qubits:
            raise QlegoError(
                f"The circuit has {circuit.qubits} qubits, and {device.name} takes at most "
                f"{device.qubits}. Lower {setting('qubits')}, or choose another backend.device."
            )
        most = min(device.max_shots, device.shots_per_job)
        if shots is None or not device.min_shots <= shots <= most:
            given = "exact values" if shots is None else f"{shots:,}"
            raise QlegoError(
                f"{device.name} takes {setting('shots')} from {device.min_shots:,} to {most:,}, "
                f"not {given}."
            )
        if self._copies not in (1, "auto"):
            self._noises(as_sent(circuit), Noise(), self.copies_for(circuit))
        return device
