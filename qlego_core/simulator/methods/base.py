"""What the planner and the executor need of a way to simulate."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

from qlego_core._util.arrays import Floats
from qlego_core.simulator.kernels.simd import LANES
from qlego_core.simulator.program import Program

CHUNK_CYCLES = 3_000_000
"""About a millisecond: enough work to hide a call from Python, or the waking of a thread."""

CYCLES_A_SECOND = 3e9

STAGGER = 42  # vectors between states, so that their equal strides fall in different cache sets
NARROW = min(LANES, 8)
_CACHED_BYTES = 2**20


class Workspace(NamedTuple):
    """Memory for one call: `saved` has a row for each tile, and `scratch` is the thread's own."""

    saved: Floats
    scratch: Floats


@dataclass(frozen=True)
class Simulation:
    """What a method is asked to do. Either program is None where the circuit has no such form."""

    in_paulis: Program | None
    pure: Program | None
    kinds: Sequence[type[Method]]
    """Every method that there is, for one that hands parts of its work to others."""

    forced: bool
    """Whether the user named the method."""

    trajectories: int | None
    tolerance: float | None
    budget: int
    """The bytes of memory."""

    itemsize: int

    to_beat: float = math.inf
    """The `cycles` of the best exact method so far. One that can't do better need not propose."""

    def fits(self, method: Method) -> bool:
        return (method.saved + method.scratch) * self.itemsize <= self.budget


class Method(ABC):
    """Maps the angles of a program's rotations to its terms, for whole tiles of samples.

    Arrays have a column for each sample. Making a method only forecasts: whatever grows with the
    size of the state waits for the first run.
    """

    reach: ClassVar[str] = "can't take prepared amplitudes or probabilities whole"
    """Where `propose` fails, in words that follow the method's name."""

    holds_amplitudes: ClassVar[bool] = False
    """Whether it takes the `pure` program, and so matrices, amplitudes and probabilities whole."""

    splits_terms: ClassVar[bool] = False
    """Whether it runs each term on its own, so that a light cone gains it nothing."""

    worth: ClassVar[float] = 10
    """An exact method is preferred to an inexact one at up to so many times its cost."""

    program: Program
    description: str
    tile: int = LANES
    """The samples that are simulated together."""

    saved: int
    """The numbers that `forward` leaves for `backward`, for each tile."""

    scratch: int
    """The numbers that a thread works in."""

    temporaries: int = 0
    """The numbers that a call allocates for each tile, beyond a few of each angle and term."""

    cost: int
    """Roughly the processor cycles for one tile's values and gradient."""

    error: float = 0.0
    """The most standard or estimated error of a term, or 0 if it is exact."""

    sampled: bool = False
    """Whether it draws random numbers. Its `backward` then needs nothing from `forward`."""

    @classmethod
    @abstractmethod
    def propose(cls, simulation: Simulation) -> Method | None:
        """The method with its cost and error, or None if the simulation is beyond its reach."""

    @property
    def cycles(self) -> int:
        """The cost of one sample."""
        return self.cost // self.tile

    def _lay_out(self, saved: int, scratch: int, cycles: float, lanes: int | None = None) -> None:
        """Set the sizes from counts of vectors, and the cost from the cycles at 8 lanes.

        Wider vectors gain only within a core's own cache. Beyond it they would double the least
        memory, and halve the tiles that threads can share. The cost of a sample, and so the choice
        of method, is the same on every processor.
        """
        self.tile = lanes = lanes or (LANES if 4 * LANES * scratch <= _CACHED_BYTES else NARROW)
        self.saved, self.scratch = lanes * saved, lanes * scratch
        self.cost = int(cycles * lanes / 8)

    @property
    def chunk_tiles(self) -> int:
        """The most tiles that one call is given."""
        return max(1, CHUNK_CYCLES // max(1, self.cost))

    @abstractmethod
    def forward(self, angles: Floats, space: Workspace, seed: tuple[int, ...]) -> Floats:
        """The terms' expectations, as (terms, samples)."""

    def estimated_error(self, space: Workspace) -> float:
        """The largest error of a term in the `forward` that has just run."""
        return self.error

    @abstractmethod
    def backward(
        self, angles: Floats, space: Workspace, seed: tuple[int, ...], cotangents: Floats
    ) -> Floats:
        """The angles' cotangents, from the terms'. It leaves `space.saved` as it was."""


def ranked(kinds: Iterable[type[Method]], simulation: Simulation) -> list[Method]:
    """What the methods propose, best first: the cheapest exact one, unless it isn't worth it."""
    methods = []
    for kind in kinds:
        method = kind.propose(simulation)
        if method and method.error <= (simulation.tolerance or math.inf):
            methods.append(method)
            if not method.error and simulation.fits(method):
                simulation = replace(simulation, to_beat=min(simulation.to_beat, method.cycles))
    inexact = min((method.cycles for method in methods if method.error), default=math.inf)

    def rank(method: Method) -> tuple[int, int]:
        worth = Method.worth if simulation.tolerance else method.worth  # the user allows an error
        tier = 1 if method.error else 2 if method.cycles > worth * inexact else 0
        return tier, method.cycles

    return sorted(methods, key=rank)
