"""Automatic shots: the rounds in which they are bought."""

from collections.abc import Sequence

from qlego_core.remote.pricing import job_cost
from qlego_core.remote.service import Device

MOST_SHOTS = 1024
ERROR_RATE = 0.01
"""The most chance that stopping early gives a sample another class than all of them would."""

GROUPS = 32
"""Each round's shots are read in so many groups, whose spread gives the standard error."""

_TWO_ROUNDS = (128, 896)
_THREE_ROUNDS = ((64, 192, 768), (128, 256, 640))

# A third round saves about a twentieth of the full price, and costs a job.
_JOBS_WORTH_OF_SHOTS = 20


def rounds_for(device: Device | None, circuits: int) -> Sequence[int]:
    """The shots that each round adds, for a sample that is still in doubt."""
    if device is None:
        return _THREE_ROUNDS[0]
    overhead, full = job_cost(device, 1, 1), job_cost(device, circuits, MOST_SHOTS)
    third_round_pays = max(full) >= _JOBS_WORTH_OF_SHOTS * max(overhead)
    schedules = (*_THREE_ROUNDS, _TWO_ROUNDS) if third_round_pays else (_TWO_ROUNDS,)
    return next((each for each in schedules if min(each) >= device.min_shots), (MOST_SHOTS,))
