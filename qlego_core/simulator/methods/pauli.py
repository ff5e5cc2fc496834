"""Pauli propagation: each term is pulled back through the circuit as a sum of Pauli strings.

Where the data enters only at the start, one propagation serves the whole batch. With a tolerance,
strings with small coefficients are dropped. The cut is found afresh at each call, so that a result
depends only on that call's angles: it is lowered until the term's estimated error is small enough.
"""

import math
from typing import Self

import numpy as np

from qlego_core._util.arrays import Array, Floats, Ints
from qlego_core._util.errors import QlegoError
from qlego_core._util.wording import setting
from qlego_core.simulator.methods.base import Method, Simulation, Workspace
from qlego_core.simulator.methods.pauli_steps import BLOCKS, Propagation, Steps
from qlego_core.simulator.program import Program
from qlego_core.simulator.resources import thread_count

_ROUNDING = 1e-15  # the cut where nothing is dropped
_FIRST_CUT, _RUNG = 1 / 64, 4  # and the ratio of each cut to the next, whatever the tolerance
_BATCH = 32  # the samples that are assumed to share a propagation
_CYCLES = {"scanned": 8, "entries": 150, "strings": 250}
_CYCLES_PER_TERM, _CYCLES_PER_CALL = 30_000, 3_000_000
_WORTH_TRYING = 5000  # cycles a term. What costs less is spared the trial, and its compiling.
_MOST_TRIED = 2**18  # strings of one term while planning, unless the user named the method
_SHARE = 0.8  # of the memory, for the strings. The rest is for the batch.


