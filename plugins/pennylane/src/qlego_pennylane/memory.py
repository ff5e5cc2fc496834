"""Cutting a batch into pieces that fit a memory budget."""

from dataclasses import dataclass

from qlego_core import Circuit, QlegoError, setting

# Larger pieces are no faster, and leave the processor's cache.
_PIECE_BYTES = 256_000_000


def state_bytes(circuit: Circuit, *, mixed: bool) -> int:
    """One sample's state in complex128."""
    return 16 << circuit.qubits * (2 if mixed else 1)


@dataclass(frozen=True)
class MemoryBudget:
    gigabytes: float

    def fits(self, sample_bytes: int) -> bool:
        return sample_bytes <= self.gigabytes * 1e9

    def rows_at_once(self, sample_bytes: int, work: str, way_out: str = "") -> int:
        """How many samples to run together. Refuses `work` if not even one fits."""
        if not self.fits(sample_bytes):
            raise QlegoError(
                f"{work} needs about {sample_bytes / 1e9:,.3g} GB for one sample, and "
                f"backend.memory_gb is {self.gigabytes:g}. Use {setting('backend', 'sim')}"
                f"{way_out} or fewer qubits, or raise {setting('backend.memory_gb')}."
            )
        return max(1, int(min(self.gigabytes * 1e9, _PIECE_BYTES) // sample_bytes))
