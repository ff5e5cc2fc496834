"""A PennyLane ansatz as a circuit and its angles, in the form that a `TracedHead` takes."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pennylane as qml
import torch
from torch import Tensor

from qlego_core import Circuit, QlegoError, Slot, setting
from qlego_pennylane.ansatz import Ansatz
from qlego_pennylane.bridge.gates import NAMES, Gates
from qlego_pennylane.bridge.measurements import Columns, Measurements
from qlego_pennylane.bridge.slots import Slots
from qlego_pennylane.operations import GATES

# By whether the weights change a gate, and whether the inputs do.
_READS = {(0, 0): "nothing", (1, 0): "shared", (0, 1): "sample", (1, 1): "both"}


class _Angles(Slots):
    def add(self, value: Tensor, *, vector: bool = False) -> Slot:
        if value.numel() != 1:
            raise QlegoError(f"A gate takes one angle, not the shape {tuple(value.shape)}.")
        return super().add(value.reshape(()))


def circuit_of(
    ansatz: Ansatz, qubits: int, weights: Tensor, inputs: Tensor
) -> tuple[Circuit, Sequence[Tensor]]:
    wires, angles = {wire: wire for wire in range(qubits)}, _Angles()
    try:
        with qml.QueuingManager.stop_recording():
            (tape,), _ = qml.defer_measurements(
                ansatz.record(weights, inputs, qubits), allow_postselect=False
            )
            _check_wires(tape, qubits)
            # PennyLane's own decompositions, which decide where noise falls in a run.
            gates = Gates(wires, angles, bake=True, only=GATES)(tape.operations)
            outputs = _outputs(tape, wires)
    except QlegoError as error:
        raise QlegoError(f"In {ansatz.name}: {error}") from error
    except Exception as error:
        shapes = " and ".join(map(str, ansatz.shapes.values()))
        raise QlegoError(
            f"{ansatz.name} failed on {qubits} qubits with torch weights of shape {shapes}: "
            f"{type(error).__name__}: {error}\nSee head.shape and head.arguments in "
            "`qlego describe template`."
        ) from error
    return Circuit(qubits, tuple(gates), outputs), [value for value, _ in angles.shared]


def written_gates(ansatz: Ansatz, qubits: int, inputs: int) -> list[Any]:
    """Its gates by their own names, with whether other weights or inputs change their angles."""
    random = torch.Generator().manual_seed(0)
    w, x = (torch.rand(2, n, generator=random, dtype=torch.float64) for n in (ansatz.size, inputs))
    # Tracing says why a function fails, or why its gates may not change from call to call.
    with suppress(Exception), qml.QueuingManager.stop_recording():
        tapes = [ansatz.record(w[i], x[j], qubits) for i, j in ((0, 0), (1, 0), (0, 1))]
        return [
            (
                _name(gate),
                tuple(map(int, gate.wires)),
                _READS[_differ(gate, moved), _differ(gate, refed)],
            )
            for gate, moved, refed in zip(*(_unrolled(t.operations) for t in tapes), strict=True)
        ]
    return []


def _unrolled(operations: Iterable[Any]) -> Iterator[Any]:
    """With each template replaced by its gates."""
    for operation in operations:
        if ".templates." in type(operation).__module__ and operation.has_decomposition:
            yield from _unrolled(operation.decomposition())
        elif len(operation.wires):
            yield operation


def _name(gate: Any) -> str:
    """qlego's, for the gates that are drawn as symbols. PennyLane's for all others."""
    is_symbol = not gate.data or isinstance(gate, qml.ops.Controlled)
    return str(NAMES.get(type(gate), gate.name) if is_symbol else gate.name)


def _differ(gate: Any, other: Any) -> bool:
    return not all(map(np.array_equal, gate.data, other.data))


def _check_wires(tape: Any, qubits: int) -> None:
    if outside := [wire for wire in tape.wires if wire not in range(qubits)]:
        raise QlegoError(
            f"The wire {outside[0]!r} is used, and the circuit has wires 0 to {qubits - 1}. "
            f"Use the argument `wires`, or change {setting('qubits')}."
        )


def _outputs(tape: Any, wires: dict[int, int]) -> tuple[Any, ...]:
    measured = Measurements(tape, wires)
    plain = all(isinstance(reading, Columns) for reading in measured.readings)
    if not plain or any(each.basis for each in measured.settings):
        raise QlegoError(
            "Return expectations or variances of fixed observables, probabilities of wires, "
            "or nothing to measure Z on every qubit."
        )
    return tuple(output for each in measured.settings for output in each.outputs)
