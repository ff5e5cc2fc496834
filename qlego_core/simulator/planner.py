"""Choosing a method from the circuit alone, and remembering the choice."""

import math
from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from pkgutil import resolve_name
from typing import Any

import numpy as np

from qlego_core._util.errors import QlegoError, unknown
from qlego_core._util.wording import count, setting
from qlego_core.circuit import Circuit
from qlego_core.circuit.noise import Noise
from qlego_core.circuit.outputs import Joint
from qlego_core.circuit.table import PREPARATIONS
from qlego_core.simulator.execution import Compiled
from qlego_core.simulator.methods.base import Method, Simulation, ranked
from qlego_core.simulator.program import Program, lower
from qlego_core.simulator.record import METHODS

CACHED_CIRCUITS = 16
_GB = 10**9
_FEW_QUBITS = 8
_BYTES_PER_AMPLITUDE = 160  # in float64, of a state vector's copies and of what is read from it
_MOST_DILATED = 12  # channels, each of which takes a state vector one or two spare qubits


@dataclass(frozen=True)
class Settings:
    """The backend's options."""

    method: str
    memory_gb: float
    trajectories: int | None
    tolerance: float | None = None

    def __post_init__(self) -> None:
        if self.method not in (choices := ("auto", *METHODS)):
            raise unknown("value of backend.method:", self.method, choices)
        for option, method in ("trajectories", "trajectories"), ("tolerance", "pauli"):
            if getattr(self, option) is not None and self.method not in ("auto", method):
                raise QlegoError(
                    f"backend.method={self.method} can't use backend.{option}. "
                    f"Drop one of them, or use {setting('backend.method', method)}."
                )
        if self.trajectories is not None and self.tolerance is not None:
            raise QlegoError(
                "backend.trajectories and backend.tolerance are for different methods. Drop one."
            )

    @property
    def forced(self) -> bool:
        return self.method != "auto"

    def kinds(self) -> list[type[Method]]:
        """The methods that may be used."""
        return [resolve_name(METHODS[self.method])] if self.forced else _every_kind()


def _every_kind() -> list[type[Method]]:
    return [resolve_name(target) for target in METHODS.values()]


@dataclass(frozen=True)
class _ByDigest:
    """A circuit as a cache key. Comparing two equal circuits gate by gate would cost a batch."""

    digest: str
    circuit: Circuit = field(compare=False)


_latest: tuple[Circuit, Noise, np.dtype[Any], Settings, Compiled] | None = None


def compile_circuit(
    circuit: Circuit, noise: Noise, dtype: np.dtype[Any], settings: Settings
) -> Compiled:
    """The best method that fits the budget, or a QlegoError with the forecast and a way out."""
    # Training repeats one question, and a tiny circuit notices even the hashing of it.
    global _latest
    if (last := _latest) and last[0] is circuit and last[1:4] == (noise, dtype, settings):
        return last[4]
    compiled = _compile(_ByDigest(circuit.digest, circuit), noise, dtype, settings)
    _latest = circuit, noise, dtype, settings, compiled
    return compiled


def taken_whole(circuit: Circuit, noise: Noise, settings: Settings) -> set[str]:
    """What the core should not lower.

    Matrices and channels are priced both ways here. Amplitudes and probabilities commit to a state
    vector, which wins unless they span few of a wide circuit's qubits: lowered, k prepared qubits
    cost 2^k gates on a window of 4^k numbers, and k measured ones cost 2^k strings.
    """
    names, gates = {"UNITARY", "KRAUS"}, circuit.gates
    prepared = max((len(g.qubits) for g in gates if g.name in PREPARATIONS), default=0)
    joined = max(
        (len(each.qubits) for each in circuit.observables if isinstance(each, Joint)), default=0
    )
    if not (prepared or joined) or noise.on_gates or any(gate.name == "KRAUS" for gate in gates):
        return names
    qubits = circuit.qubits + sum(gate.name in ("MEASURE", "RESET") for gate in gates)
    wins = qubits <= max(_FEW_QUBITS, 3 * prepared, joined + 6) or settings.forced
    fits = _BYTES_PER_AMPLITUDE << qubits <= settings.memory_gb * _GB
    allowed = any(kind.holds_amplitudes for kind in settings.kinds())
    if allowed and wins and (fits or joined + prepared > 12):
        names |= {*PREPARATIONS, "Probabilities"}
    return names


@lru_cache(maxsize=CACHED_CIRCUITS)
def _compile(key: _ByDigest, noise: Noise, dtype: np.dtype[Any], settings: Settings) -> Compiled:
    circuit, kinds, budget = key.circuit, settings.kinds(), int(settings.memory_gb * _GB)
    simulation = Simulation(
        *_programs(circuit, noise, settings),
        kinds=_every_kind(),
        forced=settings.forced,
        trajectories=settings.trajectories,
        tolerance=settings.tolerance,
        budget=budget,
        itemsize=dtype.itemsize,
    )
    too_large = []
    for method in ranked(kinds, simulation):
        compiled = Compiled(circuit, method, dtype, budget)
        if compiled.thread_bytes() <= budget:
            return compiled
        too_large.append(compiled)
    if not too_large:
        raise QlegoError(f"backend.method={settings.method} {kinds[0].reach}. Drop backend.method.")
    raise _refusal(circuit, min(too_large, key=Compiled.thread_bytes), settings)


def _programs(
    circuit: Circuit, noise: Noise, settings: Settings
) -> tuple[Program | None, Program | None]:
    """The circuit for the Pauli basis and for a state vector, each only if it is worth pricing."""
    names = Counter(gate.name for gate in circuit.gates)
    forms = {kind.holds_amplitudes for kind in settings.kinds()}
    in_paulis, pure = False in forms, True in forms
    if names.keys() & PREPARATIONS.keys() or any(isinstance(o, Joint) for o in circuit.observables):
        if noise.on_gates or not pure:
            raise QlegoError(
                "With noise on gates, or this backend.method, sim takes amplitudes and "
                "probabilities only once lowered. Use a CircuitLayer."
            )
        in_paulis = False
    elif not settings.forced:
        widest = max((len(g.qubits) for g in circuit.gates if g.name == "UNITARY"), default=0)
        pure = names["KRAUS"] <= _MOST_DILATED
        # Lowering a wide matrix takes far longer than a state vector around it ever will.
        in_paulis = circuit.qubits > 3 * widest or noise.on_gates or "KRAUS" in names
    if in_paulis and pure and not (names["UNITARY"] or names["KRAUS"]):
        return (program := lower(circuit, noise)), program
    return (
        lower(circuit, noise) if in_paulis else None,
        lower(circuit, noise, pure=True) if pure else None,
    )


def _refusal(circuit: Circuit, smallest: Compiled, settings: Settings) -> QlegoError:
    needed = smallest.thread_bytes() / _GB
    ways = ["use fewer qubits or layers"]
    if settings.forced:
        ways.append("drop backend.method")
    elif settings.tolerance is None:
        ways.insert(0, f"allow an error in each value with {setting('backend.tolerance', 0.01)}")
    if needed < 1000:
        ways.append(f"allow it with {setting('backend.memory_gb', math.ceil(needed * 10) / 10)}")
    return QlegoError(
        f"Simulating {count(circuit.qubits, 'qubit')} ({smallest.method.description}) needs "
        f"{needed:.3g} GB, and backend.memory_gb is {settings.memory_gb:g}. You can "
        f"{', or '.join(ways)}. A chain ({setting('head.entangler', 'chain')}) of up to 9 layers "
        "fits in 2 GB at any width, with or without noise, and so does a ring of up to 7."
    )
