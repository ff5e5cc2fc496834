"""The part of a program that some of its terms depend on.

The terms are carried backwards through the gates. What they may have become is tracked as a group
of Pauli strings, which knows more than a set of qubits does: a gate that commutes with the whole
group changes nothing, so a layer of CZ or RZZ widens a cone by one neighbour in any order. Such a
gate's noise still counts. A qubit on which the group has no letter is traced out, so its earlier
gates don't matter.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import combinations

from qlego_core.circuit import Circuit, Slot
from qlego_core.circuit.noise import Noise
from qlego_core.simulator.operations import OneQubitGate, Rotation, TwoQubitGate, X, Y, Z
from qlego_core.simulator.program import Program, Run, Term, gather_runs, lower

_ROUNDING = 1e-14


class LightCone:
    """`reached` has each qubit that a term gets to, and ~index of each noisy gate that it meets.

    Two terms that reach nothing in common are uncorrelated.
    """

    def __init__(self, program: Program, terms: Sequence[Term]) -> None:
        self._whole, self._terms = program, list(terms)
        self.reached: set[int] = set()
        # For each qubit, as bits, the group's generators that have X or Y there, and Z or Y.
        self._x, self._z = defaultdict[int, int](int), defaultdict[int, int](int)
        self._generators = 0
        self._kept: list[OneQubitGate | TwoQubitGate | None] = []  # backwards
        self._on = defaultdict[int, list[int]](list)  # each qubit's places in that
        for term in terms:
            self._add_generator(term)
        for index, step in reversed(list(enumerate(program.steps))):
            if self.reached.isdisjoint(step.qubits) or not any(map(self._has_letters, step.qubits)):
                continue
            if isinstance(step, Run):
                self._through_run(step)
            else:
                self._through_gate(step, index)

    def program(self) -> Program:
        """Each angle is a constant, or the `Slot` of that rotation's row in the whole program."""
        rotations, steps = gather_runs([gate for gate in reversed(self._kept) if gate])
        return replace(self._whole, rotations=rotations, steps=steps, terms=self._terms)

    def _has_letters(self, qubit: int) -> bool:
        return bool(self._x[qubit] or self._z[qubit])

    def _letters(self, qubit: int) -> tuple[int, ...]:
        """Those that the group's strings have on a qubit where it has any."""
        x, z = self._x[qubit], self._z[qubit]
        return (Z,) if not x else (X,) if not z else (Y,) if x == z else (X, Y, Z)

    def _add_generator(self, term: Term) -> None:
        bit, self._generators = 1 << self._generators, self._generators + 1
        for qubit, letter in term:
            self._x[qubit] |= bit if letter != Z else 0
            self._z[qubit] |= bit if letter != X else 0
            self.reached.add(qubit)

    def _keep(self, gate: OneQubitGate | TwoQubitGate) -> None:
        for qubit in gate.qubits:
            self._on[qubit].append(len(self._kept))
        self._kept.append(gate)

    def _through_run(self, run: Run) -> None:
        qubit, noise = run.qubit, self._whole.noise.on_qubit(run.qubit)
        for row in reversed(range(run.start, run.stop)):
            rotation = self._whole.rotations[row]
            noisy = rotation.noisy and any(noise[:3])
            if rotation.channel:
                for factor in _factors(rotation.channel, self._letters(qubit)):
                    self._add_generator(((qubit, factor),))
            elif noisy and noise.damping and Z in self._letters(qubit):
                self._add_generator(((qubit, Z),))
            if rotates := self._letters(qubit) != (rotation.axis,):
                self._add_generator(((qubit, rotation.axis),))
            if rotates or noisy or rotation.channel:
                self._keep(OneQubitGate((qubit,), rotation._replace(angle=_slot(row))))

    def _through_gate(self, gate: TwoQubitGate, index: int) -> None:
        x, z, (first, second) = self._x, self._z, gate.qubits
        if gate.name == "CNOT":
            acts = x[first] or z[second]
            x[second], z[first] = x[second] ^ x[first], z[first] ^ z[second]
        else:
            acts = x[first] or x[second]
            z[second], z[first] = z[second] ^ x[first], z[first] ^ x[second]
        seen = [qubit for qubit in gate.qubits if self._has_letters(qubit)]
        self.reached.update(seen)
        if gate.error:
            self.reached.add(~index)
            if acts or len(seen) == 2:
                self._keep(gate)
            else:  # all that is left of it is to depolarise one qubit
                kept = 1 - 16 / 15 * gate.error
                channel = (1, 0, 0, 0, 0, kept, 0, 0, 0, 0, kept, 0, 0, 0, 0, kept)
                self._keep(OneQubitGate((seen[0],), Rotation(Z, 0.0, False, channel)))
        elif acts and not self._cancels(gate):
            self._keep(gate)

    def _cancels(self, gate: TwoQubitGate) -> bool:
        """If the same gate comes straight after this one, drop that."""
        first, second = (self._on[qubit] for qubit in gate.qubits)
        if not (first and first[-1:] == second[-1:] and self._kept[first[-1]] == gate):
            return False
        self._kept[first.pop()] = None
        second.pop()
        return True


def overlapping(circuit: Circuit, noise: Noise) -> list[tuple[int, int]]:
    """The pairs of a circuit's Pauli strings whose cones meet. Any others are uncorrelated."""
    program = lower(circuit, replace(noise, readout=0.0, readout_bias=0.0), fold=False)
    terms = (program.terms[entry["column"]] for entry in program.readout)
    reached = [LightCone(program, [term]).reached for term in terms]
    return [(a, b) for a, b in combinations(range(len(reached)), 2) if reached[a] & reached[b]]


_slot = lru_cache(maxsize=2**14)(Slot)


@lru_cache(maxsize=2**12)
def _factors(channel: tuple[float, ...], letters: tuple[int, ...]) -> set[int]:
    """What a channel multiplies these letters by. The product of two letters is their XOR."""
    images = ((a, b) for a in letters for b in range(4) if abs(channel[4 * a + b]) > _ROUNDING)
    return {a ^ b for a, b in images if a != b}
