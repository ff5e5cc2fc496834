"""qlego's circuits and noise as PennyLane operations."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np
import pennylane as qml
from numpy.typing import NDArray

from qlego_core import Circuit, Noise, Slot

Floats = NDArray[np.floating[Any]]

GATES = {
    "RX": qml.RX,
    "RY": qml.RY,
    "RZ": qml.RZ,
    "H": qml.Hadamard,
    "S": qml.S,
    "X": qml.PauliX,
    "CNOT": qml.CNOT,
    "CZ": qml.CZ,
}


@dataclass
class Setting:
    """Observables that one measurement gives: their columns, and the letter read on each qubit."""

    letters: dict[int, str] = field(default_factory=dict)
    columns: list[int] = field(default_factory=list)


def settings(circuit: Circuit) -> list[Setting]:
    found: list[Setting] = []
    for column, observable in enumerate(circuit.observables):
        letters = dict(zip(observable.qubits, observable.letters, strict=True))
        fitting = (s for s in found if s.letters | letters == letters | s.letters)
        if (setting := next(fitting, None)) is None:
            found.append(setting := Setting())
        setting.letters |= letters
        setting.columns.append(column)
    return found


def operations(
    circuit: Circuit, angles: Iterable[Any], noise: Noise, setting: Setting
) -> list[Any]:
    """The noisy circuit, after which each of the setting's observables is a product of Zs.

    `angles` has one entry for each gate with a slot: whatever PennyLane takes as a parameter.
    """
    # A caller may be inside a QNode of their own, which must not record these.
    with qml.QueuingManager.stop_recording():
        return [*_gates(circuit, iter(angles), noise), *_readout(noise, setting)]


def _gates(circuit: Circuit, angles: Iterator[Any], noise: Noise) -> Iterator[Any]:
    for gate in circuit.gates:
        angle = next(angles) if isinstance(gate.angle, Slot) else gate.angle
        yield GATES[gate.name](*(() if angle is None else (angle,)), wires=gate.qubits)
        if len(gate.qubits) == 1:
            here = noise.on_qubit(*gate.qubits)
            channels = (
                (qml.DepolarizingChannel, here.depolarizing),
                (qml.PhaseFlip, here.dephasing),
                (qml.AmplitudeDamping, here.damping),
            )
            yield from (channel(p, wires=gate.qubits) for channel, p in channels if p)
        elif probability := noise.on_pair(*gate.qubits):
            yield qml.QubitChannel(_two_qubit_kraus(probability), wires=gate.qubits)


def _readout(noise: Noise, setting: Setting) -> Iterator[Any]:
    for qubit, letter in setting.letters.items():
        if letter != "Z":
            yield qml.RY(-np.pi / 2, qubit) if letter == "X" else qml.RX(np.pi / 2, qubit)
        here = noise.on_qubit(qubit)
        if here.readout or here.readout_bias:
            up, down = here.readout - here.readout_bias, here.readout + here.readout_bias
            flips = [[[1 - up, 0], [0, 1 - down]], [[0, 0], [up, 0]], [[0, down], [0, 0]]]
            yield qml.QubitChannel(list(np.sqrt(np.array(flips, complex))), wires=qubit)


def _two_qubit_kraus(probability: float) -> list[Any]:
    paulis = [letter.compute_matrix() for letter in (qml.Identity, qml.X, qml.Y, qml.Z)]
    chances = [1 - probability, *15 * [probability / 15]]
    pairs = zip(chances, product(paulis, repeat=2), strict=True)
    return [np.sqrt(chance) * np.kron(*pair).astype(complex) for chance, pair in pairs]
