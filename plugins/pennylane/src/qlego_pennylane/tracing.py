"""From a PennyLane ansatz to qlego's gates, with each angle an affine function of one slot.

The ansatz is recorded once on torch tensors, whose gradients give each angle's coefficients. It is
then recorded at other random points, where the gates must be the same and the angles as predicted.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import pennylane as qml
import torch

from qlego_core import Circuit, Gate, Pauli, QlegoError, Slot
from qlego_pennylane.ansatz import Ansatz
from qlego_pennylane.operations import GATES, Floats

MAX_GATES = 100_000

_NAMES = {operation: name for name, operation in GATES.items()}
_WITHOUT_EFFECT = (qml.GlobalPhase, qml.Identity, qml.Barrier, qml.WireCut, qml.Snapshot)
# Far enough out to meet a clip or a branch, which small angles would miss.
_PROBE_SPREADS = (0.1, 3.0, 30.0)


@dataclass(frozen=True)
class _Affine:
    """`offset` plus, for each term, its scale times the value at its position."""

    terms: dict[int, float]
    offset: float

    def at(self, values: Floats) -> float:
        return float(self.offset + sum(scale * values[k] for k, scale in self.terms.items()))


def trace(ansatz: Ansatz, encoding: Circuit) -> Circuit:
    """The encoding, then the ansatz. Its weights become shared slots, less any that it ignores."""
    random = np.random.default_rng(0)
    point = random.standard_normal(ansatz.size + encoding.sample_slots)
    with torch.enable_grad():
        leaves = torch.tensor(point, requires_grad=True)
        operations, measurements = _record(ansatz, leaves, encoding.qubits)
        forms = [_linearise(op.data[0], leaves) if op.data else None for op in operations]
    for spread in _PROBE_SPREADS:
        _verify(ansatz, operations, forms, spread * random.standard_normal(len(point)), encoding)
    used = sorted({k for form in forms if form for k in form.terms if k < ansatz.size})
    if not used:
        raise QlegoError(f"No gate of {ansatz.name} depends on its weights, so it can't learn.")
    slots = {k: Slot(index, shared=True) for index, k in enumerate(used)}
    slots |= {ansatz.size + index: Slot(index) for index in range(encoding.sample_slots)}
    gates = [
        Gate(_NAMES[type(operation)], operation.wires.labels, angle)
        for operation, form in zip(operations, forms, strict=True)
        for angle in _angles(form, slots)
    ]
    observables = tuple(_observable(ansatz, measurement) for measurement in measurements)
    return replace(encoding, gates=(*encoding.gates, *gates), observables=observables)


def _record(ansatz: Ansatz, values: Any, qubits: int) -> tuple[list[Any], list[Any]]:
    try:
        with qml.QueuingManager.stop_recording():
            tape = ansatz.record(values[: ansatz.size], values[ansatz.size :], qubits)
            operations = list(islice(_decomposed(tape.operations), MAX_GATES + 1))
    except Exception as error:
        shapes = " and ".join(map(str, ansatz.shapes.values()))
        raise QlegoError(
            f"{ansatz.name} failed on {qubits} qubits with torch weights of shape {shapes}: "
            f"{type(error).__name__}: {error}\nSee head.shape and head.arguments in "
            "`qlego describe template`."
        ) from error
    if len(operations) > MAX_GATES:
        raise QlegoError(f"{ansatz.name} has over {MAX_GATES:,} gates. Use fewer --qubits.")
    for operation in operations:
        if type(operation) not in _NAMES or any(qml.math.size(p) != 1 for p in operation.data):
            raise QlegoError(
                f"{ansatz.name} uses {operation.name}, which doesn't decompose into "
                f"{', '.join(GATES)} with one angle each. Give noise with --noise, and measure "
                "only at the end."
            )
    if outside := [wire for wire in tape.wires if wire not in range(qubits)]:
        raise QlegoError(
            f"{ansatz.name} uses the wire {outside[0]!r}, and the circuit has wires 0 to "
            f"{qubits - 1}. Use its argument `wires`, or change --qubits."
        )
    return operations, tape.measurements


def _decomposed(operations: Iterable[Any]) -> Iterator[Any]:
    for operation in operations:
        if isinstance(operation, _WITHOUT_EFFECT):
            continue
        if type(operation) in _NAMES or not operation.has_decomposition:
            yield operation
        else:
            yield from _decomposed(operation.decomposition())


def _linearise(angle: Any, leaves: torch.Tensor) -> _Affine:
    if not (isinstance(angle, torch.Tensor) and angle.requires_grad):
        return _Affine({}, float(angle))
    gradient = torch.autograd.grad(angle.sum(), leaves, retain_graph=True)[0].numpy()
    linear = _Affine({int(k): _tidy(gradient[k]) for k in np.flatnonzero(gradient)}, 0.0)
    return replace(linear, offset=_tidy(angle.item() - linear.at(leaves.detach().numpy())))


def _tidy(number: float) -> float:
    """Without rounding noise, so that every machine builds the same circuit."""
    return round(float(number), 10) + 0.0


def _verify(
    ansatz: Ansatz,
    expected: list[Any],
    forms: list[_Affine | None],
    point: Floats,
    encoding: Circuit,
) -> None:
    operations, _ = _record(ansatz, torch.tensor(point), encoding.qubits)
    if [(op.name, op.wires) for op in operations] != [(op.name, op.wires) for op in expected]:
        raise QlegoError(
            f"The gates of {ansatz.name} change with its weights, or from call to call. "
            "A head has one circuit: take out the branch, or fix the seed."
        )
    for operation, form in zip(operations, forms, strict=True):
        # A whole turn changes only the global phase.
        if form and not abs(np.sin((float(operation.data[0]) - form.at(point)) / 2)) < 1e-6:
            raise QlegoError(
                f"In {ansatz.name}, the angle of {operation.name} on wire {operation.wires[0]} is "
                "not a sum of constants times weights or inputs. For any other function, such as "
                "a weight times an input, subclass qlego_core.QuantumHead."
            )


def _angles(form: _Affine | None, slots: dict[int, Slot]) -> list[Slot | float | None]:
    """A sum of several terms becomes as many rotations about the same axis."""
    if form is None or not form.terms:
        return [form.offset if form else None]
    first, *others = (replace(slots[k], scale=scale) for k, scale in form.terms.items())
    return [replace(first, offset=form.offset), *others]


def _observable(ansatz: Ansatz, measurement: Any) -> Pauli:
    expectation = isinstance(measurement, qml.measurements.ExpectationMP)
    words = getattr(measurement.obs, "pauli_rep", None) or {}
    if not (expectation and list(words.values()) == [1] and all(words)):
        raise QlegoError(
            f"{ansatz.name} measures {measurement}. Return expectations of Pauli strings, such "
            "as qml.expval(qml.Z(0) @ qml.X(1)), or nothing to measure Z on every qubit."
        )
    (word,) = words
    return Pauli("".join(word.values()), tuple(word))
