"""Each rotation with the channel that follows it, for the methods that work in the Pauli basis."""

import math

import numpy as np

from qlego_core._util.arrays import Array, Floats
from qlego_core.circuit.noise import QubitNoise
from qlego_core.simulator.kernels.matrices import CLEAN, MIXES, ROTATION, SHRINKS
from qlego_core.simulator.program import Program, Run


def rotation_table(program: Program) -> Array:
    table = np.zeros(len(program.rotations), ROTATION)
    axes = np.array([rotation.axis for rotation in program.rotations], int)
    table["first"], table["second"] = 4 * (axes % 3 + 1), 4 * ((axes + 1) % 3 + 1)
    kinds, channels = table["kind"], table["channel"]
    for run in program.steps:
        if isinstance(run, Run):
            noise = program.noise.on_qubit(run.qubit)
            kind = SHRINKS if noise.depolarizing or noise.dephasing or noise.damping else CLEAN
            matrix = _noise_matrix(noise)
            for index in range(run.start, run.stop):
                if (rotation := program.rotations[index]).channel:
                    kinds[index], channels[index] = MIXES, rotation.channel
                elif rotation.noisy:
                    kinds[index], channels[index] = kind, matrix
    return table


def _noise_matrix(noise: QubitNoise) -> Floats:
    kept, undamped = 1 - 4 / 3 * noise.depolarizing, 1 - noise.damping
    planar = kept * (1 - 2 * noise.dephasing) * math.sqrt(undamped)
    matrix = np.diag([1, planar, planar, kept * undamped])
    matrix[3, 0] = noise.damping
    return matrix.ravel()
