"""Derivatives for backends that only run circuits: parameter-shift and SPSA.

Both move the angle of each gate, not of each slot, so a slot may feed several gates. Values and
shifted rows go in one request, which is one submission to a device.
"""

from dataclasses import replace

import numpy as np

from qlego_core._util.arrays import Floats, Ints
from qlego_core.protocols.backend import Backend, Pullback, Request

SPSA_STEP = 0.1


def parameter_shift(backend: Backend, request: Request, columns: Ints) -> tuple[Floats, Pullback]:
    """The paper's Eqs. 16 and 17: half the difference at ±π/2, for each angle."""
    steps = np.eye(len(request.circuit.slots))[columns]
    values, differences = _run_around(backend, request, np.pi / 2 * steps[None])

    def pullback(cotangent: Floats) -> tuple[Floats, Floats]:
        return _to_slots(request, columns, np.einsum("bko,bo->bk", differences, cotangent) / 2)

    return values, pullback


def spsa(backend: Backend, request: Request, columns: Ints) -> tuple[Floats, Pullback]:
    """One random direction for each sample, so that a batch averages over as many."""
    samples = len(request.per_sample)
    signs = np.random.default_rng(request.seed).choice([-1.0, 1.0], (samples, len(columns)))
    steps = np.zeros((samples, 1, len(request.circuit.slots)))
    steps[:, 0, columns] = SPSA_STEP * signs
    values, differences = _run_around(backend, request, steps)

    def pullback(cotangent: Floats) -> tuple[Floats, Floats]:
        slope = np.einsum("bo,bo->b", differences[:, 0], cotangent) / (2 * SPSA_STEP)
        return _to_slots(request, columns, slope[:, None] * signs)

    return values, pullback


SHIFT_RULES = {"parameter-shift": parameter_shift, "spsa": spsa}


def _run_around(backend: Backend, request: Request, steps: Floats) -> tuple[Floats, Floats]:
    """The values, and f(θ + step) - f(θ - step) for `steps` of shape (batch or 1, k, angles)."""
    angles = request.angles()[:, None, :]
    rows = np.concatenate([angles, angles + steps, angles - steps], axis=1)
    samples, each, width = rows.shape
    shifted = replace(
        request,
        circuit=request.circuit.unshared,
        per_sample=rows.reshape(samples * each, width).astype(request.per_sample.dtype),
        shared=request.shared[:0],
    )
    results = np.asarray(backend.run(shifted)).reshape(samples, each, -1)
    ahead, behind = np.split(results[:, 1:], 2, axis=1)
    return results[:, 0], ahead - behind


def _to_slots(request: Request, columns: Ints, by_angle: Floats) -> tuple[Floats, Floats]:
    every = np.zeros((len(by_angle), len(request.circuit.slots)))
    every[:, columns] = by_angle
    return request.slot_gradients(every)
