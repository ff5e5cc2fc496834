"""The backend for a device behind a service, or for a free rehearsal of one."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from qlego_core._util.arrays import Array, Floats, Ints
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import SILENT, Progress
from qlego_core._util.wording import setting
from qlego_core.circuit import Circuit, Pauli
from qlego_core.circuit.noise import Noise
from qlego_core.protocols.backend import Backend, Plan, Request
from qlego_core.registry.records import Option
from qlego_core.remote.cost import Budget, Estimate
from qlego_core.remote.dispatch import Dispatcher, Piece
from qlego_core.remote.identity import released_twin_name, twin_name
from qlego_core.remote.journal import Journal, has_jobs
from qlego_core.remote.ledger import Ledger
from qlego_core.remote.observables import (
    Readout,
    check_mitigable,
    expectations,
    mitigate,
    readout_of,
    strings_of,
    with_factors,
)
from qlego_core.remote.pricing import check_cap, estimate_for, rows_per_job
from qlego_core.remote.service import Device, Job, Service


@dataclass(frozen=True, eq=False)
class Measured:
    """Expectations as measured, and with readout error undone if `mitigation` is on."""

    raw: Floats
    mitigated: Floats | None = None


class RemoteBackend(Backend):
    """Prices, caps, splits, journals and resumes jobs.

    A subclass gives `device`, then `connect` for a billed device or `simulate` for a local one,
    and `calibration` if it knows its noise. `timeout` is the seconds to wait for each job.
    """

    _core_options = (
        Option("max_usd", float, None, "The same as --max-usd", minimum=0, local=True),
        Option(
            "max_qpu_seconds", float, None, "The same as --max-qpu-seconds", minimum=0, local=True
        ),
    )
    samples_shots = True
    default_shots: int | None = 1024

    def __init__(self, *, mitigation: bool = False, timeout: float | None = None) -> None:
        self._mitigation = mitigation
        self._timeout = timeout
        self._progress = SILENT
        self._dispatcher: Dispatcher | None = None

    @abstractmethod
    def device(self, circuit: Circuit | None = None) -> Device:
        """Where `circuit` would run. Must work with no account.

        Whether it is billed, and by what, can't depend on the circuit.
        """

    def connect(self) -> Service:
        """Log in to a billed device, or raise a `QlegoError` that says how to."""
        raise NotImplementedError

    def simulate(self, job: Job) -> Sequence[Array]:
        """Run a job on this machine, seeded by `job.seed`. Returns `Outcome.bits`."""
        raise NotImplementedError

    def calibration(self, circuit: Circuit, noise: Noise) -> Noise:
        """The noise that a job's circuit would meet today, when `noise` is asked for."""
        return noise

    def twin_noise(self, circuit: Circuit, noise: Noise) -> Noise:
        """The noise that makes `sim` this device's twin.

        After `authorise` it is a billed device's own calibration, as the journal first saw it.
        """
        sent = _as_sent(circuit)
        if self._dispatcher is None:
            return self.calibration(sent, noise)
        device, journal = self.device(circuit), self._dispatcher.journal
        names = [name(device, sent, noise) for name in (twin_name, released_twin_name)]
        with journal.locked():
            return journal.twin(names, lambda: self.calibration(sent, noise))

    def estimate(self, circuit: Circuit, shots: int, batches: Sequence[int]) -> Estimate:
        """What one `run` for each number of rows in `batches` would send and cost."""
        device = self._checked_device(circuit, shots)
        return estimate_for(device, shots, batches, len(circuit.bases()))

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
        if self._mitigation:
            with_factors(strings_of(request.circuit))
        return Plan(executed_on=device.executed_on)

    def run(self, request: Request) -> Floats:
        measured = self.measure(request)
        return measured.raw if measured.mitigated is None else measured.mitigated

    def measure(self, request: Request) -> Measured:
        """The expectations, as (batch, observables), before and after mitigation."""
        self.plan(request)
        if not np.isfinite(request.angles()).all():
            raise QlegoError(
                f"An angle is NaN or infinite, so nothing was sent. Try a lower {setting('lr')}."
            )
        circuit, device = request.circuit, self.device(request.circuit)
        strings = strings_of(circuit)
        shape = (len(request.per_sample), len(strings))
        raw, mitigated = np.empty((2, *shape), dtype=request.per_sample.dtype)
        pieces = self._from_twin(request) if device.runs == "twin" else self._from_jobs(request)
        for rows, columns, values, readout in pieces:
            raw[rows[:, None], columns] = values[:, : len(columns)]
            if self._mitigation:
                observables = [strings[column] for column in columns]
                mitigated[rows[:, None], columns] = mitigate(values, observables, readout)
        return Measured(raw, mitigated if self._mitigation else None)

    def _from_twin(self, request: Request) -> Iterator[tuple[Ints, list[int], Floats, Readout]]:
        # Imported here because it loads numba, which a billed device never needs.
        from qlego_core.simulator.backend import Simulator

        circuit = request.circuit
        noise = self.twin_noise(circuit, request.noise)
        read = replace(circuit, observables=self._to_read(strings_of(circuit)))
        values = Simulator().run(replace(request, circuit=read, noise=noise))
        columns = list(range(len(circuit.observables)))
        yield np.arange(len(values)), columns, values, readout_of(noise, circuit.qubits)

    def _from_jobs(self, request: Request) -> Iterator[tuple[Ints, list[int], Floats, Readout]]:
        circuit, device = request.circuit, self.device(request.circuit)
        columns, strings = circuit.bases(), strings_of(circuit)
        split = _split(request, device)
        results = self._execute(device, [job for _, job in split]) if split else ()
        for (rows, job), pieces in zip(split, results, strict=True):
            read = self._to_read([strings[column] for column in columns[job.basis]])
            for within, bits, readout in pieces:
                yield rows.start + within, columns[job.basis], expectations(bits, read), readout

    def _execute(self, device: Device, jobs: list[Job]) -> Iterator[list[Piece]]:
        if device.runs == "service" and self._dispatcher is None:
            raise QlegoError(
                f"{device.name} is billed, and no cap was given, so nothing was sent. Give "
                f"{setting('max_usd')} or {setting('max_qpu_seconds')}."
            )
        circuit = jobs[0].circuit
        readout = readout_of(self.calibration(circuit, jobs[0].noise), circuit.qubits)
        if self._mitigation:
            check_mitigable(readout)
        if self._dispatcher is None:
            return (
                [Piece(np.arange(len(job.angles)), self.simulate(job), readout)] for job in jobs
            )
        return iter(self._dispatcher.run(device, jobs, readout))

    def _to_read(self, observables: Sequence[Pauli]) -> tuple[Pauli, ...]:
        return with_factors(observables) if self._mitigation else tuple(observables)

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
        return device


def _as_sent(circuit: Circuit) -> Circuit:
    """The one form of a circuit that a device compiles, whatever is shifted or observed."""
    return Circuit(circuit.qubits, circuit.unshared.gates)


def _split(request: Request, device: Device) -> list[tuple[slice, Job]]:
    """The request as jobs within the device's limits, each with the rows that it covers."""
    assert request.shots is not None
    circuit, angles = _as_sent(request.circuit), request.angles()
    size = rows_per_job(device, request.shots)
    pieces = [
        (basis, slice(start, start + size))
        for basis in request.circuit.bases()
        for start in range(0, len(angles), size)
    ]
    # Jobs with equal rows still get shots of their own, because their seeds differ.
    seeds = np.random.SeedSequence(request.seed).generate_state(len(pieces)) % (2**31 - 1) + 1
    whole = Job(
        circuit=circuit, basis="", angles=angles, shots=request.shots, noise=request.noise, seed=1
    )
    return [
        (rows, replace(whole, basis=basis, angles=angles[rows], seed=int(seed)))
        for (basis, rows), seed in zip(pieces, seeds, strict=True)
    ]
