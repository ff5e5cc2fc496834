"""What IBM bills for a compiled circuit."""

from qlego_core.remote import Rates
from qlego_heron.chip import Chip

# The `max_experiments` that devices reported in 2026. IBM no longer enforces the field and will
# drop it, so today's value is not read: without it the forecast would fall, and the bill not.
_CIRCUITS_PER_LOAD, _SMALLER_LOADS = 300, {"miami": 75}


def circuits_per_load(chip: Chip) -> int:
    """The circuits in a sub-job, each of which is billed a job's overhead."""
    return _SMALLER_LOADS.get(chip.name.partition("_")[2], _CIRCUITS_PER_LOAD)


def rates_for(chip: Chip, seconds: float) -> Rates:
    """For a circuit that lasts so many `seconds`, by IBM's formula for a workload's usage."""
    return Rates(
        source=(
            f"IBM's usage formula and pay-as-you-go price as of December 2026, with the delay and "
            f"gate times of {chip.name}, and a job's overhead for each sub-job of "
            f"{circuits_per_load(chip)} circuits"
        ),
        seconds_per_job=2.0,
        seconds_per_shot=round(chip.seconds_between_shots + seconds, 7),
        usd_per_minute=96.0,
    )


def twirled(shots: int) -> tuple[int, int]:
    """The randomisations of a circuit and the shots of each, as the Sampler rounds them up."""
    each = max(64, -(-shots // 32))
    return -(-shots // each), each
