"""A program as Pauli propagation's steps, and the kernels' calls for one set of angles."""

from functools import lru_cache
from queue import SimpleQueue

import numpy as np

from qlego_core._util.arrays import Array, Floats, Ints
from qlego_core.circuit import Slot
from qlego_core.simulator import resources
from qlego_core.simulator.kernels import pauli as kernels
from qlego_core.simulator.kernels.matrices import RUN, TRAIL, TRAIL_STEP
from qlego_core.simulator.kernels.simd import LANES
from qlego_core.simulator.methods.channels import rotation_table
from qlego_core.simulator.operations import TwoQubitGate
from qlego_core.simulator.program import Program, Run, opening_first

BLOCKS = 16
"""The terms are dealt into so many tasks, whatever the threads, so that sums keep their order."""

_ENTRIES_PER_STRING, _LEAST_STRINGS = 16, 256
_TAPE_BYTES = _ENTRIES_PER_STRING * (kernels.ENTRY.itemsize + 32)  # for each string
_ROUNDING = 1e-14
_NEARBY = 0.05  # radians
_PAIRS = np.arange(16)

_Permutation = tuple[Ints, Floats]  # each pair of letters' image, and its weight


class Steps:
    """The runs that open the circuit give a product state. All else is in `table`, last first."""

    def __init__(self, program: Program) -> None:
        self.qubits = qubits = max(program.qubits, default=0) + 1
        self.rotations = rotation_table(program)
        angles = [rotation.angle for rotation in program.rotations]
        self.variable = np.array([isinstance(angle, Slot) for angle in angles], bool)
        self.constants = np.array([0.0 if isinstance(a, Slot) else a for a in angles])
        self.letters = np.zeros((len(program.terms), qubits), np.int8)
        for letters, term in zip(self.letters, program.terms, strict=True):
            letters[[qubit for qubit, _ in term]] = [letter for _, letter in term]
        opening, body = opening_first(program)
        spans = {run.qubit: run[1:] for run in opening if isinstance(run, Run)}
        self.opening = np.array([(*spans.get(q, (0, 0)), 1) for q in range(qubits)], RUN)
        runs = [step for step in reversed(body) if isinstance(step, Run)]
        self.runs = np.array([(run.start, run.stop, 0) for run in runs], RUN)
        self.inner = [row for run in runs for row in range(run.start, run.stop)]
        inner = (angles[row] for row in self.inner)
        self.shared = all(angle.shared for angle in inner if isinstance(angle, Slot))
        self.table = self._fused(body[::-1])
        self.string_bytes = 8 * -(-qubits // 32) + 120

    def bytes_for(self, strings: int, entries: int) -> int:
        """The memory that holds so many strings at once, and a tape of so many entries."""
        strings = max(strings, entries // _ENTRIES_PER_STRING) + _LEAST_STRINGS
        return strings * (self.string_bytes + _TAPE_BYTES)

    def matrices(self, runs: Array, angles: Floats) -> Floats:
        """As (tiles, runs, 4, 4, lanes), for angles in whole tiles."""
        entries = np.empty((angles.shape[1] // LANES, len(runs), 16, LANES))
        kernels.run_matrices(runs, self.rotations, angles, self._memory(), entries, False)
        entries[np.abs(entries) < _ROUNDING] = 0
        return entries.reshape(*entries.shape[:2], 4, 4, LANES)

    def to_cotangents(self, runs: Array, angles: Floats, d_matrices: Floats) -> None:
        """Replace the angles of these runs with their cotangents."""
        entries = d_matrices.reshape(*d_matrices.shape[:2], 16, LANES)
        kernels.run_matrices(runs, self.rotations, angles, self._memory(), entries, True)

    def _memory(self) -> Floats:
        return np.empty(LANES * (TRAIL + (2 + TRAIL_STEP) * len(self.rotations)))

    def _fused(self, body: list[Run | TwoQubitGate]) -> Array:
        """Permutations that follow each other on the same qubits become one step."""
        fixed = self.matrices(self.runs, np.repeat(self.constants[:, None], LANES, axis=1))
        matrices = enumerate(fixed[0, ..., 0])
        table, size = np.zeros(len(body), kernels.STEP), 0
        last: dict[int, int] = {}  # each qubit's latest row, where that is a permutation
        for step in body:
            qubits, row = step.qubits, last.get(step.qubits[0])
            if isinstance(step, Run):
                run, matrix = next(matrices)
                if self.variable[step.start : step.stop].any() or (matrix != 0).sum(1).max() > 1:
                    table[size] = step.qubit, step.qubit, run, 0, 0
                    last.pop(step.qubit, None)
                    size += 1
                    continue
            if row is None or row != last.get(qubits[-1]):
                table[size] = qubits[0], qubits[-1], -1, 0, 1
                last |= dict.fromkeys(qubits, size)
                row, size = size, size + 1
            fused = table[row]
            swapped = fused["first"] != qubits[0]
            images, weights = (
                _of_matrix(matrix, swapped)
                if isinstance(step, Run)
                else _of_gate(step._replace(qubits=()), swapped)
            )
            before = _PAIRS ^ fused["flips"]
            fused["flips"] = _PAIRS ^ images[before]
            fused["weights"] *= weights[before]
        return table[:size]


def _of_matrix(matrix: Floats, second: bool) -> _Permutation:
    shift = 0 if second else 2
    letters = _PAIRS >> shift & 3
    images = np.abs(matrix).argmax(axis=1)[letters]
    return _PAIRS ^ (letters ^ images) << shift, matrix[letters, images]


@lru_cache(maxsize=1024)
def _of_gate(gate: TwoQubitGate, swapped: bool) -> _Permutation:
    order = -1 if swapped else 1
    *letters, weights = np.array([gate.conjugate(*divmod(p, 4)[::order]) for p in range(16)]).T
    first, second = letters[::order]
    return (4 * first + second).astype(int), weights


class Propagation:
    """The terms at some angles. The samples may differ only in the runs that open the circuit."""

    def __init__(self, steps: Steps, angles: Floats, memory: Array, *, gradient: bool) -> None:
        self._steps, self._memory, self._gradient = steps, memory.view(np.uint8), gradient
        self._samples = samples = angles.shape[1]
        # A constant of π/2 must not be rounded to float32, or its gate would split strings.
        angles = np.where(steps.variable[:, None], angles, steps.constants[:, None])
        self._angles = np.pad(angles, ((0, 0), (0, -samples % LANES)))
        self._bloch = steps.matrices(steps.opening, self._angles)[:, :, :, 0].copy()
        self._first = np.repeat(angles[:, :1], LANES, axis=1)
        if gradient:
            moves = np.random.default_rng(0).choice([-_NEARBY, _NEARBY], len(angles))
            self._first[:, 1] += steps.variable * moves
        both = steps.matrices(steps.runs, self._first)[0, ..., :2]
        self._matrices = both.swapaxes(2, 3).reshape(-1, 4, 8).copy()
        self._values = np.zeros((len(steps.letters), 2, self._angles.shape[1]))
        self.values, self.small_squares = self._values[:, :, :samples].swapaxes(0, 1)
        self.tallies = np.zeros(len(steps.letters), kernels.TALLY)
        blocks = BLOCKS if gradient else 0
        self._d_matrices = np.zeros((blocks, len(steps.runs), 4, 4))
        self._d_bloch = np.zeros((blocks, *self._bloch.shape))

    def run(self, terms: Ints, cuts: Floats, threads: int) -> bool:
        """Fill these terms' `values` and `tallies`, and tell whether they all fitted.

        For a gradient, `values` must hold their cotangents.
        """
        blocks = [terms[block::BLOCKS].copy() for block in range(min(BLOCKS, len(terms)))]
        threads = max(1, min(threads, len(blocks), len(self._memory) >> 16))
        idle, failed = SimpleQueue[kernels.Memory](), list[int]()
        for part in np.array_split(self._memory, threads):
            idle.put(self._arrays(part))
        self.tallies[terms] = 0
        self._d_matrices[:] = self._d_bloch[:] = 0
        if not self._gradient:
            self._values[terms] = 0
        given = self._steps.table, self._matrices, self._bloch, self._steps.letters, cuts

        def run(block: int) -> None:
            if failed:
                return
            own = self._d_matrices, self._d_bloch
            slopes = [each[block] for each in own] if self._gradient else given[1:3]
            memory = idle.get()
            kernels.propagate(*given, self._values, self.tallies, *slopes, blocks[block], memory)
            idle.put(memory)
            failed.extend(np.flatnonzero(self.tallies["overflowed"][blocks[block]]))

        resources.for_each(run, len(blocks), threads)
        # One thread has all the memory, so no result depends on their number.
        return not failed or (threads > 1 and self.run(terms, cuts, 1))

    def d_angles(self) -> Floats:
        """After `run`. What the samples share has its whole cotangent in the first column."""
        steps, result, first = self._steps, self._angles.copy(), self._first.copy()
        d_opening = np.zeros((*self._bloch.shape[:3], 4, LANES))
        d_opening[:, :, :, 0] = self._d_bloch.sum(axis=0)
        steps.to_cotangents(steps.opening, result, d_opening)
        d_inner = np.zeros((1, len(steps.runs), 4, 4, LANES))
        d_inner[..., 0] = self._d_matrices.sum(axis=0)
        steps.to_cotangents(steps.runs, first, d_inner)
        result[steps.inner] = 0
        result[steps.inner, 0] = first[steps.inner, 0]
        return result[:, : self._samples]

    def _arrays(self, memory: Array) -> kernels.Memory:
        steps, qubits = self._steps, self._steps.qubits
        memory = memory[-memory.ctypes.data % 8 :]
        strings = len(memory) // (steps.string_bytes + _TAPE_BYTES * self._gradient) // 2 * 2 - 2
        entries = _ENTRIES_PER_STRING * strings * self._gradient

        def take(dtype: np.typing.DTypeLike, *shape: int) -> Array:
            nonlocal memory
            array = np.ndarray(shape, dtype, memory.data)
            memory = memory[array.nbytes :]
            return array

        return kernels.Memory(
            words=take("i8", -(-qubits // 32), strings),
            factors=take("f8", strings),
            strings=take(kernels.STRING, strings),
            free=take("u4", strings),
            active=take("u4", strings),
            table=take("i4", 4 * strings),
            sums=take("f8", strings, 8),
            tape=take(kernels.ENTRY, entries),
            slopes=take("f8", 4 * entries),
            marks=np.empty(len(steps.table) + 1, int),
            place_of=np.empty(qubits, int),
            qubit_at=np.empty(qubits, int),
            live=np.empty(qubits, bool),
            rows=np.empty(qubits, int),
            products=np.empty(qubits * LANES),
        )
