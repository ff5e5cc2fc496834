"""A circuit and its noise, rewritten into the form that every method starts from.

One-qubit gates become runs of rotations. Gates that no observable can see are dropped. The
two-qubit gates at the end move into the observables, with their noise and the readout's: what is
left to simulate is a list of Pauli strings (terms), of which the observables are an affine map.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import accumulate, product
from typing import Any, NamedTuple

from qlego_core._util.arrays import Array
from qlego_core._util.errors import QlegoError
from qlego_core._util.limits import MAX_QUBITS
from qlego_core._util.wording import count
from qlego_core.circuit import Circuit, Pauli
from qlego_core.circuit.noise import Noise, QubitNoise
from qlego_core.circuit.outputs import Probabilities, columns_of
from qlego_core.simulator.operations import (
    OneQubitGate,
    Operation,
    Preparation,
    Rotation,
    TwoQubitGate,
    operations,
)
from qlego_core.simulator.sparse import sparse

_MAX_BIASED_LETTERS = 10

Term = tuple[tuple[int, int], ...]
"""A Pauli string as (qubit, letter) pairs, in order of qubit and without identities."""


class Run(NamedTuple):
    """Consecutive rotations of one qubit, as a range of `Program.rotations`."""

    qubit: int
    start: int
    stop: int

    @property
    def qubits(self) -> tuple[int, ...]:
        return (self.qubit,)


@dataclass(frozen=True)
class Program:
    """`steps` in order, then `terms`. The observables are `readout @ terms + baseline`.

    Only a state vector takes `preparations`, whose slots follow the rotations' angles, and
    `joints`, the qubits whose probabilities follow the terms.
    """

    noise: Noise
    rotations: list[Rotation]
    steps: list[Run | TwoQubitGate]
    terms: list[Term]
    readout: Array
    baseline: list[float]
    preparations: list[Preparation]
    joints: list[tuple[int, ...]]

    @cached_property
    def results(self) -> int:
        """How many numbers a method gives for a sample."""
        return len(self.terms) + sum(1 << len(qubits) for qubits in self.joints)

    @cached_property
    def qubits(self) -> list[int]:
        """The qubits that matter to the result."""
        touched = {qubit for step in self.steps for qubit in step.qubits}
        touched.update(*self.joints, *(each.qubits for each in self.preparations))
        return sorted(touched | {qubit for term in self.terms for qubit, _ in term})


def opening_first(program: Program) -> list[list[Run | TwoQubitGate]]:
    """The runs that build a product state, and all other steps."""
    seen: set[int] = set()
    parts: list[list[Run | TwoQubitGate]] = [[], []]
    for step in program.steps:
        parts[isinstance(step, TwoQubitGate) or step.qubit in seen].append(step)
        seen.update(step.qubits)
    return parts


def lower(circuit: Circuit, noise: Noise, *, pure: bool = False, fold: bool = True) -> Program:
    """A `pure` program is for a state vector, and any other for the Pauli basis.

    Without `fold`, the terms stay as they are, and the two-qubit gates at the end stay gates.
    """
    noise, outputs = _covering(circuit, noise), circuit.observables
    rows = dict(zip(accumulate(map(columns_of, outputs), initial=0), outputs, strict=False))
    joints = {row: each.qubits for row, each in rows.items() if isinstance(each, Probabilities)}
    expansions = {
        row: _with_readout_errors(each, noise)
        for row, each in rows.items()
        if isinstance(each, Pauli)
    }
    if len(joints) + len(expansions) < len(rows):
        raise QlegoError("sim measures only Pauli strings and Probabilities. Use a CircuitLayer.")
    terms = list(dict.fromkeys(term for terms in expansions.values() for term in terms if term))
    fixed = {q for each in outputs if not (fold and isinstance(each, Pauli)) for q in each.qubits}
    kept, folded, factors = _fold_tail([*operations(circuit, noise, pure=pure)], terms, fixed)
    columns = {term: column for column, term in enumerate(terms)}
    entries = (
        (row, columns[term], weight * factors[columns[term]])
        for row, expansion in expansions.items()
        for term, weight in expansion.items()
        if term
    )
    lengths = [1 << len(qubits) for qubits in joints.values()]
    starts = accumulate(lengths, initial=len(terms))
    readout = sparse(entries, zip(joints, starts, lengths, strict=False))
    baseline = [0.0] * circuit.columns
    for row, expansion in expansions.items():
        baseline[row] = expansion.get((), 0.0)
    preparations = [each for each in kept if isinstance(each, Preparation)]
    runs = gather_runs(kept)
    return Program(noise, *runs, folded, readout, baseline, preparations, [*joints.values()])


def _covering(circuit: Circuit, noise: Noise) -> Noise:
    """Noise that is given qubit by qubit, with none on any spare qubits that channels may need."""
    for field in fields(noise):
        given = getattr(noise, field.name)
        if field.name != "two_qubit" and isinstance(given, tuple) and len(given) < circuit.qubits:
            raise QlegoError(
                f"Noise {field.name} lists {count(len(given), 'qubit')}, but the circuit has "
                f"{circuit.qubits}. Give one probability for each qubit, or one for all."
            )
    if all(gate.name != "KRAUS" for gate in circuit.gates):
        return noise
    padded: dict[str, Any] = {}
    for name in QubitNoise._fields:
        if isinstance(given := getattr(noise, name), tuple):
            spare = given[circuit.qubits - 1] if name.startswith("readout") else 0.0  # never read
            padded[name] = given[: circuit.qubits] + (spare,) * MAX_QUBITS
    return replace(noise, **padded)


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


def _fold_tail(
    gates: list[Operation], terms: list[Term], fixed: set[int]
) -> tuple[list[Operation], list[Term], list[float]]:
    """Walk back from the terms: the gates left to simulate, the new terms and their factors."""
    letters: dict[int, dict[int, int]] = defaultdict(dict)  # by qubit, then by term
    for index, term in enumerate(terms):
        for qubit, letter in term:
            letters[qubit][index] = letter
    factors = [1.0] * len(terms)
    kept: list[Operation] = []
    closed = set(fixed)  # and the qubits with a later gate that is kept
    for gate in reversed(gates):
        if isinstance(gate, TwoQubitGate) and not gate.matrix and closed.isdisjoint(gate.qubits):
            first, second = (letters[qubit] for qubit in gate.qubits)
            for index in first.keys() | second.keys():
                a, b, factor = gate.conjugate(first.pop(index, 0), second.pop(index, 0))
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


def gather_runs(gates: Sequence[Operation]) -> tuple[list[Rotation], list[Run | TwoQubitGate]]:
    rotations: list[Rotation] = []
    steps: list[Run | TwoQubitGate] = []
    waiting: dict[int, list[Rotation]] = defaultdict(list)

    def flush(qubit: int) -> None:
        if run := waiting.pop(qubit, None):
            steps.append(Run(qubit, len(rotations), len(rotations) + len(run)))
            rotations.extend(run)

    for gate in gates:
        if isinstance(gate, TwoQubitGate):
            for qubit in gate.qubits:
                flush(qubit)
            steps.append(gate)
        elif isinstance(gate, OneQubitGate):
            waiting[gate.qubits[0]].append(gate.rotation)
    for qubit in sorted(waiting):
        flush(qubit)
    return rotations, steps
