"""The built-in blocks, declared through the same hooks as any plugin's."""

from typing import Any

from qlego_core.data.records import qlego_data as qlego_data
from qlego_core.registry.hookspecs import hookimpl
from qlego_core.registry.records import BlockInfo, Option
from qlego_core.simulator.record import SIM


def _entangler(default: str, gates: str) -> Option:
    choices, words = ("chain", "ring", "heavy-hex", "grid", "none"), ("heavy-hex without *",)
    summary = f"The {gates} of each layer"
    return Option("entangler", str, default, summary, choices=choices, words=words)


def _chosen(name: str, kind: type, summary: str, **limits: Any) -> Option:
    return Option(name, kind, None, f"{summary} (default: chosen on left-out samples)", **limits)


def _size(name: str, summary: str, most: int | None = None, least: int = 1) -> Option:
    return Option(name, int, None, summary, minimum=least, maximum=most)


_SQUASH = Option("squash", str, "sigmoid", "φ in the paper's Eq. 3", choices=("sigmoid", "tanh"))
_OPTIONS = {
    "tpe": [_SQUASH],
    "dense": [_SQUASH],
    "angle": [Option("scale", float, 1.0, "Radians for a standard deviation", minimum=1e-4)],
    "iqp": [
        Option("scale", float, 0.5, "Multiplies the standardised features"),
        Option("pairs", str, "chain", "Where RZZ acts", choices=("chain", "ring", "all")),
        Option("repeats", int, 1, "How many times it is applied", minimum=1, maximum=100),
    ],
    "amplitude": [Option("offset", float, 3.0, "Added to half the features, so x and -x differ")],
    "reupload": [_entangler("chain", "CNOTs")],
    "dressed": [
        _size("inputs", "Features (default: a table's columns)", 4096),
        Option("activation", str, "none", "After the first layer", choices=("none", "tanh")),
        _entangler("chain", "CZs"),
    ],
    "kernel": [
        Option("kernel", str, "projected", "What is measured", choices=("projected", "fidelity")),
        _chosen("bandwidth", float, "The features' scale", minimum=1e-4, maximum=100),
        _chosen("width", float, "Of the profile, in typical distances", minimum=1e-3),
        _chosen(
            "profile",
            str,
            "How the projected kernel falls with distance",
            choices=("gaussian", "matern"),
        ),
        _chosen("regularisation", float, "The ridge, or 1/2C", minimum=1e-9),
        _chosen("warp", bool, "Make each feature normal by its ranks"),
        _chosen("whiten", float, "How far to decorrelate", minimum=0, maximum=1),
        Option("align", int, 0, "Steps that train each feature's scale", minimum=0, maximum=1000),
        _size(
            "landmarks",
            "Past so many samples, the low-rank form (default: 2,000; 100 for measured fidelity)",
            10_000,
            2,
        ),
        _size("members", "The best kernels, to average (default: 8 where cheap, or else 1)", 64),
        _entangler("none", "CZs"),
    ],
    "qcnn": [
        _size("outputs", "Qubits read, last first (default: all)"),
        Option("tied", bool, True, "Whether a convolution's pairs share their weights"),
    ],
    "mlp": [_size("hidden", "Hidden units (default: to match the quantum head)")],
}


def _block(name: str, target: str, summary: str) -> BlockInfo:
    target, options = f"qlego_core.blocks.{target}", tuple(_OPTIONS.get(name, ()))
    return BlockInfo(name=name, summary=summary, target=target, api_version=1, options=options)


@hookimpl
def qlego_feature_blocks() -> list[BlockInfo]:
    summary = "The samples themselves, flattened: the paper's standalone VQC"
    return [_block("raw", "raw:Raw", summary)]


@hookimpl
def qlego_encoders() -> list[BlockInfo]:
    return [
        _block(
            "tpe",
            "encoders:TensorProduct",
            "Tensor-product encoder: RY(π/2 · φ(x)), one feature a qubit",
        ),
        _block("angle", "angle:Angle", "RY(scale · x), one feature a qubit, with nothing squashed"),
        _block("dense", "encoders:Dense", "Two features a qubit, as its polar angle and its phase"),
        _block(
            "iqp", "encoders:Iqp", "IQP feature map: H, RZ(x) on each qubit, RZZ(x · x') on pairs"
        ),
        _block("amplitude", "encoders:Amplitude", "2^qubits features as the state's amplitudes"),
    ]


@hookimpl
def qlego_heads() -> list[BlockInfo]:
    return [
        _block(
            "reupload",
            "reupload:Reupload",
            "Data re-uploading circuit, with a trained scale and bias for each upload",
        ),
        _block(
            "dressed",
            "dressed:Dressed",
            "A circuit between two trained linear layers, which count as classical",
        ),
        _block(
            "kernel",
            "kernel.head:QuantumKernel",
            "A projected or fidelity quantum kernel over the encoder's states, fitted by solving",
        ),
        _block("auto", "auto:Auto", "The quantum head that does best in cross-validation"),
        _block("qcnn", "qcnn:Qcnn", "Quantum convolutional network: convolutions, and pooling"),
        _block("linear", "classical:Linear", "Classical control: one linear layer"),
        _block(
            "mlp", "classical:Mlp", "Classical control: one hidden layer, sized to the quantum head"
        ),
    ]


@hookimpl
def qlego_backends() -> list[BlockInfo]:
    return [SIM]
