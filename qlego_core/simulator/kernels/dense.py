"""A constant matrix on several qubits, applied to one block of a state vector.

Bit j of a position in the block is a qubit's value in lane 0. Other lanes have other values, so the
matrix has a vector for each entry, permuted to suit each lane. It lies in row order.
"""

from qlego_core._util.arrays import Array
from qlego_core.simulator.kernels.compiling import helper
from qlego_core.simulator.kernels.simd import LANE_BITS, Row, conj, exchanged, zero


@helper
def multiply(matrix: Row, block: Row, base: int, offsets: Array, state: Row) -> None:
    """From the gathered block, back into the state."""
    count = len(offsets)
    for row in range(count):
        total, index = zero(block), base ^ offsets[row]
        for column in range(count):
            total += matrix[row * count + column] * block[column]
        state[index >> LANE_BITS] = exchanged(total, index)


@helper
def unmultiply(
    matrix: Row, kets: Row, bras: Row, base: int, offsets: Array, state: Row, adjoint: Row
) -> None:
    count = len(offsets)
    for column in range(count):
        ket, bra, index = zero(kets), zero(bras), base ^ offsets[column]
        for row in range(count):
            entry = conj(matrix[row * count + column])
            ket, bra = ket + entry * kets[row], bra + entry * bras[row]
        state[index >> LANE_BITS] = exchanged(ket, index)
        adjoint[index >> LANE_BITS] = exchanged(bra, index)
