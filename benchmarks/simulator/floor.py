"""The least time that qlego's kernels could take on this machine, given the work that they do.

Arithmetic: their vector multiply-adds, at the rate of a loop that does nothing else.
Bandwidth: the vectors that they load and store, at the rate of a copy within a core's own cache.
Both rates are one core's, times the threads. Only the loops over the state are counted.
"""

import time
from collections.abc import Callable
from functools import cache

import numpy as np
from contenders import NOISE, Case

from qlego_core import Circuit, Gate, Noise, Slot, entangling_layer
from qlego_core._util.arrays import Floats
from qlego_core.simulator import planner, resources
from qlego_core.simulator.kernels.compiling import kernel
from qlego_core.simulator.kernels.simd import LANES, reals
from qlego_core.simulator.methods.statevector import StateVector
from qlego_core.simulator.methods.window import Window
from qlego_core.simulator.record import DEFAULT_MEMORY_GB

_COPIED = 4096  # vectors: 128 kB, the widest state of a six-layer window


@kernel
def _multiply_add(memory: Floats, rounds: int) -> None:
    row = reals(memory)
    a, b, c, d, e, k = row[0], row[1], row[2], row[3], row[4], row[10]
    f, g, h, i, j, w = row[5], row[6], row[7], row[8], row[9], row[11]
    for _ in range(rounds):
        a, b, c, d, e = a * k + w, b * k + w, c * k + w, d * k + w, e * k + w
        f, g, h, i, j = f * k + w, g * k + w, h * k + w, i * k + w, j * k + w
    row[0] = a + b + c + d + e + f + g + h + i + j


@kernel
def _copy(memory: Floats, rounds: int) -> None:
    for turn in range(rounds):
        source, target = reals(memory) + turn % 2 * _COPIED, reals(memory) + ~turn % 2 * _COPIED
        for at in range(_COPIED):
            target[at] = 1.0 - source[at]


@cache
def _rate(loop: Callable[..., None], rounds: int, per_round: int) -> float:
    memory = resources.Buffer(2 * _COPIED * LANES, np.dtype(np.float32))
    memory.array[:] = 0.5
    times = []
    for _ in range(20):
        start = time.perf_counter()
        loop(memory.array, rounds)
        times.append(time.perf_counter() - start)
    return resources.thread_count() * rounds * per_round / min(times)


def rates() -> tuple[float, float]:
    """Vector multiply-adds a second, and vectors moved a second."""
    return _rate(_multiply_add, 500_000, 10), _rate(_copy, 200, 2 * _COPIED)


def _window_work(window: Window) -> tuple[int, int]:
    """Each four entries go forward, forward again from a checkpoint, and back."""
    steps, strands, _ = window._tables
    operations = moves = 0
    for step in steps:
        quads = strands["count"][step["first"] : step["last"]].sum()
        operations += quads * (4 + 4 + 8 if step["leaves"] else 13 + 13 + 25)
        moves += quads * (5 + 5 + 13 if step["leaves"] else 8 + 8 + 15)
    return operations, moves


def _state_vector_work(method: StateVector) -> tuple[int, int]:
    """Each pair of amplitudes goes forward, then back with its adjoint; sweeps copy both ways."""
    sweeps, _, gates, terms, _ = method._tables
    size, in_place = method.saved // (2 * LANES), sweeps["last"][0]
    pairs = (gates["size"][:in_place].sum() + size * (len(gates) - in_place)) // 2
    operations = pairs * (16 + 44) + size * len(terms) * (3 + 3)
    return operations, pairs * (8 + 16) + size * (len(terms) * (2 + 6) + (len(sweeps) - 1) * 24)


def floors(case: Case) -> tuple[float, float]:
    """Milliseconds a sample: from arithmetic, and from bandwidth."""
    turns = [Gate("RY", (qubit,), Slot(0)) for qubit in range(case.qubits)]
    layer = [*turns, *entangling_layer(case.qubits, case.entangler)]  # a run costs what a gate does
    method = planner.compile_circuit(
        Circuit(case.qubits, tuple(layer * case.layers)),
        Noise(**NOISE) if case.noisy else Noise(),
        np.dtype(np.float32),
        planner.Settings("auto", DEFAULT_MEMORY_GB, None),
    ).method
    work = _window_work(method) if isinstance(method, Window) else _state_vector_work(method)
    arithmetic, bandwidth = (1e3 * n / rate for n, rate in zip(work, rates(), strict=True))
    return arithmetic / method.tile, bandwidth / method.tile