class PauliPropagation(Method):
    splits_terms = True
    tile = 1

    def __init__(self, program: Program, tolerance: float | None) -> None:
        self.program, self._steps, self.error = program, Steps(program), tolerance or 0.0
        self._threads = thread_count()
        self.saved = len(program.terms) + 1  # each term's cut, and the largest estimated error
        self.temporaries = 8 * (BLOCKS + 10) * self._steps.qubits + 6 * len(program.rotations)
        self.description = "exact, Pauli propagation"
        if tolerance:
            self.description = f"truncated Pauli propagation, estimated error at most {tolerance:g}"

    @classmethod
    def propose(cls, simulation: Simulation) -> Self | None:
        if not (program := simulation.in_paulis):
            return None
        if simulation.to_beat <= _WORTH_TRYING * (len(program.terms) + 100):
            return None
        method, size = cls(program, simulation.tolerance), int(_SHARE * simulation.budget)
        tallies = method._try(simulation, size)
        if not method.error:
            if tallies is None and simulation.forced:
                raise QlegoError(
                    "Without dropping any, the Pauli strings don't fit in backend.memory_gb. Allow "
                    f"an error with {setting('backend.tolerance', 0.01)}, or drop backend.method."
                )
            if tallies is None:
                return None
            most = (2 * int(tallies[name].max(initial=0)) for name in ("strings", "entries"))
            each = method._steps.bytes_for(*most)
            method._threads = max(1, min(method._threads, size // each))
            size = method._threads * each
        method.scratch = size // simulation.itemsize
        return method

    def _try(self, simulation: Simulation, size: int) -> Array | None:
        """Set the cost by a trial: at any angles if nothing is dropped, and else at small ones.

        Returns the terms' tallies, or None if it gave up.
        """
        steps, terms = self._steps, len(self.program.terms)
        if self.error or not simulation.forced:
            size = min(size, _MOST_TRIED * steps.string_bytes)
        spread, cut = (0.2, self.error / _RUNG**2) if self.error else (9, _ROUNDING)
        angles = np.random.default_rng(0).normal(0, spread, (len(steps.variable), 1))
        trial = Propagation(steps, angles, np.empty(size, np.uint8), gradient=False)
        order = np.roll(np.arange(terms), -(terms // 2))  # those at the ends are the least typical
        for tried in order[:1], order[:: 1 + terms // 8 if self.error else 1]:
            fitted, tallies = trial.run(tried, np.full(terms, cut), 1), trial.tallies[tried]
            work = sum(cycles * int(tallies[name].sum()) for name, cycles in _CYCLES.items())
            each = work // max(1, int(np.count_nonzero(tallies["strings"]))) + _CYCLES_PER_TERM
            self.cost = (each * terms + _CYCLES_PER_CALL) // (_BATCH if steps.shared else 1)
            if not fitted or self.cost > _RUNG * simulation.to_beat:
                return None
        return tallies

    @property
    def chunk_tiles(self) -> int:
        return 2**20 if self._steps.shared else 1

    def forward(self, angles: Floats, space: Workspace, seed: tuple[int, ...]) -> Floats:
        propagation = Propagation(self._steps, angles, space.scratch, gradient=False)
        pending = np.arange(len(self.program.terms))
        cuts = np.full(len(pending), _FIRST_CUT if self.error else _ROUNDING)
        errors, before = np.full_like(cuts, np.inf), np.full_like(propagation.values, np.inf)
        while len(pending):
            if not propagation.run(pending, cuts, self._threads):
                raise self._shortfall(errors.max())  # which all terms met at the last cut
            errors[pending] = _estimated_errors(propagation, pending, before, cuts)
            pending = pending[(errors[pending] > self.error) & (cuts[pending] > _ROUNDING)]
            before, cuts[pending] = propagation.values.copy(), cuts[pending] / _RUNG
        space.saved[0] = *cuts, errors.max(initial=0)
        propagation.values[np.isnan(errors)] = np.nan  # a NaN angle drops every string
        return np.array(propagation.values, angles.dtype)

    def estimated_error(self, space: Workspace) -> float:
        return float(space.saved[0, -1])

    def backward(
        self, angles: Floats, space: Workspace, seed: tuple[int, ...], cotangents: Floats
    ) -> Floats:
        propagation = Propagation(self._steps, angles, space.scratch, gradient=True)
        propagation.values[:] = cotangents
        terms, cuts = np.flatnonzero(cotangents.any(axis=1)), space.saved[0].astype(float)
        if not propagation.run(terms, cuts, self._threads):
            raise self._shortfall(_RUNG * self.error)
        return propagation.d_angles().astype(angles.dtype)

    def _shortfall(self, reached: float) -> QlegoError:
        ways = ["raise backend.memory_gb", "use fewer layers"]
        if 0 < reached < 1:
            unit = 10.0 ** math.floor(math.log10(reached))
            allowed = float(f"{math.ceil(reached / unit) * unit:.1g}")
            ways.insert(0, f"allow a larger error with {setting('backend.tolerance', allowed)}")
        return QlegoError(
            f"At these angles, Pauli propagation can't meet backend.tolerance={self.error:g} "
            f"within backend.memory_gb. You can {', or '.join(ways)}."
        )


def _estimated_errors(now: Propagation, terms: Ints, before: Floats, cuts: Floats) -> Floats:
    """For each term, in its worst sample. The factors were chosen on circuits with known values.

    The sum of the dropped coefficients is a bound, but far too high. With random signs they add up
    to the root of their squares, times a string's typical value, which the smallest kept strings
    show. What has one sign shows in the change since the last cut, or else comes from damping.
    """
    tallies = now.tallies[terms]
    small = tallies["small_squares"]
    squares = np.fmax.reduce(now.small_squares[terms], axis=1, initial=0)  # skipping any NaN sample
    typical = np.divide(squares, small, out=np.ones(len(terms)), where=small > 0)
    change = np.fmax.reduce(np.abs(now.values[terms] - before[terms]), axis=1, initial=0)
    guesses = 3 * np.sqrt(typical * tallies["dropped_squares"]), change, 2 * cuts[terms]
    errors: Floats = np.minimum(tallies["dropped"], np.max(guesses, axis=0) + 2 * tallies["drift"])
    return errors
