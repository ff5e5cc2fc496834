"""A light cone for each output: exact with any noise, at a cost set by the widest cone.

Terms on the same qubits share a cone, and each cone takes its own cheapest exact method. Nothing is
kept between the passes, so the memory is that of one cone.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from qlego_core._util.arrays import Floats, Ints
from qlego_core._util.wording import count
from qlego_core.circuit import Slot
from qlego_core.protocols.backend import VALUES_SHARE
from qlego_core.simulator.light_cone import LightCone
from qlego_core.simulator.methods.base import Method, Simulation, Workspace, ranked
from qlego_core.simulator.program import Program

_CYCLES_PER_CONE = 15_000  # of a small one. No circuit that costs less an output is split.
_CYCLES_PER_CALL = 12_000  # of Python, for each sample of a tile
_MANY_CONES = 64
_MISJUDGED = 3  # how many times the cones that are priced first may overstate the others


class _Part(NamedTuple):
    method: Method
    terms: list[int]
    rows: Ints  # of the whole program's angles. A constant's is -1, for a row of zeros.


class LightCones(Method):
    splits_terms = True

    def __init__(self, program: Program, parts: list[_Part]) -> None:
        self.program, self._parts, methods = program, parts, [part.method for part in parts]
        self.tile, self.saved = max(method.tile for method in methods), 0
        self.scratch = max(method.saved + method.scratch for method in methods)
        self.temporaries = max(method.temporaries for method in methods)
        self.cost = self.tile * sum(map(_cycles, methods))
        widest = count(max(len(method.program.qubits) for method in methods), "qubit")
        self.description = f"exact, light cones of up to {widest}"

    @classmethod
    def propose(cls, simulation: Simulation) -> Self | None:
        if not (program := simulation.in_paulis):
            return None
        by_qubits = defaultdict(list)
        for index, term in enumerate(program.terms):
            by_qubits[tuple(qubit for qubit, _ in term)].append(index)
        groups = list(by_qubits.values())
        if simulation.to_beat <= _CYCLES_PER_CONE * len(groups):
            return None
        parts, cycles, middle = list[_Part](), 0, len(groups) // 2
        # A lattice's middle output is typical, and a tree's first one is the widest.
        for terms in groups[middle : middle + 1] + groups[:middle] + groups[middle + 1 :]:
            cone = LightCone(program, [program.terms[index] for index in terms]).program()
            if not simulation.forced and _gains_nothing(cone, program, len(groups)):
                return None
            parts.append(part := _part(simulation, cone, terms))
            if not simulation.fits(part.method):
                break  # which is enough for the planner to refuse it
            cycles += _cycles(part.method)
            if cycles * max(1, len(groups) / len(parts) / _MISJUDGED) > simulation.to_beat:
                return None
        return cls(program, parts)

    @property
    def chunk_tiles(self) -> int:
        return 1

    def forward(self, angles: Floats, space: Workspace, seed: tuple[int, ...]) -> Floats:
        values = np.empty((len(self.program.terms), angles.shape[1]), angles.dtype)
        for part, columns, own, inner in self._calls(angles, space):
            values[part.terms, columns] = part.method.forward(own, inner, seed)
        return values

    def backward(
        self, angles: Floats, space: Workspace, seed: tuple[int, ...], cotangents: Floats
    ) -> Floats:
        result = np.zeros((len(angles) + 1, angles.shape[1]), angles.dtype)
        for part, columns, own, inner in self._calls(angles, space):
            if part.method.saved:
                part.method.forward(own, inner, seed)
            d_terms = np.ascontiguousarray(cotangents[part.terms, columns])
            result[part.rows, columns] += part.method.backward(own, inner, seed, d_terms)
        return result[:-1]

    def _calls(
        self, angles: Floats, space: Workspace
    ) -> Iterator[tuple[_Part, slice, Floats, Workspace]]:
        """Each part for each of its own tiles, with its angles and its memory."""
        angles = np.pad(angles, ((0, 1), (0, 0)))
        for part in self._parts:
            method = part.method
            memory = space.scratch[: method.saved + method.scratch]
            inner = Workspace(memory[None, : method.saved], memory[method.saved :])
            for start in range(0, angles.shape[1], method.tile):
                columns = slice(start, start + method.tile)
                yield part, columns, np.ascontiguousarray(angles[part.rows, columns]), inner


def _gains_nothing(cone: Program, whole: Program, cones: int) -> bool:
    """Whether it is so much of the whole, as in a chain or a ring, that pricing it is a waste."""
    if cones > _MANY_CONES:
        return 3 * len(cone.steps) > len(whole.steps)
    return cones > 1 and cone.qubits == whole.qubits


def _part(whole: Simulation, cone: Program, terms: list[int]) -> _Part:
    mixed = cone.noise.on_gates or any(rotation.channel for rotation in cone.rotations)
    own = replace(whole, in_paulis=cone, pure=None if mixed else cone, forced=False, to_beat=np.inf)
    methods = ranked([kind for kind in whole.kinds if not kind.splits_terms], own)
    exact = [method for method in methods if not method.error]
    method = next(filter(whole.fits, exact), min(exact, key=lambda each: each.scratch))
    rows = [each.angle.index if isinstance(each.angle, Slot) else -1 for each in cone.rotations]
    return _Part(method, terms, np.array(rows, np.intp))


def _cycles(method: Method) -> int:
    """For one sample. The values are computed again for the gradient."""
    return int((1 + VALUES_SHARE) * method.cycles) + _CYCLES_PER_CALL
