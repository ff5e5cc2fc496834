"""The stated limits. Input past one is refused before any work."""

from qlego_core._util.errors import QlegoError

MAX_QUBITS = 256
MAX_LAYERS = 64
MAX_SHOTS = 1_000_000
MAX_CLASSES = 1000
MAX_EPOCHS = 100_000
MAX_CANDIDATES = 1000
MAX_PIXELS = 50_000_000  # of one image
MAX_DECOMPRESSED_BYTES = 4 * 2**30  # of one file


def check_range(name: str, value: int, most: int, least: int = 1) -> None:
    if not least <= value <= most:
        raise QlegoError(f"{name} must be from {least} to {most:,}, not {value:,}.")


WIDE = 20
"""The paper's width. Past it, a circuit has other defaults."""
