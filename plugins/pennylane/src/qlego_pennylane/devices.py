"""What is known of PennyLane's devices, and making one."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from importlib import metadata
from inspect import signature
from typing import Any, Literal

import numpy as np
import pennylane as qml

from qlego_core import QlegoError, setting


@dataclass(frozen=True)
class Traits:
    """`state` is what it holds for each sample, where that can be forecast.

    `shots` and `exact` say whether it samples, and whether it gives exact values.
    """

    state: Literal["vector", "density"] | None = "vector"
    gradient: Literal["backprop", "adjoint"] | None = None
    shots: bool = True
    exact: bool = True


SIMULATORS = {
    "default.qubit": Traits(gradient="backprop"),
    "default.mixed": Traits("density", "backprop"),
    "default.tensor": Traits(None, shots=False),
    "reference.qubit": Traits("density"),
    "lightning.qubit": Traits(gradient="adjoint"),
    "lightning.gpu": Traits(None, "adjoint"),
    "lightning.kokkos": Traits(None, "adjoint"),
    "lightning.tensor": Traits(None),
    "braket.local.qubit": Traits(),
    "qiskit.aer": Traits(exact=False),
    "qiskit.basicsim": Traits(exact=False),
}
UNKNOWN = Traits(None)

_ELSEWHERE = {
    "qiskit.remote": ("is billed, and only qlego's own backend prices and caps its jobs", "heron"),
    "braket.aws.": ("is billed, and only qlego's own backend prices and caps its jobs", "braket"),
    "qiskit.basicaer": ("was removed from Qiskit", "aer"),
    "null.qubit": ("computes nothing and returns zeros", "sim"),
}


def check_device(name: str, *, uncapped: bool) -> None:
    """Refuse a device by its name alone, before anything of it is imported."""
    for start, (reason, backend) in _ELSEWHERE.items():
        if name.startswith(start):
            raise QlegoError(
                f"The PennyLane device {name} {reason}. Use {setting('backend', backend)}."
            )
    installed = metadata.entry_points(group="pennylane.plugins").names
    if name not in installed and name.startswith("qiskit.") and name in SIMULATORS:
        raise QlegoError(
            f"The PennyLane device {name} needs pennylane-qiskit. Install this plugin with its "
            f"extra qiskit, or use {setting('backend', 'aer')}."
        )
    if name not in installed:
        hint = "".join(f" Did you mean {near!r}?" for near in get_close_matches(name, installed, 1))
        simulators = ", ".join(sorted(installed & SIMULATORS.keys()))
        raise QlegoError(
            f"No PennyLane device {name!r} is installed.{hint} Simulators: {simulators}."
        )
    if name not in SIMULATORS and not uncapped:
        raise QlegoError(
            f"qlego doesn't know whether the PennyLane device {name} is billed, and can't price "
            f"or cap its jobs. To run on it all the same, add {setting('backend.uncapped', True)}."
        )


@contextmanager
def seeded_device(name: str, qubits: int, seed: int) -> Iterator[Any]:
    """The device. Older ones sample from numpy's global generator, which is put back afterwards."""
    state = np.random.get_state()
    np.random.seed(seed)
    try:
        takes = signature(qml.plugin_devices[name].load()).parameters
        seeding = {"seed": seed} if "seed" in takes else {}
        if name.startswith("qiskit."):
            seeding = {"seed_simulator": seed}
        yield qml.device(name, wires=qubits, **seeding)
    except (qml.exceptions.DeviceError, ImportError) as error:
        raise QlegoError(f"The PennyLane device {name} can't run this circuit: {error}") from error
    finally:
        np.random.set_state(state)
