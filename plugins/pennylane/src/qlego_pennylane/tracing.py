"""A PennyLane ansatz as a circuit and its angles, in the form that a `TracedHead` takes."""

from collections.abc import Sequence
from typing import Any

import pennylane as qml
from torch import Tensor

from qlego_core import Circuit, QlegoError, Slot, setting
from qlego_pennylane.ansatz import Ansatz
from qlego_pennylane.bridge.gates import Gates
from qlego_pennylane.bridge.measurements import Columns, Measurements
from qlego_pennylane.bridge.slots import Slots
from qlego_pennylane.operations import GATES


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
