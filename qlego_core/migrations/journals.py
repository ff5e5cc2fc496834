"""The names under which earlier releases kept paid work.

A name is a hash, so it can't be rewritten when a journal is opened. It is worked out again from
the work in hand, by each release's own rule, and looked up. A miss here could buy a job twice.

The lines of format 1 need no step. They lack `limit`, `billed` and `retryable`, whose defaults
mean "not known yet", so the service is asked again.
"""

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import combinations, islice
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import to_json

from qlego_core._util.seeds import derive_seed
from qlego_core.circuit import Circuit
from qlego_core.circuit.noise import Noise

_CHANNELS_1 = ("depolarizing", "dephasing", "damping", "two_qubit", "readout", "readout_bias")
_DATA_1 = {"data": "quantum-dots"} | dict.fromkeys(
    ("labels", "label_column", "group_column", "negatives", "test_data")
)
_MOST_SUBSETS = 5_000


class BackendFacts(NamedTuple):
    """A backend's name, its stored options, those not at their default, and its `identity`."""

    name: str
    options: Mapping[str, Any]
    changed: Mapping[str, Any]
    identity: Mapping[str, Any]


def job_key_1(
    place: str, circuit: Circuit, noise: Noise, basis: str, shots: int, seed: int, rows: int
) -> str:
    """A job's key in format 1. `place` is the device's name, a space, and its settings."""
    words = f"{place} {circuit.digest} {basis} {_noise_1(noise)} {shots} {seed} {rows}"
    return hashlib.sha256(words.encode()).hexdigest()


def twin_name_1(place: str, circuit: Circuit, noise: Noise) -> str:
    """A twin's name in format 1."""
    return f"{place} {circuit.digest} {_noise_1(noise)}"


def model_journals(
    folder: Path, backend: BackendFacts, circuit: Circuit, gates: str, seed: int
) -> list[Path]:
    """The journals in `folder` that earlier releases kept for a layer or an estimator.

    `gates` is the hash of the circuit as it is sent.
    """

    def first(options: Mapping[str, Any]) -> str:
        return f"{backend.name}-{derive_seed(seed, circuit.digest, options)}"

    second = f"{backend.name}-{_name_2(**backend.identity, circuit=gates, seed=seed)}"
    names = [*_names_1(folder, r".*-\d{1,10}", backend, first), second]
    return [folder / name for name in names if (folder / name).is_dir()]


def evaluation_journals(
    folder: Path,
    backend: BackendFacts,
    typed: Mapping[str, Any],
    default_shots: int | None,
) -> list[Path]:
    """The journals in a run's `folder` that earlier releases kept for an evaluation.

    Both named one by what was `typed`: its data (only the flags given), shots, noise, seed and
    limit. The jobs of one that was typed otherwise are still found, one by one.
    """
    data, shots, noise = typed["data"], typed["shots"], typed["noise"]
    rest = {"seed": typed["seed"], "limit": typed["limit"]}

    def first(options: Mapping[str, Any]) -> str:
        prefixed = {f"backend.{name}": value for name, value in options.items()}
        target = {"backend": backend.name, "options": prefixed, "shots": shots, "noise": noise}
        text = to_json({"target": target, "data": data and _DATA_1 | data, **rest})
        return hashlib.sha256(text).hexdigest()[:12]

    rates = {name: getattr(Noise.parse(noise), name) for name in _CHANNELS_1}
    second = _name_2(
        **backend.identity,
        data=data,
        shots=None if shots == default_shots else shots,
        noise=None if noise is None else {name: rate for name, rate in rates.items() if rate},
        **rest,
    )
    names = [*_names_1(folder, r"[0-9a-f]{12}", backend, first), second]
    return [folder / name for name in names if (folder / name).is_dir()]


def _names_1(
    folder: Path, form: str, backend: BackendFacts, name_for: Callable[[Mapping[str, Any]], str]
) -> set[str]:
    """Those of the folders of this `form` that the first release could have given the work."""
    present = {path.name for path in folder.glob("*") if re.fullmatch(form, path.name)}
    subsets = islice(_option_subsets(backend), _MOST_SUBSETS if present else 0)
    return present.intersection(map(name_for, subsets))


def _option_subsets(backend: BackendFacts) -> Iterator[dict[str, Any]]:
    """The first release hashed every option that it had. Any at its default may be newer."""
    unset = [name for name in backend.options if name not in backend.changed]
    for number in range(len(unset) + 1):
        for newer in combinations(unset, number):
            yield {name: value for name, value in backend.options.items() if name not in newer}


def _noise_1(noise: Noise) -> str:
    listed = ", ".join(f"{name}={getattr(noise, name)!r}" for name in _CHANNELS_1)
    return f"Noise({listed})" if noise else "None"


def _name_2(**content: object) -> str:
    given = {name: value for name, value in content.items() if value is not None}
    return hashlib.sha256(json.dumps([2, given], sort_keys=True).encode()).hexdigest()[:16]
