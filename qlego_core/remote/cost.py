"""What jobs cost, and the cap on it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from qlego_core._util.errors import QlegoError
from qlego_core._util.wording import setting

# Sums of prices carry rounding error, which must not break a cap that equals the estimate.
_SLACK = 1 + 1e-9


class Cost(NamedTuple):
    qpu_seconds: float = 0.0
    usd: float = 0.0

    def __str__(self) -> str:
        dollars = f"${self.usd:,.2f}"
        return f"{self.qpu_seconds:,.1f} QPU seconds ({dollars})" if self.qpu_seconds else dollars


def total(costs: Iterable[Cost]) -> Cost:
    return Cost(*map(math.fsum, zip(*costs, strict=True)))


@dataclass(frozen=True, kw_only=True)
class Rates:
    """A device's prices. Those of time are zero where time is not billed.

    Parameters
    ----------
    source : str
        Where they come from, and when.
    seconds_per_job, seconds_per_shot : float
        A job is forecast to take the first, plus the second for each shot of each circuit.
    usd_per_minute, usd_per_job, usd_per_shot : float
        What is billed.

    Examples
    --------
    >>> from qlego_core.remote import Rates
    >>> print(Rates(source="a price list", usd_per_job=0.3))
    $0.3 a job (a price list)
    """

    source: str = ""
    seconds_per_job: float = 0.0
    seconds_per_shot: float = 0.0
    usd_per_minute: float = 0.0
    usd_per_job: float = 0.0
    usd_per_shot: float = 0.0

    def overridden(self, **rates: float | None) -> "Rates":
        """These rates, with those that the user set (the ones not None) in place of their own."""
        given = {name: rate for name, rate in rates.items() if rate is not None}
        source = f"{', '.join(given)} as you set; any other from {self.source}"
        return replace(self, source=source, **given) if given else self

    def __str__(self) -> str:
        terms = {
            "{} s a job": self.seconds_per_job,
            "{} s a shot": self.seconds_per_shot,
            "${} a minute": self.usd_per_minute,
            "${} a job": self.usd_per_job,
            "${} a shot": self.usd_per_shot,
        }
        listed = ", ".join(words.format(f"{rate:g}") for words, rate in terms.items() if rate)
        return f"{listed or 'no charge'} ({self.source})"


def price(rates: Rates, jobs: int, shots: int, seconds: float | None = None) -> Cost:
    """The cost of `jobs` with `shots` in all, from the `seconds` billed if they are known."""
    if seconds is None:
        seconds = jobs * rates.seconds_per_job + shots * rates.seconds_per_shot
    by_time = seconds * rates.usd_per_minute / 60
    return Cost(seconds, by_time + jobs * rates.usd_per_job + shots * rates.usd_per_shot)


@dataclass(frozen=True)
class Estimate:
    """What some work will send and cost.

    Parameters
    ----------
    circuits, shots, jobs : int
        The totals.
    qpu_seconds, usd : float
        The price, which is 0 for a local simulation.
    rates : str
        How it was worked out.
    margin_seconds, margin_usd : float
        How far the cap must be above the price, where a service stops a job at the cap.
    device_seconds, device_usd : float
        The price on the device itself, also where it is only simulated.

    Examples
    --------
    >>> from qlego_core.remote import Estimate
    >>> Estimate(circuits=10, shots=1000, jobs=1, qpu_seconds=0, usd=1.75, rates="a list").usd
    1.75
    """

    circuits: int
    shots: int
    jobs: int
    qpu_seconds: float
    usd: float
    rates: str
    margin_seconds: float = 0.0
    margin_usd: float = 0.0
    device_seconds: float = 0.0
    device_usd: float = 0.0


@dataclass(frozen=True)
class Budget:
    """The most that all the jobs of one journal may cost.

    Parameters
    ----------
    max_usd, max_qpu_seconds : float, optional
        None sets no cap of that kind.

    Examples
    --------
    >>> from qlego_core.remote import Budget
    >>> Budget(max_usd=5)
    Budget(max_usd=5, max_qpu_seconds=None)
    """

    max_usd: float | None = None
    max_qpu_seconds: float | None = None

    def __post_init__(self) -> None:
        for name, cap in (("max_usd", self.max_usd), ("max_qpu_seconds", self.max_qpu_seconds)):
            if cap is not None and not 0 <= cap < math.inf:
                raise QlegoError(f"{setting(name)} must be a finite number, 0 or more, not {cap}.")


def broken_cap(budget: Budget, cost: Cost) -> str | None:
    """The cap that `cost` is over, as it is typed."""
    if budget.max_usd is not None and cost.usd > budget.max_usd * _SLACK:
        return _as_typed("max_usd", budget.max_usd)
    if budget.max_qpu_seconds is not None and cost.qpu_seconds > budget.max_qpu_seconds * _SLACK:
        return _as_typed("max_qpu_seconds", budget.max_qpu_seconds)
    return None


def _as_typed(name: str, cap: float) -> str:
    return setting(name, int(cap) if cap == int(cap) else cap)


def headroom(budget: Budget, spent: Cost, forecast: Cost) -> float:
    """How many times over `forecast` fits in what is left of the budget."""
    caps = (budget.max_qpu_seconds, budget.max_usd)
    ratios = (
        (cap - used) / more
        for cap, used, more in zip(caps, spent, forecast, strict=True)
        if cap is not None and more
    )
    return min(ratios, default=math.inf)
