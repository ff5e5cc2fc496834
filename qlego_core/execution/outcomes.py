"""Probabilities, counts and samples, from a backend that may know only Pauli strings.

The probabilities of k qubits are the Walsh transform of the means of their 2^k - 1 Z strings. A
backend that has exact values is asked for those, and the shots are drawn here, because it might
give each string shots of its own. A device measures all the strings in the same shots.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np

from qlego_core._util.arrays import Floats
from qlego_core._util.errors import QlegoError
from qlego_core._util.limits import check_range
from qlego_core._util.wording import count
from qlego_core.circuit import Circuit, Pauli
from qlego_core.circuit.checks import MAX_LOWERED_QUBITS
from qlego_core.circuit.outputs import Joint, Output, Probabilities, Samples
from qlego_core.execution.transforms import HALF_WALSH, on_every_bit
from qlego_core.protocols.backend import Backend, Plan, Pullback, Request

_WHOLE = 0.1  # of a shot, which float32 keeps up to the most shots allowed


class Outcomes(Backend):
    """Runs circuits with joint outputs on `backend`. `native` says that it gives probabilities."""

    def __init__(self, backend: Backend, *, native: bool) -> None:
        self._backend, self._native = backend, native

    def sent(self, circuit: Circuit) -> Circuit:
        return _as_sent(circuit, self._native)[0]

    def request(self, request: Request) -> Request:
        shots = None if self._draws(request) else request.shots
        return replace(request, circuit=self.sent(request.circuit), shots=shots)

    def plan(self, request: Request) -> Plan:
        plan = self._backend.plan(self.request(request))
        shots = request.shots
        drawn = f", with outcomes drawn from {count(shots, 'shot')}" if shots else ""
        return replace(plan, executed_on=plan.executed_on + drawn * self._draws(request))

    def run(self, request: Request) -> Floats:
        return self.read(request, self._backend.run(self.request(request)))

    def run_with_vjp(self, request: Request) -> tuple[Floats, Pullback]:
        values, pullback = self._backend.run_with_vjp(self.request(request))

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
        random, shots, pieces = np.random.default_rng(request.seed), request.shots, []
        for output, columns in self._places(request.circuit):
            own = values[:, columns]
            if self._is_strings(output):
                own = on_every_bit(HALF_WALSH, np.insert(own, 0, 1, axis=1))
            if shots and self._draws(request):
                own = _drawn(output, own, shots, random)
            if shots and isinstance(output, Joint) and not isinstance(output, Probabilities):
                own = _counted(output, own, shots, random)
            pieces.append(own)
        return np.concatenate(pieces, axis=1, dtype=request.per_sample.dtype)

    def _places(self, circuit: Circuit) -> Iterator[tuple[Output, slice]]:
        return zip(circuit.observables, _as_sent(circuit, self._native)[1], strict=True)

    def _is_strings(self, output: Output) -> bool:
        return isinstance(output, Joint) and not self._native

    def _draws(self, request: Request) -> bool:
        return bool(request.shots) and not self._backend.default_shots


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


def _drawn(output: Output, exact: Floats, shots: int, random: np.random.Generator) -> Floats:
    """Frequencies for probabilities, and a mean for a Pauli string. NaN stays NaN."""
    joint = isinstance(output, Joint)
    chances = (exact if joint else (1 + exact * np.array([1, -1])) / 2).astype(np.float64)
    known = np.isfinite(chances).all(axis=1, keepdims=True)
    chances = np.where(known, chances.clip(0), 1)
    counts = random.multinomial(shots, chances / chances.sum(axis=1, keepdims=True))
    shares = np.where(known, counts / shots, np.nan)
    return shares if joint else shares[:, :1] - shares[:, 1:]


def _counted(output: Joint, shares: Floats, shots: int, random: np.random.Generator) -> Floats:
    counts: Floats = np.rint(shares * shots) + 0.0
    if not np.isfinite(counts).all():
        raise QlegoError("An angle is NaN or infinite, so there are no outcomes to count.")
    if (counts < 0).any() or (np.abs(shares * shots - counts) > _WHOLE).any():
        raise QlegoError(
            f"{type(output).__name__} needs the outcomes of whole shots, which mitigated values "
            "and a device's twin don't have. Turn those off, or measure Probabilities."
        )
    if not isinstance(output, Samples):
        return counts
    # Shots are exchangeable, so their counts in a random order are the shots.
    numbers = np.tile(np.arange(counts.shape[1]), len(counts))
    outcomes = numbers.repeat(counts.ravel().astype(int)).reshape(-1, shots)
    bits = random.permuted(outcomes, axis=1)[..., None] >> np.arange(len(output.qubits))[::-1] & 1
    samples: Floats = bits.reshape(len(counts), shots * len(output.qubits)).astype(np.float32)
    return samples
