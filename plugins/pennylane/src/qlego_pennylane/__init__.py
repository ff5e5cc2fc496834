"""PennyLane's models on qlego's backends, and PennyLane heads and backends for qlego."""

from importlib import import_module
from typing import TYPE_CHECKING

from qlego_core import BlockInfo, Option, hookimpl

if TYPE_CHECKING:
    from qlego_pennylane.bridge.jit import jit as jit
    from qlego_pennylane.bridge.layer import TorchLayer as TorchLayer
else:

    def __getattr__(name: str) -> object:
        # Imported on first use, so that listing blocks never pays for PennyLane.
        if name not in __all__:
            raise AttributeError(f"module 'qlego_pennylane' has no attribute {name!r}")
        return getattr(import_module(f"qlego_pennylane.bridge.{_HOMES[name]}"), name)


__all__ = ["TorchLayer", "jit"]
_HOMES = {"TorchLayer": "layer", "jit": "jit"}

DEFAULT_TEMPLATE = "SimplifiedTwoDesign"
DEFAULT_MEMORY_GB = 4.0

_ENTANGLER = Option(
    "entangler",
    str,
    "chain",
    "The CNOTs of each layer",
    choices=("chain", "ring", "heavy-hex", "grid", "none"),
    words=("heavy-hex without *",),
)
_TEMPLATE_OPTIONS = (
    Option(
        "template",
        str,
        DEFAULT_TEMPLATE,
        "A PennyLane template's name, or a quantum function as module:function, or in Python the "
        "function itself",
    ),
    Option(
        "shape",
        str,
        None,
        "The shape of its weights, in numbers and the words layers and qubits. Without layers, "
        "it runs once, or as often as layers says (default: its own, or layers,qubits,3)",
    ),
    Option("arguments", str, None, 'Its other arguments, as JSON: {"ranges": [1, 2]}'),
)
_DEVICE_OPTIONS = (
    Option(
        "device",
        str,
        None,
        "A PennyLane device (default: default.qubit, lightning.qubit when wide, "
        "default.mixed with noise)",
    ),
    Option(
        "uncapped",
        bool,
        False,
        "Allow a device that qlego doesn't know to be a simulator, with no price and no cap",
        local=True,
    ),
)
_MEMORY = Option(
    "memory_gb",
    float,
    DEFAULT_MEMORY_GB,
    "The memory that a simulation may use, in GB",
    minimum=0.001,
    maximum=1e6,
)


@hookimpl
def qlego_heads() -> list[BlockInfo]:
    return [
        BlockInfo(
            name="vqc",
            summary="The paper's circuit: RX, RY and RZ on each qubit, then CNOTs, in each layer",
            target="qlego_pennylane.vqc:Vqc",
            api_version=1,
            options=(_ENTANGLER,),
        ),
        BlockInfo(
            name="template",
            summary="Any PennyLane template or quantum function",
            target="qlego_pennylane.template:Template",
            api_version=1,
            options=_TEMPLATE_OPTIONS,
            requires=("pennylane",),
        ),
    ]


@hookimpl
def qlego_backends() -> list[BlockInfo]:
    return [
        BlockInfo(
            name="pennylane",
            summary="Any PennyLane device, by name",
            target="qlego_pennylane.backend:PennyLane",
            api_version=1,
            options=(*_DEVICE_OPTIONS, _MEMORY),
            requires=("pennylane",),
        ),
        BlockInfo(
            name="aer",
            summary="Qiskit's Aer simulator",
            target="qlego_pennylane.aer:Aer",
            api_version=1,
            options=(_MEMORY,),
            requires=("qiskit-aer",),
        ),
    ]
