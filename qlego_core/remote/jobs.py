"""From a request to a device's jobs. A device bills by the shot, so rows may share a circuit."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

import numpy as np

from qlego_core._util.arrays import Ints
from qlego_core.circuit import Circuit, Slot
from qlego_core.circuit.noise import Noise
from qlego_core.protocols.backend import Request
from qlego_core.remote.device import Device
from qlego_core.remote.pricing import rows_per_job
from qlego_core.remote.service import Job


@lru_cache(maxsize=32)
def as_sent(circuit: Circuit) -> Circuit:
    """The one form of a circuit that a device compiles, whatever is shifted or observed."""
    return Circuit(circuit.qubits, circuit.unshared.gates)


@lru_cache(maxsize=32)
def _side_by_side(circuit: Circuit, copies: int) -> Circuit:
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


def blank_job(circuit: Circuit, copies: int, scale: int) -> Job:
    """The form of a job, with no rows."""
    wide = _side_by_side(as_sent(circuit), copies)
    return Job(
        circuit=wide,
        basis="Z" * wide.qubits,
        angles=np.empty((0, wide.sample_slots)),
        shots=1,
        noise=Noise(),
        seed=1,
        copies=copies,
        scale=scale,
    )


def split(request: Request, devices: Mapping[int, Device], copies: int) -> list[tuple[Ints, Job]]:
    """Jobs for each scale, within its device's limits, each with the rows that its copies run."""
    assert request.shots is not None
    assigned = assign_rows(len(request.per_sample), copies, request.seed)
    # A copy with no row of its own repeats the last, and its bits are dropped.
    angles = request.angles()[assigned].reshape(len(assigned), -1)
    pieces = [
        (scale, basis, slice(start, start + size))
        for scale, device in devices.items()
        for size in [rows_per_job(device, request.shots)]
        for basis in request.circuit.bases()
        for start in range(0, len(angles), size)
    ]
    # Jobs with equal rows still get shots of their own, because their seeds differ.
    seeds = np.random.SeedSequence(request.seed).generate_state(len(pieces)) % (2**31 - 1) + 1
    form = replace(blank_job(request.circuit, copies, 1), shots=request.shots, noise=request.noise)
    return [
        (
            assigned[rows],
            replace(form, basis=basis * copies, angles=angles[rows], seed=seed, scale=k),
        )
        for (k, basis, rows), seed in zip(pieces, seeds.tolist(), strict=True)
    ]


def assign_rows(rows: int, copies: int, seed: int) -> Ints:
    """The row that each copy of each circuit runs, or -1 where the last circuit has none left.

    The order is random, so that a region's errors go with no class and with no sign of a shift.
    """
    copies = max(1, min(copies, rows))
    order = np.random.default_rng(seed).permutation(rows) if copies > 1 else np.arange(rows)
    return np.pad(order, (0, -rows % copies), constant_values=-1).reshape(-1, copies)
