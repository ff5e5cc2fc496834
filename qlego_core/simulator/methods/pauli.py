"""Pauli propagation: each term is pulled back through the circuit as a sum of Pauli strings.

Where the data enters only at the start, one propagation serves the whole batch. With a tolerance,
strings with small coefficients are dropped. The cut is found afresh at each call, so that a result
depends only on that call's angles: it is lowered until the term's estimated error is small enough.
"""

import math
from typing import Self

import numpy as np

from qlego_core._util.arrays import Array, Floats
from qlego_core._util.errors import QlegoError
from qlego_core._util.wording import setting
from qlego_core.simulator.methods.base import Method, Simulation, Workspace
from qlego_core.simulator.methods.pauli_steps import BLOCKS, Propagation, Steps, bytes_for
from qlego_core.simulator.program import Program
from qlego_core.simulator.resources import thread_count

_ROUNDING = 1e-15  # the cut where nothing is dropped
_RUNG = 3  # the ratio of one cut to the next
_BATCH = 32  # that is assumed to share a propagation
_CYCLES_PER_SCAN, _CYCLES_PER_ENTRY, _CYCLES_PER_STRING = 8, 150, 250
_CYCLES_PER_TERM, _CYCLES_PER_CALL = 30_000, 3_000_000
_MOST_TRIED = 2**18  # strings of one term while planning, unless the user named the method
_LEAST_STRINGS = 2**8
_SHARE = 0.8  # of the memory, for the strings. The rest is for the batch.


class PauliPropagation(Method):
    reach = "can't take prepared amplitudes or probabilities whole"
    splits_terms = True
    tile = 1
    _threads: int

    def __init__(self, program: Program, steps: Steps, tolerance: float | None) -> None:
        self.program, self._steps, self.error = program, steps, tolerance or 0.0
        self.saved = len(program.terms)  # each one's cut
        self.temporaries = 8 * (BLOCKS + 10) * steps.qubits + 6 * len(program.rotations)
        self.description = "exact, Pauli propagation"
        if tolerance:
            self.description = f"Pauli propagation, estimated error at most {tolerance:g}"

    @classmethod
    def propose(cls, simulation: Simulation) -> Self | None:
        """It is priced by a trial: at any angles if it is exact, and otherwise at small ones."""
        program, tolerance = simulation.in_paulis, simulation.tolerance
        if not program:
            return None
        terms = len(program.terms)
        if simulation.to_beat <= _CYCLES_PER_TERM * terms + _CYCLES_PER_CALL / _BATCH:
            return None
        method = cls(program, steps := Steps(program), tolerance)
        most = int(_SHARE * simulation.budget)
        room = most if simulation.forced and not tolerance else bytes_for(steps, _MOST_TRIED, False)
        angles = np.random.default_rng(0).normal(
            0, 0.2 if tolerance else 9, (len(steps.variable), 1)
        )
        trial = Propagation(steps, angles, np.empty(min(most, room), np.uint8), gradient=False)
        cuts = np.full(terms, tolerance / _RUNG**3 if tolerance else _ROUNDING)
        order = np.roll(np.arange(terms), -(terms // 2))  # those at the ends are the least typical
        for tried in order[:1], order[:: 1 + terms // 8 if tolerance else 1]:
            fitted, tallies = trial.run(tried, cuts, 1), trial.tallies[tried]
            method.cost = method._cycles(tallies)
            if not fitted or (len(tried) == 1 and method.cost > _RUNG * simulation.to_beat):
                break
        strings, entries = (
            2 * int(tallies[name].max(initial=0)) for name in ("strings", "entries")
        )
        needed = bytes_for(steps, strings + _LEAST_STRINGS, True, entries)
        if not tolerance and not (fitted and len(tried) == terms):
            if simulation.forced:
                raise QlegoError(
                    "Without dropping any, the Pauli strings don't fit in backend.memory_gb. Allow "
                    f"an error with {setting('backend.tolerance', 0.01)}, or drop backend.method."
                )
            return None
        method._threads = (
            thread_count() if tolerance else max(1, min(thread_count(), most // needed))
        )
        method.scratch = (most if tolerance else method._threads * needed) // simulation.itemsize
        return method

    def _cycles(self, tallies: Array) -> int:
        """For one sample, if all terms are like these."""
        each = _CYCLES_PER_SCAN * tallies["scanned"] + _CYCLES_PER_ENTRY * tallies["entries"]
        each += _CYCLES_PER_STRING * tallies["strings"] + _CYCLES_PER_TERM
        total = int(each.sum()) * len(self.program.terms) // max(1, len(each)) + _CYCLES_PER_CALL
        return total // _BATCH if self._steps.shared else total

    @property
    def chunk_tiles(self) -> int:
        return 2**20 if self._steps.shared else 1

    def forward(self, angles: Floats, space: Workspace, seed: tuple[int, ...]) -> Floats:
        propagation = Propagation(self._steps, angles, space.scratch, gradient=False)
        terms = len(self.program.terms)
        cuts, errors = np.full(terms, _RUNG * self.error or _ROUNDING), np.full(terms, 2.0)
        pending = np.arange(terms)
        while len(pending):
            cuts[pending] = np.maximum(cuts[pending] / _RUNG, _ROUNDING)
            before = propagation.values[pending]
            if not propagation.run(pending, cuts, self._threads):
                raise self._shortfall(errors[pending].max())
            tallies = propagation.tallies[pending]
            change = np.abs(propagation.values[pending] - before).max(axis=1)
            estimate = np.maximum(np.sqrt(tallies["dropped_squares"]), 2 * change)
            errors[pending] = np.minimum(tallies["dropped"], estimate)
            pending = pending[(errors[pending] > self.error) & (cuts[pending] > _ROUNDING)]
        space.saved[0] = cuts
        return propagation.values.astype(angles.dtype)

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
