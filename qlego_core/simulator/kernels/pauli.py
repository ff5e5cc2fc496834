"""Pauli propagation's kernels: one term, pulled back through the circuit as a sum of strings.

A string has two bits for each qubit that the term has reached, 32 qubits to a word. `words` has a
column for each string, so a step reads only the rows of its own qubits. A step is of two kinds:

- A permutation, from Clifford gates and Pauli noise, changes letters and `factors` in place.
- A run of rotations mixes the strings that differ only on its qubit. A hash table groups them, each
  group is multiplied by the run's 4×4 matrix, and results below the cut are dropped. What damping
  sends to I is merged with its equal at the next run that they both meet.

The strings that reach the start are evaluated on each sample's product state, a sample to a lane.

For the gradient, a tape records which result of an earlier group each string was, and which group
it joined. A string whose coefficient is 0 can still have a derivative. So each has a second
coefficient, at nearby angles, and is kept if either is above the cut.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

from qlego_core._util.arrays import Array, Floats
from qlego_core.simulator.kernels.compiling import helper, kernel
from qlego_core.simulator.kernels.matrices import MATRIX_COTANGENT, build_matrix, unbuild_matrix
from qlego_core.simulator.kernels.simd import Record, Row, complexes, cos_sin, lane_sum, reals, zero

STEP = np.dtype(
    [
        ("first", "i8"),  # the qubits, which are the same if it has one
        ("second", "i8"),
        ("run", "i8"),  # or -1 for a permutation
        ("flips", "i8", 16),  # by pair of letters, 4 × first + second: what they are XORed with
        ("weights", "f8", 16),
    ]
)
STRING = np.dtype([("coefficient", "f8"), ("nearby", "f8"), ("source", "i8")])
ENTRY = np.dtype([("coefficient", "f8"), ("factor", "f8"), ("source", "u4"), ("target", "u4")])
TALLY = np.dtype(
    [
        ("overflowed", "i8"),
        ("strings", "i8"),  # columns in use, of which some are free
        ("free", "i8"),
        ("places", "i8"),
        ("groups", "i8"),  # in all the steps so far
        ("entries", "i8"),
        ("scanned", "i8"),
        ("dropped", "f8"),  # the sum of the dropped coefficients' magnitudes
        ("dropped_squares", "f8"),
        ("drift", "f8"),  # what damping sent to I and was dropped, times the size of its source
        ("small_squares", "f8"),  # of the small coefficients that reach the start
    ]
)
SMALL = 4
"""A coefficient is small within so many times the cut."""

_GOLDEN = 0x9E3779B97F4A7C15 - 2**64  # Knuth's multiplicative hash


class Memory(NamedTuple):
    """One thread's arrays. The tape is empty where only values are wanted."""

    words: Array
    factors: Floats  # what the permutations since its last run have multiplied a string by
    strings: Array
    free: Array  # columns to use again. They hold the identity, with a factor of 0.
    active: Array  # the strings that a run acts on, and then the first string of each group
    table: Array
    sums: Floats  # for each group, its four results and the four nearby
    tape: Array
    slopes: Floats  # the cotangents of every group's results
    marks: Array  # where each step's entries start on the tape
    place_of: Array  # each qubit's place in a string, or -1
    qubit_at: Array
    live: Array  # whether any string may have a letter on the qubit
    rows: Array  # of the Bloch vectors' components that one string multiplies
    products: Floats


@kernel
def run_matrices(
    runs: Array, rotations: Array, angles: Floats, memory: Floats, entries: Floats, reverse: bool
) -> None:
    """Fill `entries`, which is (tiles, runs, 16, lanes).

    In `reverse`, they are cotangents, and the runs' angles are replaced by theirs.
    """
    cos, m = reals(memory), reals(memory) + 2 * len(rotations)
    for tile in range(len(entries)):
        for position in range(len(runs)):
            run, own = runs[position], reals(entries[tile, position])
            for index in range(run.start, run.stop):
                complexes(cos)[index] = cos_sin(reals(angles[index])[tile])
            build_matrix(run, rotations, cos, cos + 1, 2, m)
            for entry in range(16):
                if reverse:
                    m[MATRIX_COTANGENT + entry] = own[entry]
                else:
                    own[entry] = m[entry]
            if reverse:
                unbuild_matrix(run, rotations, cos, cos + 1, 2, m, cos)
                for index in range(run.start, run.stop):
                    reals(angles[index])[tile] = cos[2 * index]


@helper
def _place(qubit: int, m: Memory, tally: Record) -> tuple[Array, int]:
    """The row of `words` and the shift of a qubit's letters. A new qubit takes the next place."""
    if m.place_of[qubit] < 0:
        if tally.places & 31 == 0:
            for at in range(tally.strings):
                m.words[tally.places >> 5, at] = 0
        m.place_of[qubit], m.qubit_at[tally.places] = tally.places, qubit
        tally.places += 1
    return m.words[m.place_of[qubit] >> 5], 2 * (m.place_of[qubit] & 31)


