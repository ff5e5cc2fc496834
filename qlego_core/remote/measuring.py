"""Putting a request's values together from its parts: jobs or twins, copies, and noise scales."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from qlego_core._util.arrays import Floats, Ints
from qlego_core._util.seeds import derive_seed
from qlego_core.circuit import Pauli
from qlego_core.protocols.backend import Backend, Plan, Pullback, Request
from qlego_core.remote.extrapolation import Mitigation, amplified, weights_of
from qlego_core.remote.observables import Readout, mitigate, readout_of, strings_of, with_factors
from qlego_core.simulator.shots import SharesShots, sample


@dataclass(frozen=True, eq=False)
class Measured:
    """Expectations before and after mitigation.

    Parameters
    ----------
    raw : numpy.ndarray
        (batch, observables), as measured.
    mitigated : numpy.ndarray or None
        With readout error undone, and under "zne" the gates' too. None if mitigation is off.

    Examples
    --------
    >>> import numpy as np
    >>> from qlego_core.remote import Measured
    >>> Measured(np.array([[0.9]])).mitigated is None
    True
    """

    raw: Floats
    mitigated: Floats | None = None


class Part(NamedTuple):
    """`values` has the groups of each row in turn, and the columns of `to_read`."""

    scale: int
    rows: Ints
    columns: list[int]
    values: Floats
    readout: Readout


def to_read(strings: Sequence[Pauli], mitigation: Mitigation) -> tuple[Pauli, ...]:
    return with_factors(strings) if mitigation else tuple(strings)


def gathered(
    request: Request, parts: Iterable[Part], mitigation: Mitigation, groups: int
) -> Measured:
    """With a row for each group of shots of each of the request's rows in turn."""
    strings, weights = strings_of(request.circuit), weights_of(mitigation)
    shape = (groups * len(request.per_sample), len(strings))
    raw, mitigated = np.zeros((2, *shape), dtype=request.per_sample.dtype)
    for scale, rows, columns, values, readout in parts:
        where = (groups * rows[:, None] + np.arange(groups)).reshape(-1, 1), columns
        if scale == 1:
            raw[where] = values[:, : len(columns)]
        if mitigation:
            own = [strings[column] for column in columns]
            mitigated[where] += weights[scale] * mitigate(values, own, readout)
    return Measured(raw, mitigated if mitigation else None)


def simulated(
    backend: Backend,
    request: Request,
    rows: Ints,
    at_scale: Callable[[int], Request],
    mitigation: Mitigation,
    groups: int,
) -> Iterator[Part]:
    """Some `rows` of a request, which `at_scale` gives with their noise, on an exact backend."""
    strings = strings_of(request.circuit)
    for scale in weights_of(mitigation):
        own = at_scale(scale)
        circuit = replace(own.circuit, observables=to_read(strings, mitigation))
        seed = own.seed if scale == 1 else derive_seed(own.seed, "scale", scale)
        values = sample(backend, replace(own, circuit=circuit, seed=seed), groups)
        readout = readout_of(own.noise, request.circuit.qubits)
        yield Part(scale, rows, list(range(len(strings))), values, readout)


class Imitation(SharesShots):
    """A backend with exact values, measured as a device is: with mitigation, and in groups."""

    applies_noise = True

    def __init__(self, backend: Backend, mitigation: Mitigation) -> None:
        self._backend, self._mitigation = backend, mitigation
        self.differentiates = backend.differentiates

    def plan(self, request: Request) -> Plan:
        read = to_read(strings_of(request.circuit), self._mitigation)
        plan = self._backend.plan(
            replace(request, circuit=replace(request.circuit, observables=read))
        )
        runs = len(weights_of(self._mitigation))
        return replace(plan, seconds=plan.seconds and runs * plan.seconds)

    def measure(self, request: Request, groups: int) -> Measured:
        def at_scale(scale: int) -> Request:
            return replace(request, noise=amplified(request.noise, scale))

        rows = np.arange(len(request.per_sample))
        parts = simulated(self._backend, request, rows, at_scale, self._mitigation, groups)
        return gathered(request, parts, self._mitigation, groups)

    def run(self, request: Request) -> Floats:
        measured = self.measure(request, 1)
        return measured.raw if measured.mitigated is None else measured.mitigated

    def run_with_vjp(self, request: Request) -> tuple[Floats, Pullback]:
        if not self._mitigation:
            return self._backend.run_with_vjp(request)
        # The mean of a corrected readout is that of a perfect one.
        noise = replace(request.noise, readout=0.0, readout_bias=0.0)
        weights = weights_of(self._mitigation)
        exact = (replace(request, noise=amplified(noise, scale), shots=None) for scale in weights)
        pullbacks = [self._backend.run_with_vjp(each)[1] for each in exact]

        def pullback(cotangent: Floats) -> tuple[Floats, Floats]:
            terms = (p(w * cotangent) for p, w in zip(pullbacks, weights.values(), strict=True))
            per_sample, shared = (np.sum(each, axis=0) for each in zip(*terms, strict=True))
            return per_sample, shared

        return self.run(request), pullback
