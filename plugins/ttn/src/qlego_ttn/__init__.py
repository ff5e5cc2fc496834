"""A tensor-train feature block for qlego."""

from qlego_core import BlockInfo, Option, hookimpl

MAX_BOND, MAX_WINDOW, MAX_WIDTH = 256, 32, 256

_OPTIONS = (
    Option(
        "layout",
        str,
        None,
        "Slide one short train along the input, multiply the flattened input by a tensor-train "
        "matrix, or slide a bank of motifs (default: matrix for tables, motifs for DNA unless bond "
        "is set, otherwise sliding)",
        choices=("sliding", "matrix", "motifs"),
    ),
    Option(
        "bond",
        int,
        None,
        "Bond dimension (default: 128 motifs, 16 for sliding on sequences, otherwise 8)",
        minimum=1,
        maximum=MAX_BOND,
    ),
    Option(
        "window",
        int,
        None,
        "Bases, or pixels a side, that the sliding train sees (default: 10 bases, 7 pixels)",
        minimum=2,
        maximum=MAX_WINDOW,
    ),
    Option(
        "width",
        int,
        None,
        "Features that the block learns (default: 16, or one a class)",
        minimum=1,
        maximum=MAX_WIDTH,
    ),
    Option(
        "steps",
        int,
        None,
        "Training steps (default: 800 for motifs, 600 for sliding on images, otherwise 400)",
        minimum=1,
        maximum=1_000_000,
    ),
)


@hookimpl
def qlego_feature_blocks() -> list[BlockInfo]:
    return [
        BlockInfo(
            name="ttn",
            summary="Tensor-train network, pre-trained on labels and then frozen",
            target="qlego_ttn.block:TensorTrain",
            api_version=1,
            options=_OPTIONS,
            requires=("quimb",),
        )
    ]
