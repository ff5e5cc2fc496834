"""The backend for a device behind a service, or for a free rehearsal of one."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import numpy as np

from qlego_core._util.arrays import Array, Floats
from qlego_core._util.errors import QlegoError
from qlego_core._util.limits import MAX_QUBITS
from qlego_core._util.progress import SILENT, Progress
from qlego_core._util.wording import setting
from qlego_core.circuit import Circuit
from qlego_core.circuit.noise import Noise
from qlego_core.protocols.backend import Backend, Plan, Request
from qlego_core.registry.records import Option
from qlego_core.remote.cost import Budget, Cost, Estimate
from qlego_core.remote.dispatch import Dispatcher, JobBits
from qlego_core.remote.extrapolation import Mitigation, weights_of
from qlego_core.remote.identity import choice_name, twin_names
from qlego_core.remote.jobs import as_sent, blank_job, parts_of, split
from qlego_core.remote.journal import Journal
from qlego_core.remote.layout import Layout
from qlego_core.remote.ledger import Ledger
from qlego_core.remote.measuring import Measured, Part, gathered, to_read
from qlego_core.remote.observables import Readout, check_mitigable, readout_of, strings_of
from qlego_core.remote.pricing import check_cap, combined, describe_rates, estimate_for
from qlego_core.remote.rounds import rounds_for
from qlego_core.remote.service import Device, Job, Service
from qlego_core.remote.twins import Twins


class RemoteBackend(Backend):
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
        self._checked_device(circuit, shots)
        devices, bases = cache(partial(self._devices, circuit)), len(circuit.bases())
        return estimate_for(devices, self.copies_for(circuit), shots, batches, bases)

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
        to_read(strings_of(request.circuit), self._mitigation)
        return Plan(executed_on=device.executed_on)

    def run(self, request: Request) -> Floats:
        measured = self.measure(request)
        return measured.raw if measured.mitigated is None else measured.mitigated

    def measure(self, request: Request, groups: int = 1, *, on_twin: bool = False) -> Measured:
        """The expectations, as (batch, observables), before and after mitigation.

        With `groups`, each row's shots are read in so many groups, and each group gives a row.
        `on_twin` rehearses on the device's twins, and sends nothing.
        """
        if not on_twin:
            self.plan(request)
        if not np.isfinite(request.angles()).all():
            raise QlegoError(
                f"An angle is NaN or infinite, so nothing was sent. Try a lower {setting('lr')}."
            )
        circuit = request.circuit
        if on_twin or self.device(circuit).runs == "twin":
            twins = self.twins_for(circuit, request.noise)
            parts = twins.parts(request, self.copies_for(circuit), groups)
        else:
            parts = self._from_jobs(request, groups)
        return gathered(request, parts, self._mitigation, groups)

    def twins_for(self, circuit: Circuit, noise: Noise) -> Twins:
        """The twin of each region that could hold a copy of the circuit."""
        return Twins(circuit, self.layout(as_sent(circuit), noise), self._mitigation)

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

    def estimate_requests(self, circuit: Circuit, bought: Sequence[tuple[int, int]]) -> Estimate:
        """What requests of so many (shots, rows) would send and cost, one after another."""
        parts = [self.estimate(circuit, shots, [rows]) for shots, rows in bought]
        device, whole = self.device(circuit), combined(parts, "")
        return replace(
            whole, rates=describe_rates(device, Cost(whole.device_seconds, whole.device_usd))
        )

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

    def _from_jobs(self, request: Request, groups: int) -> Iterator[Part]:
        circuit, device = request.circuit, self.device(request.circuit)
        if not len(request.per_sample):
            return
        if device.runs == "service" and self._dispatcher is None:
            raise QlegoError(
                f"{device.name} is billed, and no cap was given, so nothing was sent. Give "
                f"{setting('max_usd')} or {setting('max_qpu_seconds')}."
            )
        copies = min(self.copies_for(circuit), len(request.per_sample))
        devices = dict(
            zip(weights_of(self._mitigation), self._devices(circuit, copies), strict=True)
        )
        assigned_jobs = split(request, devices, copies)
        jobs, today = (
            [job for _, job in assigned_jobs],
            cache(partial(self._readout, request, copies)),
        )
        if self._dispatcher is None:
            results = ([JobBits(np.arange(len(j.angles)), self.simulate(j), today())] for j in jobs)
        else:
            results = (pieces for pieces in self._dispatcher.run(devices, jobs, today))
        for (assigned, job), pieces in zip(assigned_jobs, results, strict=True):
            for piece in pieces:
                yield from parts_of(circuit, job, assigned, piece, self._mitigation, groups)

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
