"""Probabilities, counts and samples, from a backend that may know only Pauli strings.

The probabilities of k qubits are the Walsh transform of the means of their 2^k - 1 Z strings. A
device measures all the strings in the same shots, and so does `sim`. Any other backend might give
each string shots of its own, so it is asked for exact values, and `sample` draws the shots.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from qlego_core._util.arrays import Floats
from qlego_core._util.errors import QlegoError
from qlego_core._util.limits import check_range
from qlego_core._util.seeds import derive_seed
from qlego_core._util.wording import count
from qlego_core.circuit import Circuit, Pauli
from qlego_core.circuit.checks import MAX_LOWERED_QUBITS
from qlego_core.circuit.outputs import Counts, Joint, Output, Probabilities, Samples, columns_of
from qlego_core.execution.transforms import HALF_WALSH, on_every_bit
from qlego_core.protocols.backend import Backend, Plan, Pullback, Request
from qlego_core.simulator.shots import sample

_WHOLE = 0.1  # of a shot, which float32 keeps up to the most shots allowed


class Outcomes:
    """`circuit` is the given one as the backend gets it, and `read` gives the given one's outputs.

    `native` says that the backend gives probabilities.
    """

    def __init__(self, circuit: Circuit, *, native: bool) -> None:
        self._outputs, self._native = circuit.observables, native
        joint = [isinstance(output, Joint) for output in self._outputs]
        sent, places, start = list[Output](), {}, 0
        # Z strings go first, so that `Circuit.bases` puts them all in one basis.
        for index in sorted(range(len(joint)), key=lambda index: not joint[index]):
            output, parts = self._outputs[index], [self._outputs[index]]
            if joint[index]:
                parts = [Probabilities(output.qubits)] if native else [*_z_strings(output.qubits)]
            sent += parts
            places[index] = slice(start, start := start + sum(map(columns_of, parts)))
        self._places = [places[index] for index in range(len(joint))]
        is_changed = tuple(sent) != self._outputs
        self.circuit = replace(circuit, observables=tuple(sent)) if is_changed else circuit
        self._is_changed, self.has_joint = is_changed, any(joint)

    def read(self, values: Floats, shots: int | None = None, seed: int = 1) -> Floats:
        """The outputs, from the values of a request with these shots and this seed."""
        if not self._is_changed:
            return values
        pieces = []
        for output, columns in zip(self._outputs, self._places, strict=True):
            own = values[:, columns]
            if self._is_strings(output):
                own = on_every_bit(HALF_WALSH, np.insert(own, 0, 1, axis=1))
                own = _without_rounding_error(own, shots) if shots else own
            if shots and isinstance(output, Counts | Samples):
                own = _counted(output, own, shots, derive_seed(seed, "order"))
            pieces.append(own)
        return np.concatenate(pieces, axis=1, dtype=values.dtype)

    def pullback(self, cotangent: Floats) -> Floats:
        """The cotangent of the values, from that of the outputs."""
        if not self._is_changed:
            return cotangent
        by_value, start = np.empty((len(cotangent), self.circuit.columns), cotangent.dtype), 0
        for output, columns in zip(self._outputs, self._places, strict=True):
            own = cotangent[:, start : (start := start + columns_of(output))]
            strings = self._is_strings(output)
            by_value[:, columns] = on_every_bit(HALF_WALSH, own)[:, 1:] if strings else own
        return by_value

    def _is_strings(self, output: Output) -> bool:
        return isinstance(output, Joint) and not self._native


class DrawnShots(Backend):
    """Asks `backend` for exact values, and draws the shots from those."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def plan(self, request: Request) -> Plan:
        plan = self._backend.plan(replace(request, shots=None))
        drawn = request.shots and f", with outcomes drawn from {count(request.shots, 'shot')}"
        return replace(plan, executed_on=plan.executed_on + (drawn or ""))

    def run(self, request: Request) -> Floats:
        return sample(self._backend, request)

    def run_with_vjp(self, request: Request) -> tuple[Floats, Pullback]:
        means, pullback = self._backend.run_with_vjp(replace(request, shots=None))
        return sample(self._backend, request, means=means) if request.shots else means, pullback


def _z_strings(qubits: tuple[int, ...]) -> Iterator[Pauli]:
    check_range("The number of qubits measured jointly here", len(qubits), MAX_LOWERED_QUBITS)
    for word in range(1, 1 << len(qubits)):
        chosen = tuple(q for place, q in enumerate(reversed(qubits)) if word >> place & 1)
        yield Pauli("Z" * len(chosen), chosen)


def _without_rounding_error(shares: Floats, shots: int) -> Floats:
    """Frequencies that are all whole numbers of shots but for the transform's rounding."""
    counts = np.rint(shares * shots) + 0.0
    whole = (np.abs(shares * shots - counts) <= _WHOLE).all(axis=1, keepdims=True)
    return np.where(whole, counts / shots, shares)


def _counted(output: Joint, shares: Floats, shots: int, seed: int) -> Floats:
    counts: Floats = np.rint(shares * shots) + 0.0
    if not np.isfinite(counts).all():
        raise QlegoError("An angle is NaN or infinite, so there are no outcomes to count.")
    if (counts < 0).any() or (np.abs(shares * shots - counts) > _WHOLE).any():
        raise QlegoError(
            f"{type(output).__name__} needs the outcomes of whole shots, which mitigated values "
            "don't have. Turn backend.mitigation off, or measure Probabilities."
        )
    if not isinstance(output, Samples):
        return counts
    # Shots are exchangeable, so their counts in a random order are the shots.
    numbers = np.tile(np.arange(counts.shape[1]), len(counts))
    outcomes = numbers.repeat(counts.ravel().astype(int)).reshape(-1, shots)
    shuffled = np.random.default_rng(seed).permuted(outcomes, axis=1)
    bits = shuffled[..., None] >> np.arange(len(output.qubits))[::-1] & 1
    samples: Floats = bits.reshape(len(counts), shots * len(output.qubits)).astype(np.float32)
    return samples
