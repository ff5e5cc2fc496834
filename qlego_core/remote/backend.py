"""The backend for a device behind a service, or for a free rehearsal of one."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Literal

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
from qlego_core.remote.dispatch import Dispatcher, Piece
from qlego_core.remote.extrapolation import Mitigation, weights_of
from qlego_core.remote.identity import choice_name, released_twin_name, twin_name
from qlego_core.remote.jobs import as_sent, blank_job, parts_of, split
from qlego_core.remote.journal import Journal, has_jobs
from qlego_core.remote.layout import Layout
from qlego_core.remote.ledger import Ledger
from qlego_core.remote.measuring import Measured, Part, gathered, to_read
from qlego_core.remote.observables import Readout, check_mitigable, readout_of, strings_of
from qlego_core.remote.pricing import check_cap, combined, estimate_for, rates_words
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
        self._progress = SILENT
        self._dispatcher: Dispatcher | None = None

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
        if self._dispatcher is None:
            return self.calibration(sent, noise)
        device, journal = self.device(circuit), self._dispatcher.journal
        names = [name(device, sent, noise) for name in (twin_name, released_twin_name)]
        with journal.locked():
            return journal.twin(names, lambda: self.calibration(sent, noise))

    def estimate(self, circuit: Circuit, shots: int, batches: Sequence[int]) -> Estimate:
        """What one `run` for each number of rows in `batches` would send and cost."""
        self._checked_device(circuit, shots)
        devices, bases = cache(partial(self._devices, circuit)), len(circuit.bases())
        return estimate_for(devices, self._count(circuit), shots, batches, bases)

    def authorise(
        self, budget: Budget, estimate: Estimate, journal: Path, progress: Progress = SILENT
    ) -> None:
        """Allow jobs on a billed device, until all that `journal` holds would pass `budget`.

        The estimate is held against the whole cap, because a resumed run's may cover jobs that
        the journal has already. A local simulation needs no cap and keeps no journal.
        """
        self._progress, self._dispatcher = progress, None
        device = self.device()
        if device.runs != "service":
            return
        begun = has_jobs(journal)
        check_cap(device, budget, estimate, begun=begun)
        service = self.connect()
        if not begun:
            service.check_open()
        opened = Journal(journal)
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

    def measure(self, request: Request) -> Measured:
        """The expectations, as (batch, observables), before and after mitigation."""
        return self._measure(request, 1)

    # The core's other layers use the methods from here to `_kept`, and no subclass does.

    def _measure(self, request: Request, groups: int, *, on_twin: bool = False) -> Measured:
        """With a row for each of so many `groups` of each row's shots."""
        if not on_twin:
            self.plan(request)
        if not np.isfinite(request.angles()).all():
            raise QlegoError(
                f"An angle is NaN or infinite, so nothing was sent. Try a lower {setting('lr')}."
            )
        circuit = request.circuit
        if on_twin or self.device(circuit).runs == "twin":
            parts = self._twins(circuit, request.noise).parts(request, self._count(circuit), groups)
        else:
            parts = self._from_jobs(request, groups)
        return gathered(request, parts, self._mitigation, groups)

    def _twins(self, circuit: Circuit, noise: Noise) -> Twins:
        return Twins(circuit, self.layout(as_sent(circuit), noise), self._mitigation)

    def _count(self, circuit: Circuit) -> int:
        """How many copies a full circuit has."""
        sent = as_sent(circuit)
        if self._copies != "auto":
            return self._copies
        room = MAX_QUBITS // sent.qubits
        return self._kept("copies", sent, lambda: [min(room, self.layout(sent, Noise()).copies)])[0]

    def _rounds(self, circuit: Circuit, rows: int) -> Sequence[int]:
        """The shots of each round, when they are automatic."""
        copies = min(self._count(circuit), rows)
        choose = partial(rounds_for, self._devices(circuit, copies)[0], -(-rows // copies))
        return self._kept(f"rounds for {rows}", as_sent(circuit), choose)

    def _priced(self, circuit: Circuit, bought: Sequence[tuple[int, int]]) -> Estimate:
        """Requests of so many (shots, rows), one after another."""
        parts = [self.estimate(circuit, shots, [rows]) for shots, rows in bought]
        device, whole = self.device(circuit), combined(parts, "")
        return replace(
            whole, rates=rates_words(device, Cost(whole.device_seconds, whole.device_usd))
        )

    def _placement(self, circuit: Circuit, noise: Noise) -> Layout:
        """With the regions in use, which after a restart are those that the first job had."""
        sent, copies = as_sent(circuit), self._count(circuit)
        layout = self.layout(sent, noise)
        regions = layout.regions[:copies]
        if regions:
            size, *flat = self._kept("regions", sent, lambda: [len(regions[0]), *chain(*regions)])
            regions = [flat[start : start + size] for start in range(0, len(flat), size)]
        return replace(layout, copies=copies, regions=regions)

    def _kept(self, what: str, sent: Circuit, choose: Callable[[], Sequence[int]]) -> Sequence[int]:
        """As the journal first saw it: after a new calibration, the same jobs must be asked for."""
        if self._dispatcher is None:
            return choose()
        with self._dispatcher.journal.locked():
            return self._dispatcher.journal.choice(choice_name(self.device(), sent, what), choose)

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
        copies = min(self._count(circuit), len(request.per_sample))
        devices = dict(
            zip(weights_of(self._mitigation), self._devices(circuit, copies), strict=True)
        )
        seated = split(request, devices, copies)
        jobs, today = [job for _, job in seated], cache(partial(self._readout, request, copies))
        if self._dispatcher is None:
            results = ([Piece(np.arange(len(j.angles)), self.simulate(j), today())] for j in jobs)
        else:
            results = (pieces for pieces in self._dispatcher.run(devices, jobs, today))
        for (seats, job), pieces in zip(seated, results, strict=True):
            for piece in pieces:
                yield from parts_of(circuit, job, seats, piece, self._mitigation, groups)

    def _readout(self, request: Request, copies: int) -> Readout:
        """Of each copy in turn."""
        sent = as_sent(request.circuit)
        noises = self._noises(sent, request.noise, copies)
        readout = [each for noise in noises for each in readout_of(noise, sent.qubits)]
        if self._mitigation:
            check_mitigable(readout)
        self._placement(sent, request.noise)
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
            self._noises(as_sent(circuit), Noise(), self._count(circuit))
        return device
