"""The `sim` backend."""

import numpy as np

from qlego_core._util.arrays import Floats
from qlego_core._util.errors import QlegoError
from qlego_core.protocols.backend import Backend, Plan, Pullback, Request
from qlego_core.simulator.execution import Compiled, Execution
from qlego_core.simulator.planner import Settings, compile_circuit
from qlego_core.simulator.record import DEFAULT_MEMORY_GB


class Simulator(Backend):
    """Simulates on this machine's cores, by the cheapest method that the circuit allows."""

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

    def plan(self, request: Request) -> Plan:
        compiled = self._compile(request)
        sampling = f"; values drawn from {request.shots:,} shots" if request.shots else ""
        return Plan(
            executed_on=f"simulation on sim ({compiled.method.description}{sampling})",
            memory_bytes=compiled.schedule(len(request.per_sample)).memory_bytes,
        )

    def run(self, request: Request) -> Floats:
        execution = Execution(self._compile(request), request, differentiable=False)
        return _measured(execution.values(), request)

    def run_with_vjp(self, request: Request) -> tuple[Floats, Pullback]:
        """With shots the values are sampled, and the derivative is that of their mean."""
        execution = Execution(self._compile(request), request, differentiable=True)
        return _measured(execution.values(), request), execution.pullback

    def _compile(self, request: Request) -> Compiled:
        circuit, per_sample, shared = request.circuit, request.per_sample, request.shared
        shapes = per_sample.shape[1:], shared.shape
        if shapes != ((circuit.sample_slots,), (circuit.shared_slots,)):
            raise QlegoError(
                f"The circuit takes arrays of shape (batch, {circuit.sample_slots}) and "
                f"({circuit.shared_slots},), not {per_sample.shape} and {shared.shape}."
            )
        dtype = np.dtype(np.float32 if per_sample.dtype == np.float32 else np.float64)
        return compile_circuit(circuit, request.noise, dtype, self._settings)


def _measured(values: Floats, request: Request) -> Floats:
    """Each observable's mean over its own shots: the right variance, and no correlations."""
    if request.shots is None:
        return values
    chances = np.clip((1 + np.nan_to_num(values).astype(np.float64)) / 2, 0, 1)
    ups = np.random.default_rng(request.seed).binomial(request.shots, chances)
    return np.where(np.isnan(values), values, 2 * ups / request.shots - 1).astype(values.dtype)
