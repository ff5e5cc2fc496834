"""The `sim` backend."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from qlego_core._util.arrays import Floats
from qlego_core._util.wording import count
from qlego_core.circuit import Circuit
from qlego_core.circuit.noise import Noise
from qlego_core.circuit.table import BASIC
from qlego_core.protocols.backend import VALUES_SHARE, Direct, Plan, Pullback, Request
from qlego_core.registry.records import Option
from qlego_core.simulator.execution import Compiled, Execution
from qlego_core.simulator.light_cone import overlapping
from qlego_core.simulator.planner import Settings, compile_circuit, taken_whole
from qlego_core.simulator.record import DEFAULT_MEMORY_GB
from qlego_core.simulator.shot_sources import Basis, SingleShots
from qlego_core.simulator.shots import SharesShots, sample, seconds_to_sample
from qlego_core.simulator.single_shots import WindowShots

_COSTLIEST_SHOT = 8  # times the cost of an exact run
_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)


class Simulator(SharesShots):
    """Simulates on this machine's cores, by the cheapest method that the circuit allows."""

    _core_options = (
        Option(
            "mitigation",
            bool,
            False,
            "Undo readout error, and with zne also extrapolate the gates' noise to zero",
            words=("zne",),
        ),
    )
    applies_noise = True
    differentiates = True
    estimated_error = 0.0
    """In the worst Pauli string of the latest call, apart from shot noise. It is 0 if exact."""

    def __init__(
        self,
        *,
        method: str = "auto",
        memory_gb: float = DEFAULT_MEMORY_GB,
        trajectories: int | None = None,
        tolerance: float | None = None,
    ) -> None:
        self._settings = Settings(method, memory_gb, trajectories, tolerance)

    def runs_natively(self, circuit: Circuit, noise: Noise) -> Collection[str]:
        return taken_whole(circuit, noise, self._settings)

    def plan(self, request: Request) -> Plan:
        compiled = self._compile(request)
        sampling = f"; values drawn from {count(request.shots, 'shot')}" if request.shots else ""
        schedule = compiled.schedule(len(request.per_sample))
        drawing = seconds_to_sample(self, request, training=True) if request.shots else 0.0
        return Plan(
            executed_on=f"simulation on sim ({compiled.method.description}{sampling})",
            memory_bytes=schedule.memory_bytes,
            seconds=schedule.seconds + VALUES_SHARE * drawing,
        )

    def run(self, request: Request) -> Floats:
        if request.shots:
            return sample(self, request)
        return self._values(Execution(self._compile(request), request, differentiable=False))

    def run_with_vjp(self, request: Request) -> tuple[Floats, Pullback]:
        """With shots the values are sampled, and the derivative is that of their mean."""
        execution = Execution(self._compile(request), request, differentiable=True)
        values = self._values(execution)
        return sample(self, request, means=values) if request.shots else values, execution.pullback

    def _values(self, execution: Execution) -> Floats:
        values = execution.values()
        self.estimated_error = max(execution.errors)
        return values

    def _direct(self, circuit: Circuit, noise: Noise, dtype: np.dtype[Any]) -> Direct | None:
        if type(self) is not Simulator:  # a subclass may have a `run` of its own
            return None
        compiled = compile_circuit(circuit, noise, dtype, self._settings)
        return None if compiled.method.error else compiled.run

    def single_shots(self, request: Request, basis: Basis) -> SingleShots | None:
        if self._settings.method not in ("auto", "window") or not _in_basic_gates(request.circuit):
            return None
        exact = self._compile(request)
        shots = WindowShots(
            request.circuit, request.noise, basis.letters, exact.dtype, exact.budget
        )
        cheap = shots.cycles <= _COSTLIEST_SHOT * exact.method.cycles
        return shots if cheap and shots.compiled.thread_bytes() <= exact.budget else None

    def correlated_pairs(self, request: Request, basis: Basis) -> Sequence[tuple[int, int]]:
        if not _in_basic_gates(request.circuit):
            return super().correlated_pairs(request, basis)
        return overlapping(
            replace(request.circuit, observables=tuple(basis.outputs)), request.noise
        )

    def _compile(self, request: Request) -> Compiled:
        dtype = _SINGLE if request.per_sample.dtype == _SINGLE else _DOUBLE
        return compile_circuit(request.circuit, request.noise, dtype, self._settings)


def _in_basic_gates(circuit: Circuit) -> bool:
    """Channels aside, which the Pauli basis takes as they are."""
    return all(gate.name in BASIC or gate.name == "KRAUS" for gate in circuit.gates)
