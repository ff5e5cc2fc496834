"""The backend `braket`."""

import warnings
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from qlego_braket.devices import LOCAL, PRICES, PROGRAM, Profile, profile_of
from qlego_braket.noise import median_noise
from qlego_braket.program import check_limits, room_for, rows_that_fit
from qlego_braket.results import LEAST_BILLED_SECONDS
from qlego_core import Circuit, Noise, Plan, QlegoError, QlegoWarning, Request, setting
from qlego_core.remote import Device, Job, Layout, Rates, RemoteBackend, Service

_LOCAL_QUBITS = {"braket_sv": 26, "braket_dm": 13}
_LIMITS = ("min_shots", "max_shots", "circuits_per_job", "shots_per_job")
_QPU_ONLY = ("usd_per_job", "usd_per_shot", "circuits_per_job")
_TRAPS = ("ionq", "aqt")
_DEEPEST_FOLD = 5
_TIMED_ONLY = ("usd_per_minute", "seconds_per_job")

# AWS gives SV1 up to two hours for a dense circuit of 34 qubits by 34 layers.
_SECONDS_PER_AMPLITUDE_AND_GATE = 2 * 3600 / (2**34 * 34 * 34)


class Braket(RemoteBackend):
    """See `qlego_braket.OPTIONS` for the arguments."""

    def __init__(
        self,
        *,
        device: str = "local",
        copies: int | Literal["auto"] = 1,
        mitigation: bool | Literal["zne"] = False,
        timeout: float | None = None,
        **overrides: Any,
    ) -> None:
        super().__init__(mitigation=mitigation, timeout=timeout, copies=copies)
        given = {name: value for name, value in overrides.items() if value is not None}
        self._limits = {name: value for name, value in given.items() if name in _LIMITS}
        self._prices = {name: value for name, value in given.items() if name not in _LIMITS}
        self._name = device.strip().lower()
        self._mitigates = mitigation
        self._calibrated = Noise()
        self._known: Profile | None = None
        if self._name in LOCAL:
            useless = [*given, *(() if timeout is None else ("timeout",))]
            why = "is a local simulator, with no prices, limits or queue"
        else:
            self._known = profile_of(device.strip(), priced="usd_per_shot" in given)
            self._name = self._known.name
            by_time = self._known.kind != "QPU"
            useless = [name for name in given if name in (_QPU_ONLY if by_time else _TIMED_ONLY)]
            why = "is billed by the task and the shot"
            if by_time:
                useless += [] if copies == 1 else ["copies"]
                why = "is billed by the minute, and runs one circuit a task"
        if useless:
            raise QlegoError(
                f"{self._name} {why}. Leave out backend.{useless[0]}, or choose another "
                "backend.device."
            )
        self.applies_noise = self._known is None or self._known.kind != "QPU"
        if self._known and self._known.maker in _TRAPS:
            self._check_folding(())

    def device(self, circuit: Circuit | None = None) -> Device:
        if self._known is None:
            engine = self._engine(Noise())
            words = _local_words(engine)
            return Device(
                name=engine, executed_on=words, runs="local", qubits=_LOCAL_QUBITS[engine]
            )
        profile = self._profile()
        words = f"quantum hardware on Amazon Braket: {profile.maker}/{profile.name}"
        if profile.kind != "QPU":
            words = f"simulation on Amazon Braket: {profile.name.upper()} ({profile.kind})"
        fit = (
            rows_that_fit(circuit, Noise(), profile.maker) if circuit else profile.circuits_per_job
        )
        return Device(
            name=profile.name,
            executed_on=words,
            runs="service",
            qubits=profile.qubits,
            rates=_rates(profile, circuit).overridden(**self._prices),
            settings=profile.arn,
            min_shots=profile.min_shots,
            max_shots=profile.max_shots,
            circuits_per_job=min(profile.circuits_per_job, fit),
            shots_per_job=profile.shots_per_job,
        )

    def device_for(self, job: Job) -> Device:
        device = self.device(job.circuit)
        if self._known is None:
            return device
        fit = rows_that_fit(job.circuit, Noise(), self._known.maker, job.scale)
        return replace(device, circuits_per_job=min(device.circuits_per_job, fit))

    def layout(self, circuit: Circuit, noise: Noise) -> Layout:
        """Braket's compiler places and routes a circuit after it is sent."""
        room = max(
            1, room_for(circuit, self.device().qubits, self._known.maker if self._known else "")
        )
        return Layout(noises=[self.calibration(circuit, noise)] * room, copies=room)

    def plan(self, request: Request) -> Plan:
        plan = super().plan(request)
        circuit, noise = request.circuit, request.noise
        if noise.on_gates and self._name in ("braket_sv", "sv1"):
            raise QlegoError(
                f"{self._name} is a state vector, so of {setting('noise')} it can apply only "
                f"readout. Use backend.device={'dm1' if self._known else 'local'}."
            )
        if self._known:
            scale = _DEEPEST_FOLD if self._mitigates == "zne" else 1
            check_limits(circuit, noise, self._profile(), scale)
            return plan
        engine = self._engine(noise)
        if circuit.qubits > _LOCAL_QUBITS[engine]:
            raise QlegoError(
                f"Noise on gates needs {engine}, which takes at most {_LOCAL_QUBITS[engine]} "
                f"qubits, not {circuit.qubits}. Lower {setting('qubits')}, or use "
                f"{setting('backend', 'sim')}."
            )
        # Each engine holds about four arrays of complex128 at once.
        entries = (4 if engine == "braket_dm" else 2) ** circuit.qubits
        return Plan(executed_on=_local_words(engine), memory_bytes=4 * 16 * entries)

    def calibration(self, circuit: Circuit, noise: Noise) -> Noise:
        return noise if self.applies_noise else self._calibrated

    def simulate(self, job: Job) -> Sequence[NDArray[Any]]:
        # Imported here, as is the service: each takes seconds, which a dry run can do without.
        from qlego_braket.local import sample

        bits = (sample(copy, self._engine(job.noise)) for copy in job.each_copy())
        return [np.hstack(row) for row in zip(*bits, strict=True)]

    def connect(self) -> Service:
        from qlego_braket.service import BraketService

        assert self._known is not None
        service = BraketService(self._profile)
        if service.status == "RETIRED" and not service.capabilities.get("action"):
            return service
        before, self._known = self._known, self._known.tightened(service.capabilities)
        changes = [
            f"{name}={value:g}"
            for name, value in asdict(self._known).items()
            if value != getattr(before, name)
            and name not in {"qubits", *self._limits, *self._prices}
        ]
        if changes:
            _warn(
                f"{self._name} now reports {', '.join(changes)}, which qlego will keep to. The "
                "cost may be over the estimate, but not over the cap."
            )
        if service.status not in ("ONLINE", "RETIRED"):
            _warn(f"{self._name} is {service.status.lower()}, and may refuse new tasks.")
        if not self.applies_noise:
            self._check_folding(service.capabilities["action"][PROGRAM].get("supportedOperations"))
            self._calibrated = median_noise(service.capabilities.get("standardized") or {})
            if self._mitigates and not self._calibrated.readout:
                raise QlegoError(
                    f"{self._name} reports no readout error to undo. Leave backend.mitigation off."
                )
            if not self._calibrated:
                _warn(f"{self._name} reports no calibration, so its twin has no noise.")
        return service

    def _check_folding(self, operations: Sequence[str] | None) -> None:
        if self._mitigates == "zne" and operations is not None and "barrier" not in operations:
            raise QlegoError(
                f"{self._name} takes no barrier, so its compiler would undo the folded gates of "
                f"{setting('backend.mitigation', 'zne')}. With true, only the readout is corrected."
            )

    def _profile(self) -> Profile:
        assert self._known is not None
        return replace(self._known, **self._limits)

    def _engine(self, noise: Noise) -> str:
        if self._name != "local":
            return self._name
        return "braket_dm" if noise.on_gates else "braket_sv"


def _local_words(engine: str) -> str:
    method = "density matrix" if engine == "braket_dm" else "state vector"
    return f"local simulation: Amazon Braket's {method} ({engine})"


def _rates(profile: Profile, circuit: Circuit | None) -> Rates:
    if profile.kind == "QPU":
        return Rates(
            source=PRICES, usd_per_job=profile.usd_per_job, usd_per_shot=profile.usd_per_shot
        )
    seconds = LEAST_BILLED_SECONDS
    if circuit and circuit.qubits <= profile.qubits:
        amplitudes = (4 if profile.kind == "density matrix" else 2) ** circuit.qubits
        work = amplitudes * len(circuit.gates) * _SECONDS_PER_AMPLITUDE_AND_GATE
        seconds = max(seconds, round(work))
    return Rates(source=PRICES, seconds_per_job=seconds, usd_per_minute=profile.usd_per_minute)


def _warn(message: str) -> None:
    warnings.warn(message, QlegoWarning, stacklevel=3)
