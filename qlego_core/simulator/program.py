"""A circuit and its noise, rewritten into the form that every method starts from.

One-qubit gates become runs of rotations. Gates that no observable can see are dropped. The
two-qubit gates at the end move into the observables, with their noise and the readout's: what is
left to simulate is a list of Pauli strings (terms), of which the observables are an affine map.
"""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from qlego_core._util.errors import QlegoError
from qlego_core.circuit import Circuit, Gate, Pauli, Slot
from qlego_core.circuit.noise import Noise
from qlego_core.simulator.sparse import Sparse

# A Pauli letter is its index in IXYZ, which also numbers a rotation's axis.
X, Y, Z = 1, 2, 3
_AS_ROTATIONS = {
    "X": ((X, math.pi),),
    "S": ((Z, math.pi / 2),),
    "H": ((Z, math.pi), (Y, math.pi / 2)),
}
_MAX_BIASED_LETTERS = 10

Term = tuple[tuple[int, int], ...]
"""A Pauli string as (qubit, letter) pairs, in order of qubit and without identities."""


class Rotation(NamedTuple):
    axis: int
    angle: Slot | float
    noisy: bool  # whether the one-qubit channels follow it
    channel: tuple[float, ...] = ()  # or else this one, as its 4×4 matrix in the Pauli basis


class Run(NamedTuple):
    """Consecutive rotations of one qubit, as a range of `Program.rotations`."""

    qubit: int
    start: int
    stop: int


class Link(NamedTuple):
    """A CNOT or CZ, and the probability of a Pauli error after it."""

    name: str
    qubits: tuple[int, ...]
    error: float

    def conjugate(self, first: int, second: int) -> tuple[int, int, float]:
        """The two letters that these become, and the factor from their sign and the noise.

        The gate is its own inverse, so the same map serves states and observables.
        """
        *letters, sign = _CONJUGATES[self.name][first, second]
        return letters[0], letters[1], sign * (1 - 16 / 15 * self.error if first or second else 1)


def _conjugates(gate: Any) -> dict[tuple[int, int], tuple[int, int, int]]:
    paulis = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
    strings = np.array([np.kron(first, second) for first in paulis for second in paulis])
    overlaps = np.einsum("aij,bji->ab", gate @ strings @ gate, strings).real / 4
    return {
        divmod(int(before), 4): (*divmod(int(after), 4), round(overlaps[before, after]))
        for before, after in np.argwhere(overlaps)
    }


_CONJUGATES = {
    "CNOT": _conjugates(np.eye(4)[[0, 1, 3, 2]]),
    "CZ": _conjugates(np.diag([1, 1, 1, -1])),
}


@dataclass(frozen=True)
class Program:
    """`steps` in order, then `terms`. The observables are `readout @ terms + baseline`."""

    noise: Noise
    rotations: list[Rotation]
    steps: list[Run | Link]
    terms: list[Term]
    readout: Sparse
    baseline: list[float]

    @cached_property
    def qubits(self) -> list[int]:
        """The qubits that matter to the result."""
        touched = {qubit for step in self.steps for qubit in qubits_of(step)}
        return sorted(touched | {qubit for term in self.terms for qubit, _ in term})


def qubits_of(step: Run | Link) -> tuple[int, ...]:
    return (step.qubit,) if isinstance(step, Run) else step.qubits


def opening_first(program: Program) -> list[list[Run | Link]]:
    """The runs that build a product state, and all other steps."""
    seen: set[int] = set()
    parts: list[list[Run | Link]] = [[], []]
    for step in program.steps:
        parts[isinstance(step, Link) or step.qubit in seen].append(step)
        seen.update(qubits_of(step))
    return parts


def lower(circuit: Circuit, noise: Noise) -> Program:
    _check_noise_covers(circuit, noise)
    expansions = [_with_readout_errors(observable, noise) for observable in circuit.observables]
    terms = list(dict.fromkeys(term for terms in expansions for term in terms if term))
    gates, folded, factors = _fold_tail(circuit.gates, terms, noise)
    columns = {term: column for column, term in enumerate(terms)}
    entries = (
        (row, columns[term], weight * factors[columns[term]])
        for row, expansion in enumerate(expansions)
        for term, weight in expansion.items()
        if term
    )
    readout = Sparse((len(expansions), len(terms)), entries)
    baseline = [expansion.get((), 0.0) for expansion in expansions]
    return Program(noise, *_gather_runs(gates, noise), folded, readout, baseline)


