"""Choosing a method from the circuit alone, and remembering the choice."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from qlego_core._util.errors import QlegoError, unknown
from qlego_core.circuit import Circuit
from qlego_core.circuit.noise import Noise
from qlego_core.simulator.execution import Compiled
from qlego_core.simulator.methods.base import Method
from qlego_core.simulator.methods.contraction import Contraction
from qlego_core.simulator.methods.contraction_plan import best_order
from qlego_core.simulator.methods.statevector import StateVector
from qlego_core.simulator.methods.trajectories import Trajectories
from qlego_core.simulator.methods.window import Window
from qlego_core.simulator.program import Program, lower
from qlego_core.simulator.record import DEFAULT_TRAJECTORIES, METHODS

CACHED_CIRCUITS = 16
_GB = 10**9
_WORTH_OF_EXACTNESS = 10  # times the cost of sampling


@dataclass(frozen=True)
class Settings:
    """The backend's options."""

    method: str
    memory_gb: float
    trajectories: int | None

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise unknown("value of backend.method:", self.method, METHODS)
        if self.trajectories is not None and self.method not in ("auto", "trajectories"):
            raise QlegoError(
                f"backend.method={self.method} is exact, so it can't use backend.trajectories. "
                "Drop one of them, or set backend.method=trajectories."
            )


@dataclass(frozen=True)
class _ByDigest:
    """A circuit as a cache key. Comparing two equal circuits gate by gate would cost a batch."""

    digest: str
    circuit: Circuit = field(compare=False)


def compile_circuit(
    circuit: Circuit, noise: Noise, dtype: np.dtype[Any], settings: Settings
) -> Compiled:
    """The best method that fits the budget, or a QlegoError with the forecast and a way out."""
    return _compile(_ByDigest(circuit.digest, circuit), noise, dtype, settings)


@lru_cache(maxsize=CACHED_CIRCUITS)
def _compile(key: _ByDigest, noise: Noise, dtype: np.dtype[Any], settings: Settings) -> Compiled:
    program, budget = lower(key.circuit, noise), int(settings.memory_gb * _GB)
    too_large = []
    for method in _candidates(program, settings):
        compiled = Compiled(key.circuit, program, method, dtype, budget)
        if compiled.thread_bytes() <= budget:
            return compiled
        too_large.append(compiled)
    raise _refusal(key.circuit, min(too_large, key=Compiled.thread_bytes), settings)


def _candidates(program: Program, settings: Settings) -> Iterator[Method]:
    """The methods that the settings allow, best first."""
    method, mixed = settings.method, program.noise.on_gates
    if method == "statevector" and mixed:
        raise QlegoError(
            "backend.method=statevector can't apply noise to gates, only to the readout. "
            "Drop backend.method, or set it to window, contraction or trajectories."
        )
    exact: list[Method] = []
    if method in ("auto", "window"):
        exact.append(Window(program))
    if method in ("auto", "contraction") and (order := best_order(program)):
        exact.append(Contraction(program, order))
    elif method == "contraction":
        raise QlegoError(
            "backend.method=contraction needs few gates across each cut between the qubits, as in "
            "a ring of up to 7 layers. Use fewer layers, or drop backend.method."
        )
    others = method not in ("window", "contraction")
    if others and not mixed:  # without noise, every trajectory is the state vector
        exact.append(StateVector(program))
    exact.sort(key=_cost_of_a_sample)
    if others and mixed:
        sampled = Trajectories(program, settings.trajectories or DEFAULT_TRAJECTORIES)
        # A narrow, deep ring always fits as a contraction, which can take a hundred times as long.
        dearest = _WORTH_OF_EXACTNESS * _cost_of_a_sample(sampled)
        late = [m for m in exact if isinstance(m, Contraction) and _cost_of_a_sample(m) > dearest]
        yield from (*(m for m in exact if m not in late), sampled, *late)
    else:
        yield from exact


def _cost_of_a_sample(method: Method) -> int:
    return method.cost // method.tile


def _refusal(circuit: Circuit, smallest: Compiled, settings: Settings) -> QlegoError:
    needed = smallest.thread_bytes() / _GB
    ways = ["use fewer qubits or layers"]
    if settings.method != "auto":
        ways.append("drop backend.method")
    if needed < 1000:
        ways.append(f"allow it with --set backend.memory_gb={math.ceil(needed * 10) / 10:g}")
    return QlegoError(
        f"Simulating these {circuit.qubits} qubits ({smallest.method.description}) needs "
        f"{needed:.3g} GB, and backend.memory_gb is {settings.memory_gb:g}. You can "
        f"{', or '.join(ways)}. A chain (head.entangler=chain) of up to 9 layers fits in 2 GB at "
        "any width, with or without noise, and so does a ring of up to 7."
    )
