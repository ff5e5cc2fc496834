"""The names of jobs, twins and journals, by which work that was paid for is found again.

A name hashes what is listed here and nothing else, and leaves out whatever is at its default. So a
new field or option changes no name. To change a name, add the old rule to `migrations.journals`.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import fields
from functools import lru_cache
from typing import Any

from qlego_core import registry
from qlego_core.circuit import Circuit, Slot
from qlego_core.circuit.noise import Noise
from qlego_core.migrations.journals import BackendFacts, job_key_1, twin_name_1
from qlego_core.registry.making import Block, core_options
from qlego_core.remote.cost import Rates
from qlego_core.remote.device import Device
from qlego_core.remote.service import Job

VERSION = 2

_CHANNELS = ("depolarizing", "dephasing", "damping", "two_qubit", "readout", "readout_bias")

# Prices change no bit, mitigation at most adds jobs, and a device may have several spellings.
_NOT_SHAPING = {*(field.name for field in fields(Rates)), "mitigation", "device"}


def job_keys(device: Device, job: Job) -> list[str]:
    """The job's key, then any that an earlier release gave it.

    A key covers all of a job but its angles, which repeat only to rounding and are compared apart.
    """
    rows = len(job.angles)
    key = fingerprint(
        **_place(device, job.circuit, job.noise),
        basis=job.basis,
        shots=job.shots,
        seed=job.seed,
        rows=rows,
        copies=None if job.copies == 1 else job.copies,
        scale=None if job.scale == 1 else job.scale,
    )
    if (job.copies, job.scale) != (1, 1):
        return [key]
    place = f"{device.name} {device.settings}"
    return [key, job_key_1(place, job.circuit, job.noise, job.basis, job.shots, job.seed, rows)]


def lock_name(first: Job) -> str:
    """For a request's jobs. Any two that share a job share the name, of which there are few."""
    return fingerprint(circuit=gates_hash(first.circuit), seed=first.seed)[:2]


def twin_names(device: Device, circuit: Circuit, noise: Noise) -> list[str]:
    """The twin's name, then the one that an earlier release gave it."""
    earlier = twin_name_1(f"{device.name} {device.settings}", circuit, noise)
    return [fingerprint(**_place(device, circuit, noise)), earlier]


def choice_name(device: Device, circuit: Circuit, what: str) -> str:
    return fingerprint(**_place(device, circuit, Noise()), choice=what)


def journal_name(kind: str, content: Mapping[str, object]) -> str:
    """A folder's name for the journal of this `content`."""
    return f"{kind}-{fingerprint(**content)[:16]}"


def backend_facts(backend: Block[Any]) -> BackendFacts:
    """What names are made of. `identity` has only what changes the bits that a job measures."""
    changed = changed_options(backend)
    shaping = {name: value for name, value in changed.items() if name not in _NOT_SHAPING}
    device = backend.instance.device().name
    identity = {"backend": backend.name, "device": device, "options": shaping}
    return BackendFacts(backend.name, backend.stored_options, changed, identity)


def changed_options(backend: Block[Any]) -> dict[str, Any]:
    """The backend's stored options that are not at their default."""
    declared = registry.find("backend", backend.name).options if backend.packaged else ()
    ours = core_options(type(backend.instance))
    defaults = {option.name: option.default for option in (*declared, *ours)}
    return {k: value for k, value in backend.stored_options.items() if value != defaults.get(k)}


@lru_cache(maxsize=32)
def gates_hash(circuit: Circuit) -> str:
    def angle(given: Slot | float | None) -> object:
        if isinstance(given, Slot):
            return [given.index, given.shared, given.scale, given.offset]
        return given

    gates = [[gate.name, gate.qubits, angle(gate.angle)] for gate in circuit.gates]
    return fingerprint(qubits=circuit.qubits, gates=gates)


def noise_rates(noise: Noise) -> dict[str, Any]:
    """The channels that are not zero."""
    return {name: getattr(noise, name) for name in _CHANNELS if noise and getattr(noise, name)}


def fingerprint(**content: object) -> str:
    given = {name: value for name, value in content.items() if value is not None}
    return hashlib.sha256(json.dumps([VERSION, given], sort_keys=True).encode()).hexdigest()


def _place(device: Device, circuit: Circuit, noise: Noise) -> dict[str, Any]:
    where = {"device": device.name, "settings": device.settings}
    return where | {"circuit": gates_hash(circuit), "noise": noise_rates(noise)}
