"""Qiskit's models on qlego's backends, and a head that reads OpenQASM 3."""

from importlib import import_module
from typing import TYPE_CHECKING

from qlego_core import BlockInfo, Option, hookimpl

_HOMES = {
    "Estimator": "estimator",
    "Sampler": "sampler",
    "TorchConnector": "connector",
    "TorchLayer": "layer",
}

if TYPE_CHECKING:
    from qlego_qiskit.connector import TorchConnector as TorchConnector
    from qlego_qiskit.estimator import Estimator as Estimator
    from qlego_qiskit.layer import TorchLayer as TorchLayer
    from qlego_qiskit.sampler import Sampler as Sampler
else:

    def __getattr__(name: str) -> object:
        # Imported on first use, so that listing blocks never pays for Qiskit.
        if name not in _HOMES:
            raise AttributeError(f"module 'qlego_qiskit' has no attribute {name!r}")
        return getattr(import_module(f"qlego_qiskit.{_HOMES[name]}"), name)


__all__ = ["Estimator", "Sampler", "TorchConnector", "TorchLayer"]

DEFAULT_INPUTS = "x"


@hookimpl
def qlego_heads() -> list[BlockInfo]:
    return [
        BlockInfo(
            name="qasm",
            summary="A circuit from an OpenQASM 3 file, whose inputs are its weights",
            target="qlego_qiskit.head:Qasm",
            api_version=1,
            options=(
                Option("file", str, None, "The program (default: RY on each qubit, then CNOTs)"),
                Option(
                    "inputs",
                    str,
                    DEFAULT_INPUTS,
                    "Inputs with this name and a number, such as x0, are the encoder's angles",
                ),
            ),
            requires=("qiskit", "qiskit-qasm3-import"),
        )
    ]
