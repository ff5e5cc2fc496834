"""The registry's record of `sim`, apart from the code that needs numba."""

from qlego_core.records import BlockInfo

SIM = BlockInfo(
    name="sim",
    summary="qlego's own simulator: exact noisy chains at any width, and a fast state vector",
    target="qlego_core.simulator.backend:Simulator",
    api_version=1,
)
