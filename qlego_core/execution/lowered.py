"""A circuit as one backend can run it, and the way from its slots and back to its outputs."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from qlego_core._util.arrays import Array, Floats, Ints
from qlego_core._util.errors import QlegoError
from qlego_core._util.wording import setting
from qlego_core.circuit import Circuit
from qlego_core.circuit.lightcone import live_angles
from qlego_core.circuit.lowering import lower_gates
from qlego_core.circuit.noise import Noise
from qlego_core.execution.observables import Observables
from qlego_core.execution.outcomes import DrawnShots, Outcomes
from qlego_core.execution.preparation import Preparations
from qlego_core.protocols.backend import Backend
from qlego_core.simulator.shots import SharesShots

_ToSlots = Callable[[Floats, Floats], tuple[Floats, Floats]]


class Lowered:
    """`runner` runs `sent` on the slots from `fill`, and `read` gives the outputs of its values.

    With `basic`, every angle belongs to RX, RY or RZ, and so can be shifted.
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
        self.outcomes = Outcomes(self.observables.circuit, native="Probabilities" in native)
        self.sent = self.outcomes.circuit
        shares_shots = backend.default_shots or isinstance(backend, SharesShots)
        draws = self.outcomes.has_joint and not shares_shots
        self.runner = DrawnShots(backend) if draws else backend
        # For a dtype, the backend's quick way to exact values, or None.
        self.direct = cache(partial(backend._direct, self.sent, noise))

    def read(self, values: Floats, shots: int | None = None, seed: int = 1) -> Floats:
        return self.observables.read(self.outcomes.read(values, shots, seed))

    def fill(self, per_sample: Floats, shared: Floats) -> tuple[Floats, Floats, _ToSlots]:
        """The slots of `sent`, and the way from their gradients to those of the given slots."""
        if not self._preparations.steps:
            return per_sample, shared, _unchanged
        rows, to_rows = self._preparations.fill(per_sample)
        vector, to_vector = self._preparations.fill(shared, shared=True)
        return rows, vector, lambda by_row, by_vector: (to_rows(by_row), to_vector(by_vector))

    def shifted_angles(self, wanted: Array) -> Ints:
        """The columns of `sent.angles` to shift, given which slots need a derivative."""
        circuit = self.observables.circuit
        sources = self._preparations.sources()[circuit.angle_map[0]]
        return np.flatnonzero(np.logical_and(wanted[sources], live_angles(circuit)))


def _unchanged(per_sample: Floats, shared: Floats) -> tuple[Floats, Floats]:
    return per_sample, shared
