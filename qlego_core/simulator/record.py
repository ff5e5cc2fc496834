"""The registry's record of `sim`, apart from the code that needs numba."""

from qlego_core.registry.records import BlockInfo, Option

METHODS = {
    "window": "qlego_core.simulator.methods.window:Window",
    "contraction": "qlego_core.simulator.methods.contraction:Contraction",
    "statevector": "qlego_core.simulator.methods.statevector:StateVector",
    "trajectories": "qlego_core.simulator.methods.trajectories:Trajectories",
    "pauli": "qlego_core.simulator.methods.pauli:PauliPropagation",
    "cones": "qlego_core.simulator.methods.light_cones:LightCones",
}
"""Each value of `backend.method` but auto, and its `Method`. The planner asks in this order."""

DEFAULT_MEMORY_GB = 2.0
DEFAULT_TRAJECTORIES = 256
MAX_TRAJECTORIES = 1_000_000

SIM = BlockInfo(
    name="sim",
    summary="qlego's own simulator: exact noisy chains and rings at any width, and a state vector",
    target="qlego_core.simulator.backend:Simulator",
    api_version=1,
    options=(
        Option(
            "method", str, "auto", "auto takes the cheapest exact one", choices=("auto", *METHODS)
        ),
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
        Option(
            "tolerance",
            float,
            None,
            "The error allowed in a value, so that Pauli propagation may drop small terms",
            minimum=1e-9,
            maximum=1.0,
        ),
    ),
)
