"""The records of the heads that bring settings of their own: dressed, kernel and auto."""

from qlego_core.registry.records import BlockInfo, Option

_CHOSEN = "(default: chosen on left-out samples)"


def entangler(default: str, gates: str) -> Option:
    choices, words = ("chain", "ring", "heavy-hex", "grid", "none"), ("heavy-hex without *",)
    summary = f"The {gates} of each layer"
    return Option("entangler", str, default, summary, choices=choices, words=words)


DRESSED = BlockInfo(
    name="dressed",
    summary="A circuit between two trained linear layers, which count as classical",
    target="qlego_core.blocks.dressed:Dressed",
    api_version=1,
    options=(
        Option(
            "inputs", int, None, "Features (default: a table's columns)", minimum=1, maximum=4096
        ),
        Option("activation", str, "none", "After the first layer", choices=("none", "tanh")),
        entangler("chain", "CZs"),
    ),
)

KERNEL = BlockInfo(
    name="kernel",
    summary="A projected or fidelity quantum kernel over the encoder's states, fitted by solving",
    target="qlego_core.blocks.kernel.head:QuantumKernel",
    api_version=1,
    options=(
        Option("kernel", str, "projected", "What is measured", choices=("projected", "fidelity")),
        Option(
            "bandwidth", float, None, f"The features' scale {_CHOSEN}", minimum=1e-4, maximum=100
        ),
        Option(
            "width", float, None, f"Of the profile, in typical distances {_CHOSEN}", minimum=1e-3
        ),
        Option(
            "profile",
            str,
            None,
            f"How the projected kernel falls with distance {_CHOSEN}",
            choices=("gaussian", "matern"),
        ),
        Option("regularisation", float, None, f"The ridge, or 1/2C {_CHOSEN}", minimum=1e-9),
        Option("warp", bool, None, f"Make each feature normal by its ranks {_CHOSEN}"),
        Option("whiten", float, None, f"How far to decorrelate {_CHOSEN}", minimum=0, maximum=1),
        Option(
            "align", int, 0, "Steps that train a scale for each feature", minimum=0, maximum=1000
        ),
        Option(
            "landmarks",
            int,
            None,
            "Past so many samples, the low-rank form (default: 2,000; 100 for measured fidelity)",
            minimum=2,
            maximum=10_000,
        ),
        Option(
            "members",
            int,
            None,
            "The best kernels that are averaged (default: 8 where that is cheap, or else 1)",
            minimum=1,
            maximum=64,
        ),
        entangler("none", "CZs"),
    ),
)

AUTO = BlockInfo(
    name="auto",
    summary="The quantum head that does best in cross-validation on the training data",
    target="qlego_core.blocks.auto:Auto",
    api_version=1,
)
