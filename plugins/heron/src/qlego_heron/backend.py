"""The backend `heron`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from qlego_core import Circuit, Noise, QlegoError, setting
from qlego_core.remote import Device, Job, Layout, RemoteBackend, Service
from qlego_heron.chip import Chip, snapshot, snapshot_names
from qlego_heron.compiling import Compiled, compile_for
from qlego_heron.patches import best_patch, dead_pairs, lattice_pairs
from qlego_heron.placing import Placed
from qlego_heron.pricing import circuits_per_load, rates_for, twirled
from qlego_heron.sampling import Rehearsal
from qlego_heron.service import IbmService

SHOTS_PER_JOB = 10_000_000

# Half of the 64 MB that a request may have, at the 11 bytes that an angle takes in it.
ANGLES_PER_JOB = 3_000_000

# Aer's density matrix has 4^qubits entries for each gate to pass over. This much work, as in
# 8 qubits by 6 layers, takes about a fifth of a second a circuit.
_AUTO_AER_WORK = 4**8 * 200
_MOST_AER_QUBITS = 26


class Heron(RemoteBackend):
    """See `qlego_heron.OPTIONS` for the arguments."""

    def __init__(
        self,
        *,
        device: str = "fake_fez",
        simulation: str = "auto",
        layout: str | None = None,
        optimization: int = 2,
        copies: int | Literal["auto"] = 1,
        mitigation: bool | Literal["zne"] = False,
        decoupling: str = "none",
        twirling: bool = False,
        timeout: float | None = None,
        **rates: float | None,
    ) -> None:
        super().__init__(mitigation=mitigation, timeout=timeout, copies=copies)
        self._name = device.strip().lower()
        self._real = self._name.startswith("ibm_")
        if not self._real and self._name not in snapshot_names():
            raise QlegoError(
                f"backend.device={device} is neither a real device, named like ibm_fez, nor one "
                f"of the local snapshots: {', '.join(snapshot_names())}."
            )
        if self._real and simulation != "auto":
            raise QlegoError(f"{self._name} is a real device: leave out backend.simulation.")
        if not self._real and (twirling or decoupling != "none"):
            raise QlegoError(
                f"backend.decoupling and backend.twirling need a real device, and {self._name} is "
                "a local simulation. Leave them out, "
                f"or add {setting('backend.device', 'ibm_fez')}."
            )
        if layout is not None and copies != 1:
            raise QlegoError(
                "backend.layout places one copy, and backend.copies chooses regions of its own. "
                "Leave one of them out."
            )
        self._simulation, self._optimization = simulation, optimization
        self._decoupling, self._twirling = decoupling, twirling
        self._layout = None if layout is None else _parse_layout(layout)
        self._rates = rates
        self._live: Chip | None = None
        self._placed: dict[Circuit, Placed] = {}
        self._rehearsals: dict[Compiled, Rehearsal] = {}

    def device(self, circuit: Circuit | None = None) -> Device:
        runs: Literal["service", "local", "twin"] = "service"
        words = f"IBM quantum hardware: {self._name}"
        if circuit and self._layout and len(self._layout) != circuit.qubits:
            raise QlegoError(
                f"backend.layout lists {len(self._layout)} qubits, and the circuit has "
                f"{circuit.qubits}. List one for each, or leave the layout to qlego."
            )
        if not self._real:
            runs = "twin" if circuit and self._samples_twin(circuit) else "local"
            words = self._simulation_words(twin=runs == "twin")
        slots = len(circuit.slots) if circuit else 0
        device = Device(
            name=self._name,
            executed_on=words,
            runs=runs,
            qubits=len(self._chip.working),
            rates=rates_for(self._chip, self._seconds(circuit)).overridden(**self._rates),
            settings=f"{self._layout} {self._optimization} {self._decoupling} {self._twirling}",
            circuits_per_job=ANGLES_PER_JOB // max(1, slots),
            shots_per_job=SHOTS_PER_JOB,
            circuits_per_load=circuits_per_load(self._chip),
            stops_jobs=True,
        )
        return replace(device, repeats=twirled) if self._twirling else device

    def device_for(self, job: Job) -> Device:
        seconds = self._place(job.single).seconds(job.copies, job.scale)
        return replace(
            self.device(job.single),
            rates=rates_for(self._chip, seconds).overridden(**self._rates),
            circuits_per_job=ANGLES_PER_JOB // max(1, len(job.circuit.slots)),
        )

    def unusable_pairs(self, qubits: int) -> Sequence[tuple[int, int]]:
        chip, layout = self._chip, self._layout
        if layout and len(layout) == qubits:
            return dead_pairs(chip, layout)
        patch = best_patch(chip, qubits, lattice_pairs(qubits))
        return dead_pairs(chip, patch) if patch else ()

    def calibration(self, circuit: Circuit, noise: Noise) -> Noise:
        return self.layout(circuit, noise).noises[0]

    def layout(self, circuit: Circuit, noise: Noise) -> Layout:
        layout = self._place(circuit).layout
        if self._simulation == "noiseless":
            return replace(layout, noises=[Noise()] * len(layout.noises), twin=None, noisier=None)
        return layout

    def simulate(self, job: Job) -> Sequence[NDArray[Any]]:
        """Each copy apart, since no noise of the model joins them."""
        bits, noisy = [], self._simulation != "noiseless"
        for copy, own in enumerate(job.each_copy()):
            compiled = self._place(own.circuit).on(copy, own.basis, own.scale)
            if compiled not in self._rehearsals:
                self._rehearsals[compiled] = Rehearsal(compiled, noisy=noisy)
            bits.append(self._rehearsals[compiled].run(own))
        return [np.hstack(row) for row in zip(*bits, strict=True)]

    def connect(self) -> Service:
        options: dict[str, Any] = {}
        if self._decoupling != "none":
            options["dynamical_decoupling"] = {"enable": True, "sequence_type": self._decoupling}
        if self._twirling:
            options["twirling"] = {"enable_gates": True, "enable_measure": True}
        service = IbmService(self._name, options, self._for_job)
        self._live = service.chip
        self._placed.clear()
        return service

    @property
    def _chip(self) -> Chip:
        """Today's calibration once connected. Until then, the snapshot that is most like it."""
        stored = self._name.replace("ibm_", "fake_")
        return self._live or snapshot(stored if stored in snapshot_names() else "fake_fez")

    def _place(self, circuit: Circuit) -> Placed:
        if circuit not in self._placed:
            sent = Circuit(circuit.qubits, circuit.unshared.gates)
            if sent not in self._placed:
                compiled = compile_for(self._chip, sent, self._layout, self._optimization)
                self._placed[sent] = Placed(sent, compiled, self._copies, twirled=self._twirling)
            self._placed[circuit] = self._placed[sent]
        return self._placed[circuit]

    def _seconds(self, circuit: Circuit | None) -> float:
        if circuit is None or circuit.qubits > len(self._chip.working):
            return 0.0
        return self._place(circuit).seconds(1, 1)

    def _for_job(self, job: Job) -> Compiled:
        basis = job.basis[: job.single.qubits]
        return self._place(job.single).together(job.copies, basis, job.scale)

    def _samples_twin(self, circuit: Circuit) -> bool:
        if self._simulation == "twin" or circuit.qubits > len(self._chip.working):
            return True
        # SWAPs may pass through more qubits than the circuit has.
        used = len(self._place(circuit).regions[0].used)
        if self._simulation == "auto":
            return bool(4**used * len(circuit.gates) > _AUTO_AER_WORK)
        if used > _MOST_AER_QUBITS:
            raise QlegoError(
                f"backend.simulation={self._simulation} takes at most {_MOST_AER_QUBITS} qubits, "
                f"and on {self._name} this circuit uses {used}. Use backend.simulation=twin."
            )
        return False

    def _simulation_words(self, *, twin: bool) -> str:
        source = f"the IBM {self._chip.family} snapshot {self._name} ({self._chip.calibrated})"
        if twin:
            return f"local simulation: qlego's twin of {source}"
        noise = "no noise, on the layout" if self._simulation == "noiseless" else "the noise"
        return f"local simulation: Qiskit Aer with {noise} of {source}"


def _parse_layout(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[\s\[(]*\d+(\s*,\s*\d+)*[\s,\])]*", text):
        raise QlegoError(f"backend.layout={text} is no list of qubits. Write it like 3,4,5,6.")
    layout = tuple(map(int, re.findall(r"\d+", text)))
    if len(set(layout)) < len(layout):
        raise QlegoError(f"backend.layout={text} lists a qubit twice. Each needs its own.")
    return layout
