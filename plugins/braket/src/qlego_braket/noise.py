"""Noise that no instruction carries: a simulator's readout error, and a QPU's calibration."""

from collections import defaultdict
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qlego_core import Noise

# An average gate infidelity e is a Pauli error with probability e (d + 1) / d in dimension d.
_PAULI_PER_INFIDELITY = {"depolarizing": 3 / 2, "two_qubit": 5 / 4, "readout": 1.0}
_WHOLE_DEVICE = {
    "singleQubitFidelity": "depolarizing",
    "twoQubitGateFidelity": "two_qubit",
    "readoutFidelity": "readout",
}


def misread(bits: NDArray[Any], noise: Noise, random: np.random.Generator) -> NDArray[Any]:
    """(shots, qubits) of bits, each flipped as `noise.readout` and its bias say."""
    flip, bias = np.asarray(noise.readout), np.asarray(noise.readout_bias)
    if not flip.any():
        return bits
    flipped: NDArray[Any] = bits ^ (random.random(bits.shape) < flip + np.where(bits, bias, -bias))
    return flipped


def median_noise(standardized: dict[str, Any]) -> Noise:
    """The typical errors in a QPU's standardized properties.

    Braket's compiler chooses the qubits after a task is sent, so no one qubit's figures apply.
    Superconducting devices list fidelities by qubit and coupler, and ion traps for the whole.
    """
    fidelities: dict[str, list[float]] = defaultdict(list)
    biases = []
    for qubit in (standardized.get("oneQubitProperties") or {}).values():
        listed = {
            (entry.get("fidelityType") or {}).get("name", ""): entry["fidelity"]
            for entry in qubit["oneQubitFidelity"]
        }
        fidelities["depolarizing"] += [f for name, f in listed.items() if "BENCHMARK" in name][:1]
        fidelities["readout"] += [f for name, f in listed.items() if name == "READOUT"]
        if "READOUT_ERROR_1_TO_0" in listed:
            biases.append((listed["READOUT_ERROR_1_TO_0"] - listed["READOUT_ERROR_0_TO_1"]) / 2)
    for coupler in (standardized.get("twoQubitProperties") or {}).values():
        # IQM also lists a whole Clifford's fidelity, which is below that of its one native gate.
        listed_gates = sorted(entry["fidelity"] for entry in coupler["twoQubitGateFidelity"])
        fidelities["two_qubit"] += listed_gates[-1:]
    for field, channel in _WHOLE_DEVICE.items():
        fidelities[channel] += [entry["fidelity"] for entry in standardized.get(field) or ()]
    errors = {
        channel: min(1.0, (1 - median(values)) * _PAULI_PER_INFIDELITY[channel])
        for channel, values in fidelities.items()
        if values
    }
    # The two medians may be those of different qubits.
    most = min(errors.get("readout", 0.0), 1 - errors.get("readout", 0.0))
    return Noise(**errors, readout_bias=float(np.clip(median(biases or [0.0]), -most, most)))
