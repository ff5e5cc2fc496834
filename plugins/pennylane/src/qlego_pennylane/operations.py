"""qlego's circuits and noise as PennyLane operations."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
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

    letters: dict[int, str]
    columns: list[int]


def settings(circuit: Circuit) -> list[Setting]:
    return [
        Setting({q: basis[q] for c in columns for q in circuit.observables[c].qubits}, columns)
        for basis, columns in circuit.bases().items()
    ]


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
            yield qml.QubitChannel(Noise.kraus("two_qubit", probability), wires=gate.qubits)


def _readout(noise: Noise, setting: Setting) -> Iterator[Any]:
    for qubit, letter in setting.letters.items():
        if letter != "Z":
            yield qml.RY(-np.pi / 2, qubit) if letter == "X" else qml.RX(np.pi / 2, qubit)
        here = noise.on_qubit(qubit)
        if here.readout or here.readout_bias:
            yield qml.QubitChannel(noise.readout_kraus(qubit), wires=qubit)
