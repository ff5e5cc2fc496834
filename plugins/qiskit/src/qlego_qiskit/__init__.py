"""Qiskit's models on qlego's backends, and a head that reads OpenQASM 3."""

from typing import TYPE_CHECKING

from qlego_core import BlockInfo, Option, hookimpl

if TYPE_CHECKING:
    from qlego_qiskit.layer import TorchLayer as TorchLayer
else:

    def __getattr__(name: str) -> object:
        # Imported on first use, so that listing blocks never pays for Qiskit.
        if name != "TorchLayer":
            raise AttributeError(f"module 'qlego_qiskit' has no attribute {name!r}")
        from qlego_qiskit.layer import TorchLayer

        return TorchLayer


__all__ = ["TorchLayer"]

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
