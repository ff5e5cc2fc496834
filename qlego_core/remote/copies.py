"""Several samples' circuits side by side in one, since a device bills by the shot."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from qlego_core._util.arrays import Ints
from qlego_core.circuit import Circuit, Slot


@lru_cache(maxsize=32)
def side_by_side(circuit: Circuit, copies: int) -> Circuit:
    """Each copy has the next qubits and the next slots. `circuit` has no shared ones."""
    gates = (
        replace(
            gate,
            qubits=tuple(copy * circuit.qubits + qubit for qubit in gate.qubits),
            angle=Slot(copy * circuit.sample_slots + gate.angle.index)
            if isinstance(gate.angle, Slot)
            else gate.angle,
        )
        for copy in range(copies)
        for gate in circuit.gates
    )
    return circuit if copies == 1 else Circuit(copies * circuit.qubits, tuple(gates))


@lru_cache(maxsize=32)
def first_copy(wide: Circuit, copies: int) -> Circuit:
    if copies == 1:
        return wide
    return Circuit(wide.qubits // copies, wide.gates[: len(wide.gates) // copies])


def assign_rows(rows: int, copies: int, seed: int) -> Ints:
    """The row that each copy of each circuit runs, or -1 where the last circuit has none left.

    The order is random, so that a region's errors go with no class and with no sign of a shift.
    """
    copies = max(1, min(copies, rows))
    order = np.random.default_rng(seed).permutation(rows) if copies > 1 else np.arange(rows)
    return np.pad(order, (0, -rows % copies), constant_values=-1).reshape(-1, copies)
