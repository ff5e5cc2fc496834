"""The names of jobs, twins and journals, by which work that was paid for is found again.

A name hashes what is listed here and nothing else, and leaves out whatever is at its default. So a
new field or option changes no name. To change a name, raise `VERSION` and keep looking the old one
up, as the `released_` functions do for qlego 0.1.0.
"""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields
from functools import lru_cache
from itertools import combinations, islice
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from qlego_core import registry
from qlego_core._util.cache import cache_folder
from qlego_core._util.seeds import derive_seed
from qlego_core.circuit import Circuit, Slot
from qlego_core.circuit.noise import Noise
from qlego_core.registry.making import Block, core_options
from qlego_core.remote.cost import Rates
from qlego_core.remote.service import Device, Job

VERSION = 2

_CHANNELS = ("depolarizing", "dephasing", "damping", "two_qubit", "readout", "readout_bias")

# Prices change no bit, mitigation at most adds jobs, and a device may have several spellings.
_NOT_SHAPING = {*(field.name for field in fields(Rates)), "mitigation", "device"}

_RELEASED_DATA = {"data": "quantum-dots"} | dict.fromkeys(
    ("labels", "label_column", "group_column", "negatives", "test_data")
)
_MOST_GUESSES = 5_000


def job_key(device: Device, job: Job) -> str:
    """All of a job but its angles, which repeat only to rounding and are compared apart."""
    return _fingerprint(
        **_place(device, job.circuit, job.noise),
        basis=job.basis,
        shots=job.shots,
        seed=job.seed,
        rows=len(job.angles),
        copies=None if job.copies == 1 else job.copies,
        scale=None if job.scale == 1 else job.scale,
    )


def released_job_key(device: Device, job: Job) -> str:
    if (job.copies, job.scale) != (1, 1):
        return job_key(device, job)
    start = f"{device.name} {device.settings} {job.circuit.digest} {job.basis}"
    words = f"{start} {_released_noise(job.noise)} {job.shots} {job.seed} {len(job.angles)}"
    return hashlib.sha256(words.encode()).hexdigest()


def twin_name(device: Device, circuit: Circuit, noise: Noise) -> str:
    return _fingerprint(**_place(device, circuit, noise))


def choice_name(device: Device, circuit: Circuit, what: str) -> str:
    return _fingerprint(**_place(device, circuit, Noise()), choice=what)


def released_twin_name(device: Device, circuit: Circuit, noise: Noise) -> str:
    return f"{device.name} {device.settings} {circuit.digest} {_released_noise(noise)}"


def model_journal(backend: Block[Any], circuit: Circuit, sent: Circuit, seed: int) -> Path:
    """Where a model with no run folder finds its journal after a restart."""
    name = _fingerprint(**_backend(backend), circuit=_gates(sent), seed=seed)[:16]

    def released(options: Mapping[str, Any]) -> str:
        return f"{backend.name}-{derive_seed(seed, circuit.digest, options)}"

    return _journal(cache_folder() / "journals", f"{backend.name}-{name}", backend, released)


def evaluation_journal(
    folder: Path,
    backend: Block[Any],
    *,
    data: Mapping[str, Any] | None,
    shots: int | str | None,
    noise: str | None,
    seed: int | None,
    limit: int | None,
) -> Path:
    """The journal in a run's `folder` of one evaluation, whatever its cap.

    The arguments are as they were given, and `data` has only the settings that were.
    """
    name = _fingerprint(
        **_backend(backend),
        data=data,
        shots=None if shots == backend.instance.default_shots else shots,
        noise=None if noise is None else _channels(Noise.parse(noise)),
        seed=seed,
        limit=limit,
    )

    def released(options: Mapping[str, Any]) -> str:
        prefixed = {f"backend.{name}": value for name, value in options.items()}
        target = {"backend": backend.name, "options": prefixed, "shots": shots, "noise": noise}
        spec = None if data is None else _RELEASED_DATA | dict(data)
        text = to_json({"target": target, "data": spec, "seed": seed, "limit": limit})
        return hashlib.sha256(text).hexdigest()[:12]

    return _journal(folder, name[:16], backend, released)


def _journal(
    folder: Path, name: str, backend: Block[Any], released: Callable[[Mapping[str, Any]], str]
) -> Path:
    present = {path.name for path in folder.glob("*")}
    guesses = map(released, islice(_earlier_options(backend), _MOST_GUESSES if present else 0))
    return folder / next((guess for guess in guesses if guess in present), name)


def _earlier_options(backend: Block[Any]) -> Iterator[dict[str, Any]]:
    """0.1.0 hashed every option that the backend had then. Any at its default may be newer."""
    stored, changed = backend.stored_options, changed_options(backend)
    unset = [name for name in stored if name not in changed]
    for number in range(len(unset) + 1):
        for newer in combinations(unset, number):
            yield {name: value for name, value in stored.items() if name not in newer}


def changed_options(backend: Block[Any]) -> dict[str, Any]:
    declared = registry.find("backend", backend.name).options if backend.packaged else ()
    ours = core_options(type(backend.instance))
    defaults = {option.name: option.default for option in (*declared, *ours)}
    return {k: value for k, value in backend.stored_options.items() if value != defaults.get(k)}


def _backend(backend: Block[Any]) -> dict[str, Any]:
    options = {k: value for k, value in changed_options(backend).items() if k not in _NOT_SHAPING}
    return {"backend": backend.name, "device": backend.instance.device().name, "options": options}


def _place(device: Device, circuit: Circuit, noise: Noise) -> dict[str, Any]:
    where = {"device": device.name, "settings": device.settings}
    return where | {"circuit": _gates(circuit), "noise": _channels(noise)}


@lru_cache(maxsize=32)
def _gates(circuit: Circuit) -> str:
    def angle(given: Slot | float | None) -> object:
        if isinstance(given, Slot):
            return [given.index, given.shared, given.scale, given.offset]
        return given

    gates = [[gate.name, gate.qubits, angle(gate.angle)] for gate in circuit.gates]
    return _fingerprint(qubits=circuit.qubits, gates=gates)


def _channels(noise: Noise) -> dict[str, Any]:
    return {name: getattr(noise, name) for name in _CHANNELS if noise and getattr(noise, name)}


def _released_noise(noise: Noise) -> str:
    listed = ", ".join(f"{name}={getattr(noise, name)!r}" for name in _CHANNELS)
    return f"Noise({listed})" if noise else "None"


def _fingerprint(**content: object) -> str:
    given = {name: value for name, value in content.items() if value is not None}
    return hashlib.sha256(json.dumps([VERSION, given], sort_keys=True).encode()).hexdigest()
