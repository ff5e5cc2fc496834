"""Ordering a program's steps so that few qubits are alive at once."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from qlego_core.simulator.operations import TwoQubitGate
from qlego_core.simulator.program import Program, Run


class Mix(NamedTuple):
    """A run, which may be empty, and perhaps a gate between its qubit and another."""

    run: Run
    gate: TwoQubitGate | None = None


class Leave(NamedTuple):
    """A qubit's last run, after which it is measured and traced out."""

    run: Run


def moves(program: Program) -> Iterator[Mix | Leave]:
    """Every step, with each qubit's first move as late as can be and its last as early."""
    gates: list[tuple[TwoQubitGate, list[Run]]] = []
    waiting: dict[int, Run] = {}
    for step in program.steps:
        if isinstance(step, Run):
            waiting[step.qubit] = step
        else:
            gates.append((step, [waiting.pop(qubit, Run(qubit, 0, 0)) for qubit in step.qubits]))
    remaining = Counter(qubit for gate, _ in gates for qubit in gate.qubits)
    for qubit in program.qubits:
        if not remaining[qubit]:
            yield from (Mix(waiting.get(qubit, Run(qubit, 0, 0))), Leave(Run(qubit, 0, 0)))
    entered: set[int] = set()
    for index in _narrow_order([gate for gate, _ in gates]):
        gate, runs = gates[index]
        # A gate takes one run along; a second run, or a second new qubit, needs its own move.
        needed = [run for run in runs if run.stop > run.start or run.qubit not in entered]
        yield from map(Mix, needed[:-1])
        yield Mix((needed or runs)[-1], gate)
        entered.update(gate.qubits)
        remaining.subtract(gate.qubits)
        for qubit in gate.qubits:
            if not remaining[qubit]:
                yield Leave(waiting.get(qubit, Run(qubit, 0, 0)))


def _narrow_order(gates: list[TwoQubitGate]) -> Iterator[int]:
    """Greedily finish whichever qubit needs the fewest new qubits to enter."""
    cones: list[int] = []  # for each gate, the qubits in its past, as bits
    parents: list[list[int]] = []
    latest: dict[int, int] = {}
    reach: dict[int, int] = defaultdict(int)
    for index, gate in enumerate(gates):
        first, second = gate.qubits
        parents.append([latest[qubit] for qubit in gate.qubits if qubit in latest])
        cones.append(reach[first] | reach[second] | 1 << first | 1 << second)
        latest[first] = latest[second] = index
        reach[first] = reach[second] = cones[index]
    entered, done = 0, set[int]()

    def newcomers(index: int) -> tuple[int, int]:
        return (cones[index] & ~entered).bit_count(), index

    goals = set(latest.values())
    while goals:
        stack, past = [min(goals, key=newcomers)], []
        while stack:
            if (index := stack.pop()) not in done:
                done.add(index)
                past.append(index)
                stack += parents[index]
        yield from sorted(past, key=newcomers)
        entered |= cones[past[0]]
        goals -= done
