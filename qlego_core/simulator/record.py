"""The registry's record of `sim`, apart from the code that needs numba."""

from qlego_core.registry.records import BlockInfo, Option

METHODS = ("auto", "window", "contraction", "statevector", "trajectories")
DEFAULT_MEMORY_GB = 2.0
DEFAULT_TRAJECTORIES = 256
MAX_TRAJECTORIES = 1_000_000

SIM = BlockInfo(
    name="sim",
    summary="qlego's own simulator: exact noisy chains and rings at any width, and a state vector",
    target="qlego_core.simulator.backend:Simulator",
    api_version=1,
    options=(
        Option("method", str, "auto", "auto takes the cheapest exact one", choices=METHODS),
        Option(
            "memory_gb",
            float,
            DEFAULT_MEMORY_GB,
            "The memory that a simulation may use, in GB",
            minimum=0.001,
            maximum=1e6,
        ),
        Option(
            "trajectories",
            int,
            None,
            f"For each sample, where noise is sampled (default: {DEFAULT_TRAJECTORIES})",
            minimum=1,
            maximum=MAX_TRAJECTORIES,
        ),
    ),
)
