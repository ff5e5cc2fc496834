"""The way into a method and out of it: slots to angles, terms to observables, and back.

The caller's arrays have a row for each sample, and a chunk starts at row `start`. A method's have a
column for each, padded to whole tiles. `entries` are those of a sparse matrix: from slots to
angles, with the shared slots after the per-sample ones, or from terms to observables.
"""

from qlego_core._util.arrays import Array, Floats
from qlego_core.simulator.kernels.compiling import kernel


@kernel
def to_angles(
    entries: Array, offsets: Floats, per_sample: Floats, shared: Floats, start: int, angles: Floats
) -> None:
    rows, own = per_sample.shape
    width, index = angles.shape[1], 0
    for row in range(len(angles)):
        angle, scale, column, count = offsets[row], 0.0, 0, 0
        if index < len(entries) and entries[index].row == row:
            scale, column = entries[index].value, entries[index].column
            index += 1
            if column < own:
                count = width if start + width <= rows else rows - start
            else:
                angle += scale * shared[column - own]
        for at in range(width):
            angles[row, at] = angle
        for at in range(count):
            angles[row, at] = angle + scale * per_sample[start + at, column]


@kernel
def from_angles(
    entries: Array, d_angles: Floats, start: int, d_per_sample: Floats, d_shared: Floats
) -> None:
    """Add to both gradients. The padding's derivatives are zero, or NaN from a shared slot."""
    rows, own = d_per_sample.shape
    width = d_angles.shape[1]
    for index in range(len(entries)):
        row, column, scale = entries[index].row, entries[index].column, entries[index].value
        if column < own:
            for at in range(width if start + width <= rows else rows - start):
                d_per_sample[start + at, column] += scale * d_angles[row, at]
        else:
            a = b = c = d = 0.0  # four sums, so that no addition waits for the last
            for at in range(0, width - 3, 4):
                a, b = a + d_angles[row, at], b + d_angles[row, at + 1]
                c, d = c + d_angles[row, at + 2], d + d_angles[row, at + 3]
            for at in range(width & ~3, width):
                a += d_angles[row, at]
            d_shared[column - own] += scale * (a + b + c + d)


@kernel
def to_values(entries: Array, baseline: Floats, terms: Floats, start: int, values: Floats) -> None:
    count = terms.shape[1] if start + terms.shape[1] <= len(values) else len(values) - start
    for at in range(count):
        for row in range(len(baseline)):
            values[start + at, row] = baseline[row]
    for index in range(len(entries)):
        row, column, weight = entries[index].row, entries[index].column, entries[index].value
        for at in range(count):
            values[start + at, row] += weight * terms[column, at]


@kernel
def from_values(entries: Array, d_values: Floats, start: int, d_terms: Floats) -> None:
    """Add to `d_terms`."""
    width = d_terms.shape[1]
    for index in range(len(entries)):
        row, column, weight = entries[index].row, entries[index].column, entries[index].value
        for at in range(width if start + width <= len(d_values) else len(d_values) - start):
            d_terms[column, at] += weight * d_values[start + at, row]
