"""A circuit as one backend can run it, and the way from its slots and back to its outputs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from qlego_core._util.arrays import Array, Floats, Ints
from qlego_core._util.errors import QlegoError
from qlego_core._util.wording import setting
from qlego_core.circuit import Circuit
from qlego_core.circuit.lightcone import live_angles
from qlego_core.circuit.lowering import lower_gates
from qlego_core.circuit.noise import Noise
from qlego_core.circuit.outputs import Joint
from qlego_core.execution.observables import Observables
from qlego_core.execution.outcomes import Outcomes
from qlego_core.execution.preparation import Preparations
from qlego_core.protocols.backend import Backend, Direct

_ToSlots = Callable[[Floats, Floats], tuple[Floats, Floats]]


class Lowered:
    """`read(runner.run(a request for circuit, with the slots from fill))` gives the outputs.

    With `basic`, every angle belongs to RX, RY or RZ, and so can be shifted. `sent` is the circuit
    that reaches the backend behind `runner`.
    """

    def __init__(self, circuit: Circuit, backend: Backend, noise: Noise, *, basic: bool) -> None:
        native = set(backend.runs_natively(circuit, noise))
        # Noise follows the basic gates, whichever backend applies it.
        gates = native & {"KRAUS"} if basic or noise.on_gates else native
        if noise.on_gates and "KRAUS" in {gate.name for gate in circuit.gates} - gates:
            raise QlegoError(
                f"This backend would run the circuit's KRAUS channels as gates, which "
                f"{setting('noise')} would disturb. Write all the noise as channels, or none."
            )
        self._preparations = Preparations(lower_gates(circuit, gates), gates)
        self.observables = Observables(self._preparations.circuit)
        self.circuit, self.read = self.observables.circuit, self.observables.read
        self.runner = runner = runner_for(backend, self.circuit, noise)
        self._backend, self._noise = backend, noise
        # Probabilities that the backend gives itself need nothing of `Outcomes` but their shots.
        self._needs_runner = runner is not backend and "Probabilities" not in native
        self._direct: dict[np.dtype[Any], Direct | None] = {}
        self.sent = runner.sent(self.circuit) if isinstance(runner, Outcomes) else self.circuit

    def direct(self, dtype: np.dtype[Any]) -> Direct | None:
        """The backend's quick way to the exact values of `circuit`, if it has one."""
        if dtype not in self._direct:
            self._direct[dtype] = (
                None
                if self._needs_runner
                else self._backend._direct(self.circuit, self._noise, dtype)
            )
        return self._direct[dtype]

    def fill(self, per_sample: Floats, shared: Floats) -> tuple[Floats, Floats, _ToSlots]:
        """The slots of `circuit`, and the way from their gradients to those of the given slots."""
        if not self._preparations.steps:
            return per_sample, shared, _unchanged
        rows, to_rows = self._preparations.fill(per_sample)
        vector, to_vector = self._preparations.fill(shared, shared=True)
        return rows, vector, lambda by_row, by_vector: (to_rows(by_row), to_vector(by_vector))

    def shifted_angles(self, wanted: Array) -> Ints:
        """The columns of `circuit.angles` to shift, given which slots need a derivative."""
        sources = self._preparations.sources()[self.circuit.angle_map[0]]
        return np.flatnonzero(np.logical_and(wanted[sources], live_angles(self.circuit)))


def _unchanged(per_sample: Floats, shared: Floats) -> tuple[Floats, Floats]:
    return per_sample, shared


def runner_for(backend: Backend, circuit: Circuit, noise: Noise) -> Backend:
    if not any(isinstance(output, Joint) for output in circuit.observables):
        return backend
    return Outcomes(backend, native="Probabilities" in backend.runs_natively(circuit, noise))
