"""From a request to a device's jobs, and from their bits back to its rows."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache

import numpy as np

from qlego_core._util.arrays import Ints
from qlego_core.circuit import Circuit
from qlego_core.circuit.noise import Noise
from qlego_core.protocols.backend import Request
from qlego_core.remote.copies import assign_rows, side_by_side
from qlego_core.remote.dispatch import JobBits
from qlego_core.remote.extrapolation import Mitigation
from qlego_core.remote.measuring import Part, to_read
from qlego_core.remote.observables import expectations, strings_of
from qlego_core.remote.pricing import rows_per_job
from qlego_core.remote.service import Device, Job


@lru_cache(maxsize=32)
def as_sent(circuit: Circuit) -> Circuit:
    """The one form of a circuit that a device compiles, whatever is shifted or observed."""
    return Circuit(circuit.qubits, circuit.unshared.gates)


def blank_job(circuit: Circuit, copies: int, scale: int) -> Job:
    """The form of a job, with no rows."""
    wide = side_by_side(as_sent(circuit), copies)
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


def parts_of(
    circuit: Circuit, job: Job, assigned: Ints, piece: JobBits, mitigation: Mitigation, groups: int
) -> Iterator[Part]:
    """Each copy's values, from its own bits and with its own readout calibration."""
    width, strings = circuit.qubits, strings_of(circuit)
    columns = circuit.bases()[job.basis[:width]]
    read = to_read([strings[column] for column in columns], mitigation)
    for copy, rows in enumerate(assigned[piece.rows].T):
        own = slice(copy * width, (copy + 1) * width)
        bits = [shots[:, own] for shots, row in zip(piece.bits, rows, strict=True) if row >= 0]
        if bits:
            values = expectations(bits, read, groups)
            yield Part(job.scale, rows[rows >= 0], columns, values, piece.readout[own])
