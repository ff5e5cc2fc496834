"""What work on a device is forecast to cost, and whether a cap allows it."""

import math
from collections import Counter
from collections.abc import Callable, Sequence

from qlego_core._util.errors import QlegoError
from qlego_core._util.wording import setting
from qlego_core.remote.cost import Budget, Cost, Estimate, broken_cap, price, total
from qlego_core.remote.device import Device

MARGIN = 1.25

MOST_SHOTS = 1024
"""What automatic shots add up to, for a sample whose class stays in doubt."""

_TWO_ROUNDS = (128, 896)
_THREE_ROUNDS = ((64, 192, 768), (128, 256, 640))

# A third round saves about a twentieth of the full price, and costs a job.
_JOBS_WORTH_OF_SHOTS = 20


def shots_run(device: Device, shots: int) -> int:
    """The shots that the service runs, and bills, for a circuit that asks for `shots`."""
    return math.prod(device.repeats(shots))


def rows_per_job(device: Device, shots: int) -> int:
    return max(1, min(device.circuits_per_job, device.shots_per_job // shots_run(device, shots)))


def job_cost(device: Device, circuits: int, shots: int, seconds: float | None = None) -> Cost:
    """The forecast for one job, or its price for the `seconds` given."""
    rates, executions = device.rates, circuits * shots_run(device, shots)
    if seconds is None:
        variants = circuits * device.repeats(shots)[0]
        loads = -(-variants // (device.circuits_per_load or variants))
        seconds = loads * rates.seconds_per_job + executions * rates.seconds_per_shot
    return price(rates, 1, executions, seconds)


def min_time_limit(seconds: float) -> int:
    """The shortest time limit for a job with this forecast.

    A job that is stopped at its limit is billed and gives nothing, so a tight one is no saving.
    """
    return math.ceil(max(MARGIN * seconds, seconds + 1) - 1e-9)


def rounds_for(device: Device | None, circuits: int) -> Sequence[int]:
    """The automatic shots that each round adds, for a sample that is still in doubt."""
    if device is None:
        return _THREE_ROUNDS[0]
    overhead, full = job_cost(device, 1, 1), job_cost(device, circuits, MOST_SHOTS)
    third_round_pays = max(full) >= _JOBS_WORTH_OF_SHOTS * max(overhead)
    schedules = (*_THREE_ROUNDS, _TWO_ROUNDS) if third_round_pays else (_TWO_ROUNDS,)
    return next((each for each in schedules if min(each) >= device.min_shots), (MOST_SHOTS,))


def estimate_for(
    devices: Callable[[int], Sequence[Device]],
    copies: int,
    requests: Sequence[tuple[int, int]],
    bases: int,
) -> Estimate:
    """For requests of so many (shots, rows), one after another, each run in so many bases.

    Up to `copies` rows share a circuit. For such a number, `devices` gives one a noise scale.
    """
    costs, work, slack = [], Counter[str](), 0.0
    for (shots, rows), repeats in Counter((n, int(rows)) for n, rows in requests if rows).items():
        wide, spare = -(-rows // copies), 0.0
        for device in devices(min(copies, rows)):
            full, rest = divmod(wide, most := rows_per_job(device, shots))
            for size, jobs in ((most, bases * full), (rest, bases if rest else 0)):
                cost, sent = job_cost(device, size or 1, shots), jobs * repeats
                costs.append(Cost(cost.qpu_seconds * sent, cost.usd * sent))
                work.update(jobs=sent, circuits=sent * size)
                work.update(shots=sent * size * shots_run(device, shots))
                spare += jobs * (min_time_limit(cost.qpu_seconds) - cost.qpu_seconds)
        # One request's jobs queue together, and give back what they didn't use before the next.
        slack = max(slack, spare)
    cost, device = total(costs), devices(min(copies, max([1, *(rows for _, rows in requests)])))[0]
    counts = work["circuits"], work["shots"], work["jobs"]
    if device.runs != "service":
        real = f" On the device it would cost {cost}, at {device.rates}." if any(cost) else ""
        return Estimate(*counts, 0.0, 0.0, f"A local simulation is free.{real}", 0.0, 0.0, *cost)
    margin = max(slack, (MARGIN - 1) * cost.qpu_seconds) if device.stops_jobs else 0.0
    return Estimate(*counts, *cost, str(device.rates), *price(device.rates, 0, 0, margin), *cost)


def combined(estimates: Sequence[Estimate], rates: str) -> Estimate:
    """Work that is done one part after another, under one cap."""
    cost = total(Cost(part.qpu_seconds, part.usd) for part in estimates)
    margins = [Cost(part.margin_seconds, part.margin_usd) for part in estimates]
    stoppable = total(Cost(part.qpu_seconds, part.usd) for part in estimates if part.margin_seconds)
    margin = max([*margins, Cost(*((MARGIN - 1) * amount for amount in stoppable))])
    return Estimate(
        sum(part.circuits for part in estimates),
        sum(part.shots for part in estimates),
        sum(part.jobs for part in estimates),
        *cost,
        rates,
        *margin,
        *total(Cost(part.device_seconds, part.device_usd) for part in estimates),
    )


def min_cap(estimate: Estimate) -> Cost:
    """Rounded up, so that it can be typed as it is printed."""
    seconds, usd = (
        estimate.qpu_seconds + estimate.margin_seconds,
        estimate.usd + estimate.margin_usd,
    )
    return Cost(math.ceil(10 * seconds - 1e-6) / 10, math.ceil(100 * usd - 1e-6) / 100)


def check_cap(device: Device, budget: Budget, estimate: Estimate, *, started: bool) -> None:
    if reason := refusal(device, budget, estimate, started=started):
        raise QlegoError(f"{reason} Nothing was sent.")


def refusal(device: Device, budget: Budget, estimate: Estimate, *, started: bool) -> str | None:
    """Why `budget` doesn't allow the work, if it doesn't.

    Work that has `started` may need no further job, so its margin is asked for when one is sent.
    """
    if device.runs != "service":
        return None
    cost, rates = Cost(estimate.qpu_seconds, estimate.usd), device.rates
    by_time = bool(rates.seconds_per_job or rates.seconds_per_shot)
    usd, seconds = setting("max_usd"), setting("max_qpu_seconds")
    margin = Cost(estimate.margin_seconds, estimate.margin_usd)
    needed = f" of at least {min_cap(estimate)}" if any(margin) else ""
    if budget == Budget():
        return (
            f"{device.name} is billed, and this would cost about {cost}. To allow it, give a cap "
            f"with {f'{usd} or {seconds}' if by_time else usd}{needed}."
        )
    if budget.max_qpu_seconds is not None and not by_time:
        return (
            f"{device.name} is billed by the job and the shot, so {seconds} would cap nothing. "
            f"Give {usd} instead: this would cost about {cost}."
        )
    less = f"spend less with {setting('gradient', 'offline')}, fewer samples or {setting('shots')}"
    if cap := broken_cap(budget, cost):
        return (
            f"This would cost about {cost} on {device.name}, which is over {cap}. "
            f"Give a higher cap{needed and ','}{needed}, or {less}."
        )
    if not started and (cap := broken_cap(budget, total([cost, margin]))):
        return (
            f"This would cost about {cost} on {device.name}, which leaves too little margin under "
            f"{cap}: a job that overruns is stopped at the cap, and billed for no result. "
            f"Give a cap{needed}, or {less}."
        )
    return None