@helper
def _permute(step: Record, m: Memory, tally: Record) -> None:
    first, up = _place(step.first, m, tally)
    second, down = _place(step.second, m, tally)
    flips, weights, factors, seen = step.flips, step.weights, m.factors, 0
    for at in range(np.uint64(tally.strings)):
        letters = (first[at] >> up & 3) << 2 | second[at] >> down & 3
        flip = flips[letters]
        first[at] ^= flip >> 2 << up
        second[at] ^= (flip & 3) << down
        factors[at] *= weights[letters]
        seen |= letters ^ flip
    m.live[step.second], m.live[step.first] = seen & 3 != 0, seen >> 2 != 0


@helper
def _release(at: int, m: Memory, tally: Record) -> None:
    for word in range(tally.places + 31 >> 5):
        m.words[word, at] = 0
    m.factors[at], m.free[tally.free] = 0.0, at
    tally.free += 1


@helper
def _differ(words: Array, width: int, first: int, second: int) -> bool:
    difference = 0
    for word in range(width):
        difference |= words[word, first] ^ words[word, second]
    return difference != 0


@helper
def _group(row: Array, shift: int, active: int, matrix: Floats, m: Memory, tally: Record) -> int:
    """Clear the active strings' letters, and add up their images. Returns the number of groups."""
    words, table, width = m.words, m.table, tally.places + 31 >> 5
    bits, groups = 65 - leading_zeros(active), 0
    mask = (1 << bits) - 1
    for slot in range(mask + 1):
        table[slot] = -1
    for index in range(active):
        at, slot = m.active[index], 0
        letter = row[at] >> shift & 3
        row[at] ^= letter << shift
        for word in range(width):
            slot = (slot + words[word, at]) * _GOLDEN
        slot = slot >> 64 - bits & mask
        while table[slot] >= 0 and _differ(words, width, at, m.active[table[slot]]):
            slot = slot + 1 & mask
        group, string, factor = np.int64(table[slot]), m.strings[at], m.factors[at]
        if group < 0:
            table[slot] = group = np.int64(groups)
            m.active[group], groups = at, groups + 1
            for image in range(8):
                m.sums[group, image] = 0.0
        else:
            _release(at, m, tally)
        coefficient, nearby = factor * string.coefficient, factor * string.nearby
        for image in range(4):
            m.sums[group, image] += coefficient * matrix[letter, image]
            m.sums[group, 4 + image] += nearby * matrix[letter, 4 + image]
        if len(m.tape):
            entry = m.tape[tally.entries + index]
            entry.coefficient, entry.factor = coefficient, factor
            entry.source, entry.target = string.source, 4 * (tally.groups + group) + letter
    return groups


@helper
def _ungroup(row: Array, shift: int, groups: int, cut: float, m: Memory, tally: Record) -> None:
    """Make a string of each result that is above the cut."""
    width, dropped, squares, drift = tally.places + 31 >> 5, 0.0, 0.0, 0.0
    for group in range(groups):
        leader, kept = m.active[group], 0
        for letter in range(4):
            size = abs(m.sums[group, letter])
            keeps = (size > cut) | (abs(m.sums[group, 4 + letter]) > cut)
            kept |= keeps << letter
            size = 0.0 if keeps else size
            dropped, squares = dropped + size, squares + size * size
        drift += 0.0 if kept & 1 else abs(m.sums[group, 0] * m.sums[group, 3])
        if not kept:
            _release(leader, m, tally)
        while kept:
            letter, kept, at = trailing_zeros(kept), kept & kept - 1, np.int64(leader)
            if kept:  # the last of them takes the leader's own column
                if tally.free:
                    tally.free -= 1
                    at = m.free[tally.free]
                elif tally.strings < len(m.strings):
                    at = tally.strings
                    tally.strings += 1
                else:
                    tally.overflowed = True
                    return
                for word in range(width):
                    m.words[word, at] = m.words[word, leader]
            row[at] |= letter << shift
            string, m.factors[at] = m.strings[at], 1.0
            string.coefficient, string.nearby = m.sums[group, letter], m.sums[group, 4 + letter]
            string.source = 4 * (tally.groups + group) + letter
    tally.drift += drift
    tally.dropped += dropped
    tally.dropped_squares += squares


@helper
def _split(qubit: int, matrix: Floats, cut: float, m: Memory, tally: Record) -> None:
    (row, shift), active = _place(qubit, m, tally), 0
    for at in range(np.uint64(tally.strings)):
        m.active[np.uint64(active)] = at
        active += row[at] >> shift & 3 != 0
    m.live[qubit] = active > 0
    if 0 < len(m.tape) < tally.entries + active + 1:
        tally.overflowed = True
        return
    groups = _group(row, shift, active, matrix, m, tally)
    _ungroup(row, shift, groups, cut, m, tally)
    tally.entries += active
    tally.groups += groups


