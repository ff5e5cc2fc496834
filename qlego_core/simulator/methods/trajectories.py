"""Trajectories: unbiased estimates for noisy circuits too wide for a density matrix.

A Pauli error is a rotation by π, so a trajectory is a noiseless program with some more rotations,
whose angles are drawn as 0 or π. An error after a two-qubit gate is carried through the two-qubit
gates that follow, to the start of the next run or to the sign of a term, and so costs no sweep.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from qlego_core._util.arrays import Floats
from qlego_core.simulator.methods.base import Method, Simulation, Workspace
from qlego_core.simulator.methods.damping import DampedStateVector
from qlego_core.simulator.methods.statevector import StateVector
from qlego_core.simulator.operations import Rotation, TwoQubitGate, X, Z
from qlego_core.simulator.program import Program, Run, opening_first
from qlego_core.simulator.record import DEFAULT_TRAJECTORIES

_BITS = 4  # of one fault's error: X and Z on each of up to two qubits
_GROUP = 3_000_000


class Trajectories(Method):
    reach = "needs a state vector of the whole circuit"
    holds_amplitudes = True
    tile = 1
    saved = 0
    sampled = True

    def __init__(self, program: Program, count: int) -> None:
        self.program, self._count, self._faults = program, count, _Faults(program)
        damped = any(program.noise.on_qubit(qubit).damping for qubit in program.qubits)
        self._pure = pure = (DampedStateVector if damped else StateVector)(self._faults.program)
        self._unit, weight = _unit_of_draws(self._faults.program, damped=damped)
        units = -(-count // self._unit)
        self._width = self._unit * max(1, min(units, _GROUP // weight))
        self._samples = max(1, _GROUP // (units * weight))
        self._tiles = -(-self._width // pure.tile)
        self.scratch = self._tiles * pure.saved + pure.scratch
        self.cost = -(-count // pure.tile) * pure.cost
        # Each trajectory's value lies in [-1, 1], so its variance is at most 1.
        self.error = count**-0.5
        drawn = f"{count:,} noise {'trajectory' if count == 1 else 'trajectories'}"
        self.description = f"{drawn} a sample, standard error at most {self.error:.2g}"

    @classmethod
    def propose(cls, simulation: Simulation) -> Method | None:
        if (program := simulation.pure) and program.noise.on_gates:
            return cls(program, simulation.trajectories or DEFAULT_TRAJECTORIES)
        # Without noise, every trajectory is the state vector.
        return StateVector.propose(simulation) if simulation.forced else None

    @property
    def chunk_tiles(self) -> int:
        return self._samples

    def forward(self, angles: Floats, space: Workspace, seed: tuple[int, ...]) -> Floats:
        totals = np.zeros((len(self._faults.program.terms), angles.shape[1]))
        for sample, _, weights, values in self._draw(angles, space, seed):
            totals[:, sample] += (weights * values).sum(axis=1)
        return totals.astype(angles.dtype)

    def backward(
        self, angles: Floats, space: Workspace, seed: tuple[int, ...], cotangents: Floats
    ) -> Floats:
        totals = np.zeros(angles.shape)
        for sample, call, weights, _ in self._draw(angles, space, seed):
            d_angles = self._pure.backward(*call, weights * cotangents[:, sample, None])
            totals[:, sample] += d_angles[self._faults.own_rows].sum(axis=1)
        return totals.astype(angles.dtype)

    def _draw(
        self, angles: Floats, space: Workspace, seed: tuple[int, ...]
    ) -> Iterator[tuple[int, tuple[Floats, Workspace, tuple[int, ...]], Floats, Floats]]:
        """Run groups of trajectories: their sample, the call, the terms' weights and values."""
        pure, width, unit = self._pure, self._width, self._unit
        saved, scratch = np.split(space.scratch, [self._tiles * pure.saved])
        inner = Workspace(saved.reshape(self._tiles, pure.saved), scratch)
        rng = np.random.default_rng(seed)
        for sample in range(angles.shape[1]):
            for done in range(0, self._count, width):
                columns = min(width, -(-(self._count - done) // unit) * unit)
                flips, negations = self._faults.draw(rng, columns)
                drawn = (np.pi * flips).astype(angles.dtype)
                drawn[self._faults.own_rows] = angles[:, sample, None]
                weights = (1 - 2 * negations) * (done + np.arange(columns) < self._count)
                weights = (weights / self._count).astype(angles.dtype)
                if spare := -columns % pure.tile:
                    drawn, weights = (np.pad(a, ((0, 0), (0, spare))) for a in (drawn, weights))
                call = drawn, inner, (int(rng.integers(2**63)), columns)
                yield sample, call, weights, pure.forward(*call)


def _unit_of_draws(program: Program, *, damped: bool) -> tuple[int, int]:
    """How many trajectories are drawn as one unit, and its weight in a group of `_GROUP`.

    The grouping decides what a seed gives. So it follows a fixed estimate of the work, and neither
    the processor's lanes nor the kernels' present costs.
    """
    qubits, rotations = len(program.qubits), len(program.rotations)
    gates = sum(isinstance(step, Run) or step.name == "CZ" for step in program.steps)
    if damped:
        return 8, (50 * (gates + 1) << qubits) + 1000 * rotations
    unit, bits = (8, qubits) if qubits <= 12 else (1, qubits - 3)
    later = gates - min(len(opening_first(program)[0]), bits)
    return unit, (18 * (later + 2) + 5 * len(program.terms) << bits) + 100 * rotations


class _Faults:
    """The program with rotations added for Pauli errors, and the errors that switch each one on.

    An error is a set of bits. A rotation is by π, or a term negated, when an odd number of the bits
    in its set are 1.
    """

    def __init__(self, program: Program) -> None:
        self.own_rows: list[int] = []
        self._probabilities: list[tuple[float, int]] = []  # of each fault, and its number of errors
        self._rotations: list[Rotation] = []
        self._causes: list[set[int]] = []
        self._carried: dict[tuple[int, int], set[int]] = defaultdict(set)  # by qubit, and X or Z
        steps = [
            self._add_run(step, program) if isinstance(step, Run) else self._add_gate(step)
            for step in program.steps
        ]
        self.program = replace(program, rotations=self._rotations, steps=steps)
        for term in program.terms:
            self._causes.append(set())
            for qubit, letter in term:
                for axis in {X, Z} - {letter}:
                    self._causes[-1] ^= self._carried[qubit, axis]
        self._odds, self._kinds = np.reshape(self._probabilities, (-1, 2)).T[:, :, None]

    @cached_property
    def _effects(self) -> Any:
        """A sparse matrix, from the errors' bits to the rotations and terms that they switch."""
        from scipy.sparse import csr_array  # slow to import, and few plans are run this way

        bits = [bit for causes in self._causes for bit in causes]
        starts = np.cumsum([0, *map(len, self._causes)])
        shape = len(self._causes), _BITS * len(self._probabilities)
        return csr_array((np.ones(len(bits)), bits, starts), shape)

    def draw(self, rng: np.random.Generator, columns: int) -> tuple[Floats, Floats]:
        """For each trajectory, 1 for each rotation that is by π, and 1 for each negated term."""
        draws = rng.random((2, len(self._probabilities), columns))
        errors = (draws[0] < self._odds) * (1 + draws[1] * self._kinds).astype(np.int64)
        bits = errors[:, None] >> np.arange(_BITS)[:, None] & 1
        switched = (self._effects @ bits.reshape(_BITS * len(errors), columns).astype(float)) % 2
        return switched[: len(self._rotations)], switched[len(self._rotations) :]

    def _fault(self, probability: float, bits: int) -> list[set[int]]:
        """The bits of an error that, with this probability, is any one but all zeros."""
        if not probability:
            return [set() for _ in range(bits)]
        self._probabilities.append((probability, 2**bits - 1))
        return [{_BITS * (len(self._probabilities) - 1) + bit} for bit in range(bits)]

    def _add_errors(self, x: set[int], z: set[int], *, damped: bool) -> None:
        self._rotations += Rotation(X, math.pi, False), Rotation(Z, math.pi, damped)
        self._causes += x, z

    def _add_run(self, run: Run, program: Program) -> Run:
        start, noise = len(self._rotations), program.noise.on_qubit(run.qubit)
        x, z = (self._carried.pop((run.qubit, axis), set()) for axis in (X, Z))
        self._add_errors(x, z, damped=False)
        for rotation in program.rotations[run.start : run.stop]:
            self.own_rows.append(len(self._rotations))
            self._rotations.append(rotation._replace(noisy=False))
            self._causes.append(set())
            if rotation.noisy:
                x, z = self._fault(noise.depolarizing, 2)
                self._add_errors(x, z | self._fault(noise.dephasing, 1)[0], damped=True)
        return Run(run.qubit, start, len(self._rotations))

    def _add_gate(self, gate: TwoQubitGate) -> TwoQubitGate:
        carried, (first, second) = self._carried, gate.qubits
        if gate.name == "CNOT":
            carried[second, X] ^= carried[first, X]
            carried[first, Z] ^= carried[second, Z]
        else:
            carried[second, Z] ^= carried[first, X]
            carried[first, Z] ^= carried[second, X]
        places = (first, X), (first, Z), (second, X), (second, Z)
        for place, bit in zip(places, self._fault(gate.error, 4), strict=True):
            carried[place] ^= bit
        return gate
