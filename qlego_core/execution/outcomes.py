"""Probabilities, counts and samples, from a backend that may know only Pauli strings.

The probabilities of k qubits are the Walsh transform of the means of their 2^k - 1 Z strings. A
device measures all the strings in the same shots, and so does `sim`. Any other backend might give
each string shots of its own, so it is asked for exact values, and `sample` draws the shots.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np

from qlego_core._util.arrays import Floats
from qlego_core._util.errors import QlegoError
from qlego_core._util.limits import check_range
from qlego_core._util.seeds import derive_seed
from qlego_core._util.wording import count
from qlego_core.circuit import Circuit, Pauli
from qlego_core.circuit.checks import MAX_LOWERED_QUBITS
from qlego_core.circuit.outputs import Joint, Output, Probabilities, Samples
from qlego_core.execution.transforms import HALF_WALSH, on_every_bit
from qlego_core.protocols.backend import Backend, Plan, Pullback, Request
from qlego_core.simulator.shots import SharesShots, sample

_WHOLE = 0.1  # of a shot, which float32 keeps up to the most shots allowed


class Outcomes(Backend):
    """Runs circuits with joint outputs on `backend`. `native` says that it gives probabilities."""

    def __init__(self, backend: Backend, *, native: bool) -> None:
        self._backend, self._native = backend, native
        self._draws = not (backend.default_shots or isinstance(backend, SharesShots))

    def sent(self, circuit: Circuit) -> Circuit:
        return _as_sent(circuit, self._native)[0]

    def request(self, request: Request) -> Request:
        return replace(request, circuit=self.sent(request.circuit))

    def plan(self, request: Request) -> Plan:
        sent = self.request(request)
        if not (request.shots and self._draws):
            return self._backend.plan(sent)
        plan = self._backend.plan(replace(sent, shots=None))
        drawn = f", with outcomes drawn from {count(request.shots, 'shot')}"
        return replace(plan, executed_on=plan.executed_on + drawn)

    def run(self, request: Request) -> Floats:
        sent, backend = self.request(request), self._backend
        return self.read(request, sample(backend, sent) if self._draws else backend.run(sent))

    def run_with_vjp(self, request: Request) -> tuple[Floats, Pullback]:
        sent = self.request(request)
        if request.shots and self._draws:
            means, pullback = self._backend.run_with_vjp(replace(sent, shots=None))
            values = sample(self._backend, sent, means=means)
        else:
            values, pullback = self._backend.run_with_vjp(sent)

        def through(cotangent: Floats) -> tuple[Floats, Floats]:
            by_sent, start = np.empty(values.shape, cotangent.dtype), 0
            for output, columns in self._places(request.circuit):
                size = columns.stop - columns.start + self._is_strings(output)
                own, start = cotangent[:, start : start + size], start + size
                strings = self._is_strings(output)
                by_sent[:, columns] = on_every_bit(HALF_WALSH, own)[:, 1:] if strings else own
            return pullback(by_sent)

        return self.read(request, values), through

    def read(self, request: Request, values: Floats) -> Floats:
        """The request's outputs, from the values of the one that was sent for it."""
        shots, pieces = request.shots, []
        for output, columns in self._places(request.circuit):
            own = values[:, columns]
            if self._is_strings(output):
                own = on_every_bit(HALF_WALSH, np.insert(own, 0, 1, axis=1))
                own = _without_rounding_error(own, shots) if shots else own
            if shots and isinstance(output, Joint) and not isinstance(output, Probabilities):
                own = _counted(output, own, shots, derive_seed(request.seed, "order"))
            pieces.append(own)
        return np.concatenate(pieces, axis=1, dtype=request.per_sample.dtype)

    def _places(self, circuit: Circuit) -> Iterator[tuple[Output, slice]]:
        return zip(circuit.observables, _as_sent(circuit, self._native)[1], strict=True)

    def _is_strings(self, output: Output) -> bool:
        return isinstance(output, Joint) and not self._native


@lru_cache(maxsize=32)
def _as_sent(circuit: Circuit, native: bool) -> tuple[Circuit, list[slice]]:
    """The circuit for the backend, and each output's columns in its values."""
    outputs, sent, places, start = circuit.observables, list[Output](), {}, 0
    # Z strings go first, so that `Circuit.bases` puts them all in one basis.
    for index in sorted(range(len(outputs)), key=lambda i: not isinstance(outputs[i], Joint)):
        output, size = outputs[index], 1
        if isinstance(output, Joint):
            sent += [Probabilities(output.qubits)] if native else _z_strings(output.qubits)
            size = 2 ** len(output.qubits) - (not native)
        else:
            sent.append(output)
        places[index], start = slice(start, start + size), start + size
    return replace(circuit, observables=tuple(sent)), [places[i] for i in range(len(outputs))]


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