@helper
def _pull_back(
    steps: Array, matrices: Floats, letters: Array, cut: float, m: Memory, tally: Record
) -> None:
    tally.strings = tally.groups = 1  # group 0 stands for the term itself
    string, m.factors[0] = m.strings[0], 1.0
    string.coefficient, string.nearby, string.source = 1.0, 1.0, 0
    for qubit in range(len(letters)):
        m.place_of[qubit], m.live[qubit] = -1, letters[qubit] > 0
        if letters[qubit]:
            row, shift = _place(qubit, m, tally)
            row[0] |= letters[qubit] << shift
    for index in range(len(steps)):
        step, m.marks[index] = steps[index], tally.entries
        if (m.live[step.first] or m.live[step.second]) and not tally.overflowed:
            tally.scanned += tally.strings
            if step.run < 0:
                _permute(step, m, tally)
            else:
                _split(step.first, matrices[step.run], cut, m, tally)
    m.marks[len(steps)] = tally.entries


@helper
def _find_rows(at: int, m: Memory, tally: Record) -> int:
    """Fill `rows` for one string, and return its number of letters."""
    weight = 0
    for word in range(tally.places + 31 >> 5):
        bits = m.words[word, at]
        present = (bits | bits >> 1) & 0x5555555555555555
        while present:
            shift, present = trailing_zeros(present), present & present - 1
            m.rows[weight] = 4 * m.qubit_at[32 * word + (shift >> 1)] + (bits >> shift & 3)
            weight += 1
    return weight


@helper
def _evaluate(bloch: Floats, cut: float, values: Row, m: Memory, tally: Record) -> None:
    """After the values come the sums of what each small string adds to them, squared."""
    for at in range(tally.strings):
        coefficient = m.factors[at] * m.strings[at].coefficient
        if coefficient:
            weight, small = _find_rows(at, m, tally), 1.0 * (abs(coefficient) < SMALL * cut)
            tally.small_squares += small * coefficient * coefficient
            for tile in range(len(bloch)):
                components, product = reals(bloch[tile]), zero(values) + coefficient
                for index in range(weight):
                    product *= components[m.rows[index]]
                values[tile] += product
                values[len(bloch) + tile] += small * product * product


@helper
def _unevaluate(bloch: Floats, d_values: Row, d_bloch: Floats, m: Memory, tally: Record) -> None:
    before = reals(m.products)
    for source in range(4 * tally.groups):
        m.slopes[source] = 0.0
    for at in range(tally.strings):
        factor = m.factors[at]
        if factor:
            string, weight, total = m.strings[at], _find_rows(at, m, tally), zero(before)
            for tile in range(len(bloch)):
                components, slopes = reals(bloch[tile]), reals(d_bloch[tile])
                product, after = d_values[tile], zero(before) + factor * string.coefficient
                for index in range(weight):
                    before[index] = product
                    product *= components[m.rows[index]]
                total += product
                for index in range(weight - 1, -1, -1):
                    slopes[m.rows[index]] += before[index] * after
                    after *= components[m.rows[index]]
            m.slopes[string.source] = factor * lane_sum(total)


@helper
def _unwind(steps: Array, matrices: Floats, d_matrices: Floats, m: Memory) -> None:
    for index in range(len(steps) - 1, -1, -1):
        run = steps[index].run
        for position in range(m.marks[index], m.marks[index + 1]):
            entry, total = m.tape[position], 0.0
            letter = entry.target & 3
            for image in range(4):
                slope = m.slopes[entry.target - letter + image]
                d_matrices[run, letter, image] += entry.coefficient * slope
                total += matrices[run, letter, image] * slope
            m.slopes[entry.source] = entry.factor * total


@kernel
def propagate(
    steps: Array,
    matrices: Floats,
    bloch: Floats,
    letters: Array,
    cuts: Floats,
    values: Floats,
    tallies: Array,
    d_matrices: Floats,
    d_bloch: Floats,
    chosen: Array,
    m: Memory,
) -> None:
    """Add to the `values` of the `chosen` terms, until one overflows. Their tallies start at 0.

    With a tape, `values` are cotangents, and it adds to `d_matrices` and `d_bloch`. `matrices` is
    (runs, 4, 8), with the nearby matrix on the right, and `bloch` is (tiles, qubits, 4, lanes).
    """
    for position in range(len(chosen)):
        term = chosen[position]
        tally = tallies[term]
        _pull_back(steps, matrices, letters[term], cuts[term], m, tally)
        if tally.overflowed:
            return
        if len(m.tape):
            _unevaluate(bloch, reals(values[term]), d_bloch, m, tally)
            _unwind(steps, matrices, d_matrices, m)
        else:
            _evaluate(bloch, cuts[term], reals(values[term]), m, tally)
