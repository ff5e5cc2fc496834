"""The built-in blocks, declared through the same hooks as any plugin's."""

from qlego_core.blocks.heads import AUTO, DRESSED, KERNEL, entangler
from qlego_core.data.records import qlego_data as qlego_data
from qlego_core.registry.hookspecs import hookimpl
from qlego_core.registry.records import BlockInfo, Option
from qlego_core.simulator.record import SIM

_SQUASH = Option("squash", str, "sigmoid", "φ in the paper's Eq. 3", choices=("sigmoid", "tanh"))


@hookimpl
def qlego_feature_blocks() -> list[BlockInfo]:
    return [
        BlockInfo(
            name="raw",
            summary="The samples themselves, flattened: the paper's standalone VQC",
            target="qlego_core.blocks.raw:Raw",
            api_version=1,
        )
    ]


@hookimpl
def qlego_encoders() -> list[BlockInfo]:
    return [
        BlockInfo(
            name="tpe",
            summary="Tensor-product encoder: RY(π/2 · φ(x)), one feature a qubit",
            target="qlego_core.blocks.encoders:TensorProduct",
            api_version=1,
            options=(_SQUASH,),
        ),
        BlockInfo(
            name="angle",
            summary="RY(scale · x), one feature a qubit, with nothing squashed",
            target="qlego_core.blocks.angle:Angle",
            api_version=1,
            options=(
                Option("scale", float, 1.0, "Radians for a standard deviation", minimum=1e-4),
            ),
        ),
        BlockInfo(
            name="dense",
            summary="Two features a qubit, as its polar angle and its phase",
            target="qlego_core.blocks.encoders:Dense",
            api_version=1,
            options=(_SQUASH,),
        ),
        BlockInfo(
            name="iqp",
            summary="IQP feature map: H, RZ(x) on each qubit, and RZZ(x · x') on pairs",
            target="qlego_core.blocks.encoders:Iqp",
            api_version=1,
            options=(
                Option("scale", float, 0.5, "Multiplies the standardised features"),
                Option("pairs", str, "chain", "Where RZZ acts", choices=("chain", "ring", "all")),
                Option("repeats", int, 1, "How many times it is applied", minimum=1, maximum=100),
            ),
        ),
        BlockInfo(
            name="amplitude",
            summary="2^qubits features as the state's amplitudes",
            target="qlego_core.blocks.encoders:Amplitude",
            api_version=1,
            options=(
                Option("offset", float, 3.0, "Added to half the features, so x and -x differ"),
            ),
        ),
    ]


@hookimpl
def qlego_heads() -> list[BlockInfo]:
    hidden = Option(
        "hidden", int, None, "Hidden units (default: to match the quantum head)", minimum=1
    )
    return [
        BlockInfo(
            name="reupload",
            summary="Data re-uploading circuit, with a trained scale and bias for each upload",
            target="qlego_core.blocks.reupload:Reupload",
            api_version=1,
            options=(entangler("chain", "CNOTs"),),
        ),
        DRESSED,
        KERNEL,
        AUTO,
        BlockInfo(
            name="qcnn",
            summary="Quantum convolutional network: convolutions of neighbours, and pooling",
            target="qlego_core.blocks.qcnn:Qcnn",
            api_version=1,
            options=(
                Option("outputs", int, None, "Qubits read, last first (default: all)", minimum=1),
                Option("tied", bool, True, "Whether a convolution's pairs share their weights"),
            ),
        ),
        BlockInfo(
            name="linear",
            summary="Classical control: one linear layer",
            target="qlego_core.blocks.classical:Linear",
            api_version=1,
        ),
        BlockInfo(
            name="mlp",
            summary="Classical control: one hidden layer, sized to the quantum head",
            target="qlego_core.blocks.classical:Mlp",
            api_version=1,
            options=(hidden,),
        ),
    ]


@hookimpl
def qlego_backends() -> list[BlockInfo]:
    return [SIM]
