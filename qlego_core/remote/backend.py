"""The backend for a device behind a service, or for a free rehearsal of one."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from qlego_core._util.arrays import Array, Floats
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import SILENT, Progress
from qlego_core.circuit import Circuit, Pauli
from qlego_core.circuit.noise import Noise
from qlego_core.protocols.backend import Backend, Plan, Request
from qlego_core.registry.records import Option
from qlego_core.remote.cost import Budget, Cost, Estimate, Rates, broken_cap, price
from qlego_core.remote.dispatch import Dispatcher
from qlego_core.remote.journal import Journal
from qlego_core.remote.observables import (
    Readout,
    check_mitigable,
    expectations,
    mitigate,
    readout_of,
    with_factors,
)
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
        name = f"{device.name} {device.settings} {sent.digest} {noise if noise else None}"
        with journal.locked():
            return journal.twin(name, lambda: self.calibration(sent, noise))

    def estimate(self, circuit: Circuit, shots: int, batches: Sequence[int]) -> Estimate:
        """What one `run` for each number of rows in `batches` would send and cost."""
        device = self._checked_device(circuit, shots)
        settings, size = len(circuit.bases()), _rows_per_job(device, shots)
        jobs = settings * sum(-(-int(rows) // size) * n for rows, n in Counter(batches).items())
        circuits = settings * int(sum(batches))
        cost, words = price(device.rates, jobs, circuits * shots), str(device.rates)
        if device.runs != "service":
            real = f" On the device it would cost {cost}, at {words}." if any(cost) else ""
            cost, words = Cost(), f"A local simulation is free.{real}"
        return Estimate(circuits, circuits * shots, jobs, *cost, words)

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
        _check_budget(device, budget, Cost(estimate.qpu_seconds, estimate.usd))
        service = self.connect()
        self._dispatcher = Dispatcher(service, Journal(journal), budget, progress, self._timeout)

    def plan(self, request: Request) -> Plan:
        device = self._checked_device(request.circuit, request.shots)
        if request.noise and not self.applies_noise:
            raise QlegoError(f"{device.name} has its own noise and can't add any. Drop --noise.")
        if self._mitigation:
            with_factors(request.circuit.observables)
        return Plan(executed_on=device.executed_on)

    def run(self, request: Request) -> Floats:
        measured = self.measure(request)
        return measured.raw if measured.mitigated is None else measured.mitigated

    def measure(self, request: Request) -> Measured:
        """The expectations, as (batch, observables), before and after mitigation."""
        self.plan(request)
        if not np.isfinite(request.angles()).all():
            raise QlegoError("An angle is NaN or infinite, so nothing was sent. Try a lower --lr.")
        circuit, device = request.circuit, self.device(request.circuit)
        shape = (len(request.per_sample), len(circuit.observables))
        raw, mitigated = np.empty((2, *shape), dtype=request.per_sample.dtype)
        pieces = self._from_twin(request) if device.runs == "twin" else self._from_jobs(request)
        for rows, columns, values, readout in pieces:
            raw[rows, columns] = values[:, : len(columns)]
            if self._mitigation:
                observables = [circuit.observables[column] for column in columns]
                mitigated[rows, columns] = mitigate(values, observables, readout)
        return Measured(raw, mitigated if self._mitigation else None)

    def _from_twin(self, request: Request) -> Iterator[tuple[slice, list[int], Floats, Readout]]:
        # Imported here because it loads numba, which a billed device never needs.
        from qlego_core.simulator.backend import Simulator

        circuit = request.circuit
        noise = self.twin_noise(circuit, request.noise)
        read = replace(circuit, observables=self._to_read(circuit.observables))
        values = Simulator().run(replace(request, circuit=read, noise=noise))
        columns = list(range(len(circuit.observables)))
        yield slice(None), columns, values, readout_of(noise, circuit.qubits)

    def _from_jobs(self, request: Request) -> Iterator[tuple[slice, list[int], Floats, Readout]]:
        circuit, device = request.circuit, self.device(request.circuit)
        columns = circuit.bases()
        split = _split(request, device)
        results = self._execute(device, [job for _, job in split]) if split else ()
        for (rows, job), (bits, readout) in zip(split, results, strict=True):
            read = self._to_read([circuit.observables[column] for column in columns[job.basis]])
            yield rows, columns[job.basis], expectations(bits, read), readout

    def _execute(
        self, device: Device, jobs: list[Job]
    ) -> Iterator[tuple[Sequence[Array], Readout]]:
        if device.runs == "service" and self._dispatcher is None:
            raise QlegoError(
                f"{device.name} is billed, and no cap was given, so nothing was sent. Give "
                "--max-usd or --max-qpu-seconds (backend.max_usd, backend.max_qpu_seconds)."
            )
        circuit = jobs[0].circuit
        readout = readout_of(self.calibration(circuit, jobs[0].noise), circuit.qubits)
        if self._mitigation:
            check_mitigable(readout)
        if self._dispatcher is None:
            return ((self.simulate(job), readout) for job in jobs)
        return iter(self._dispatcher.run(device, jobs, readout))

    def _to_read(self, observables: Sequence[Pauli]) -> tuple[Pauli, ...]:
        return with_factors(observables) if self._mitigation else tuple(observables)

    def _checked_device(self, circuit: Circuit, shots: int | None) -> Device:
        device = self.device(circuit)
        if circuit.qubits > device.qubits:
            raise QlegoError(
                f"The circuit has {circuit.qubits} qubits, and {device.name} takes at most "
                f"{device.qubits}. Lower --qubits, or choose another backend.device."
            )
        most = min(device.max_shots, device.shots_per_job)
        if shots is None or not device.min_shots <= shots <= most:
            given = "exact values" if shots is None else f"{shots:,}"
            raise QlegoError(
                f"{device.name} takes --shots from {device.min_shots:,} to {most:,}, not {given}."
            )
        return device


def _as_sent(circuit: Circuit) -> Circuit:
    """The one form of a circuit that a device compiles, whatever is shifted or observed."""
    return Circuit(circuit.qubits, circuit.unshared.gates)


def _rows_per_job(device: Device, shots: int) -> int:
    return max(1, min(device.circuits_per_job, device.shots_per_job // shots))


def _split(request: Request, device: Device) -> list[tuple[slice, Job]]:
    """The request as jobs within the device's limits, each with the rows that it covers."""
    assert request.shots is not None
    circuit, angles = _as_sent(request.circuit), request.angles()
    size = _rows_per_job(device, request.shots)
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


def _check_budget(device: Device, budget: Budget, cost: Cost) -> None:
    if budget == Budget():
        flags = "--max-usd or --max-qpu-seconds" if _by_time(device.rates) else "--max-usd"
        raise QlegoError(
            f"{device.name} is billed, and this would cost about {cost}. Nothing was sent. "
            f"To allow it, give a cap with {flags}; --dry-run shows the estimate."
        )
    if budget.max_qpu_seconds is not None and not _by_time(device.rates):
        raise QlegoError(
            f"{device.name} is billed by the job and the shot, so --max-qpu-seconds would cap "
            f"nothing. Give --max-usd instead: this would cost about {cost}."
        )
    if cap := broken_cap(budget, cost):
        raise QlegoError(
            f"This would cost about {cost} on {device.name}, which is over {cap}. Nothing was "
            "sent. Raise the cap, or spend less with --gradient offline, --limit or --shots."
        )


def _by_time(rates: Rates) -> bool:
    return bool(rates.seconds_per_job or rates.seconds_per_shot)
