"""Quantum-dot scans for qlego: readers, generated diagrams, and a network pre-trained on them."""

from qlego_core import BlockInfo, DatasetInfo, Option, ReaderInfo, hookimpl

MIXED, VARIED = "quantum-dots-mixed", "quantum-dots-varied"
STEPS = 4000
TEXT_ENDINGS = (".dat", ".csv", ".tsv", ".txt")

_STEPS = Option(
    "steps",
    int,
    None,
    f"Pre-training steps (default: {STEPS}, or one a sample where there are fewer)",
    minimum=1,
    maximum=1_000_000,
)


@hookimpl
def qlego_feature_blocks() -> list[BlockInfo]:
    return [
        BlockInfo(
            name="dotnet",
            summary="Small CNN for charge stability diagrams, pre-trained on generated ones",
            target="qlego_dots.block:DotNet",
            api_version=1,
            options=(_STEPS,),
            inputs=("image",),
        )
    ]


@hookimpl
def qlego_data() -> list[ReaderInfo | DatasetInfo]:
    return [
        DatasetInfo(name=MIXED, target="qlego_dots.varied:mixed", api_version=1, generated=True),
        DatasetInfo(name=VARIED, target="qlego_dots.varied:varied", api_version=1, generated=True),
        ReaderInfo(
            name="scan",
            target="qlego_dots.scans.reading:read_one",
            api_version=1,
            endings=(*TEXT_ENDINGS, ".db", ".nc", ".nc4", ".h5", ".hdf5"),
            kind="image",
            one_sample=True,
            claims="qlego_dots.scans.reading:holds_one",
            takes_columns=True,
        ),
        ReaderInfo(
            name="qcodes-runs",
            target="qlego_dots.scans.reading:read_several",
            api_version=1,
            endings=(".db",),
            kind="image",
            claims="qlego_dots.scans.reading:holds_several",
            takes_columns=True,
        ),
    ]
