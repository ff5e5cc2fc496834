"""The `sim` backend."""

from collections.abc import Collection

import numpy as np

from qlego_core._util.arrays import Floats
from qlego_core._util.errors import QlegoError
from qlego_core._util.wording import count
from qlego_core.circuit import Circuit
from qlego_core.circuit.noise import Noise
from qlego_core.protocols.backend import Backend, Plan, Pullback, Request
from qlego_core.registry.records import Option
from qlego_core.simulator.execution import Compiled, Execution
from qlego_core.simulator.planner import Settings, compile_circuit, taken_whole
from qlego_core.simulator.record import DEFAULT_MEMORY_GB

_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)


class Simulator(Backend):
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
    samples_shots = True
    differentiates = True

    def __init__(
        self,
        *,
        method: str = "auto",
        memory_gb: float = DEFAULT_MEMORY_GB,
        trajectories: int | None = None,
    ) -> None:
        self._settings = Settings(method, memory_gb, trajectories)

    def runs_natively(self, circuit: Circuit, noise: Noise) -> Collection[str]:
        return taken_whole(circuit, noise, self._settings)

    def plan(self, request: Request) -> Plan:
        compiled = self._compile(request)
        sampling = f"; values drawn from {count(request.shots, 'shot')}" if request.shots else ""
        schedule = compiled.schedule(len(request.per_sample))
        return Plan(
            executed_on=f"simulation on sim ({compiled.method.description}{sampling})",
            memory_bytes=schedule.memory_bytes,
            seconds=schedule.seconds,
        )

    def run(self, request: Request) -> Floats:
        execution = Execution(self._compile(request), request, differentiable=False)
        return with_shot_noise(execution.values(), request)

    def run_with_vjp(self, request: Request) -> tuple[Floats, Pullback]:
        """With shots the values are sampled, and the derivative is that of their mean."""
        execution = Execution(self._compile(request), request, differentiable=True)
        return with_shot_noise(execution.values(), request), execution.pullback

    def _compile(self, request: Request) -> Compiled:
        dtype = _SINGLE if request.per_sample.dtype == _SINGLE else _DOUBLE
        return compile_circuit(request.circuit, request.noise, dtype, self._settings)


def with_shot_noise(values: Floats, request: Request) -> Floats:
    """Each observable's mean over its own shots: the right variance, and no correlations."""
    if request.shots is None:
        return values
    if values.shape[1] != len(request.circuit.observables):
        raise QlegoError("sim gives exact probabilities. A CircuitLayer draws shots from them.")
    chances = np.clip((1 + np.nan_to_num(values).astype(np.float64)) / 2, 0, 1)
    ups = np.random.default_rng(request.seed).binomial(request.shots, chances)
    return np.where(np.isnan(values), values, 2 * ups / request.shots - 1).astype(values.dtype)