def _check_noise_covers(circuit: Circuit, noise: Noise) -> None:
    for field in fields(noise):
        given = getattr(noise, field.name)
        if field.name != "two_qubit" and isinstance(given, tuple) and len(given) < circuit.qubits:
            raise QlegoError(
                f"Noise {field.name} lists {len(given)} qubits, but the circuit has "
                f"{circuit.qubits}. Give one probability for each qubit, or one for all."
            )


def _with_readout_errors(observable: Pauli, noise: Noise) -> dict[Term, float]:
    """The product of (1 - 2 readout) P + 2 bias over the letters, multiplied out."""
    choices: list[list[tuple[Term, float]]] = []
    for qubit, letter in sorted(zip(observable.qubits, observable.letters, strict=True)):
        here = noise.on_qubit(qubit)
        choices.append([(((qubit, "IXYZ".index(letter)),), 1 - 2 * here.readout)])
        if here.readout_bias:
            choices[-1].append(((), 2 * here.readout_bias))
    if sum(len(choice) > 1 for choice in choices) > _MAX_BIASED_LETTERS:
        raise QlegoError(
            f"sim applies readout_bias to at most {_MAX_BIASED_LETTERS} qubits of one observable, "
            f"and {observable} has more. Set readout_bias to 0, or measure shorter strings."
        )
    return {
        tuple(pair for part, _ in picks for pair in part): math.prod(weight for _, weight in picks)
        for picks in product(*choices)
    }


def _link(gate: Gate, noise: Noise) -> Link:
    return Link(gate.name, gate.qubits, noise.on_pair(*gate.qubits))


def _fold_tail(
    gates: tuple[Gate, ...], terms: list[Term], noise: Noise
) -> tuple[list[Gate], list[Term], list[float]]:
    """Walk back from the terms: the gates left to simulate, the new terms and their factors."""
    letters: dict[int, dict[int, int]] = defaultdict(dict)  # by qubit, then by term
    for index, term in enumerate(terms):
        for qubit, letter in term:
            letters[qubit][index] = letter
    factors = [1.0] * len(terms)
    kept: list[Gate] = []
    closed: set[int] = set()  # qubits with a later gate that is kept
    for gate in reversed(gates):
        if len(gate.qubits) == 2 and closed.isdisjoint(gate.qubits):
            link, first, second = _link(gate, noise), *(letters[qubit] for qubit in gate.qubits)
            for index in first.keys() | second.keys():
                a, b, factor = link.conjugate(first.pop(index, 0), second.pop(index, 0))
                factors[index] *= factor
                first.update({index: a} if a else {})
                second.update({index: b} if b else {})
        elif any(qubit in closed or letters[qubit] for qubit in gate.qubits):
            kept.append(gate)
            closed.update(gate.qubits)
    folded: list[list[tuple[int, int]]] = [[] for _ in terms]
    for qubit in sorted(letters):
        for index, letter in letters[qubit].items():
            folded[index].append((qubit, letter))
    return kept[::-1], [tuple(term) for term in folded], factors


def _gather_runs(gates: list[Gate], noise: Noise) -> tuple[list[Rotation], list[Run | Link]]:
    rotations: list[Rotation] = []
    steps: list[Run | Link] = []
    waiting: dict[int, list[Rotation]] = defaultdict(list)

    def flush(qubit: int) -> None:
        if run := waiting.pop(qubit, None):
            steps.append(Run(qubit, len(rotations), len(rotations) + len(run)))
            rotations.extend(run)

    for gate in gates:
        if len(gate.qubits) == 2:
            for qubit in gate.qubits:
                flush(qubit)
            steps.append(_link(gate, noise))
        elif gate.angle is not None:
            waiting[gate.qubits[0]].append(Rotation("IXYZ".index(gate.name[1]), gate.angle, True))
        else:
            parts = _AS_ROTATIONS[gate.name]
            waiting[gate.qubits[0]] += (Rotation(*part, part == parts[-1]) for part in parts)
    for qubit in sorted(waiting):
        flush(qubit)
    return rotations, steps
