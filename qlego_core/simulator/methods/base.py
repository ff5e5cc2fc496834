"""What the planner and the executor need of a way to simulate."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from qlego_core._util.arrays import Floats
from qlego_core.simulator.kernels.simd import LANES

CHUNK_CYCLES = 3_000_000
"""About a millisecond: enough work to hide a call from Python, or the waking of a thread."""

CYCLES_A_SECOND = 3e9

NARROW = min(LANES, 8)
_CACHED_BYTES = 2**20


class Workspace(NamedTuple):
    """Memory for one call: `saved` has a row for each tile, and `scratch` is the thread's own."""

    saved: Floats
    scratch: Floats


class Method(ABC):
    """Maps the angles of a program's rotations to its terms, for whole tiles of samples.

    Arrays have a column for each sample. Making a method only forecasts: whatever grows with the
    size of the state waits for the first run.
    """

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

    sampled: bool = False
    """Whether it draws random numbers. Its `backward` then needs nothing from `forward`."""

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

    @abstractmethod
    def backward(
        self, angles: Floats, space: Workspace, seed: tuple[int, ...], cotangents: Floats
    ) -> Floats:
        """The angles' cotangents, from the terms'. It leaves `space.saved` as it was."""
