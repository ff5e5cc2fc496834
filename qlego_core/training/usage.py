"""What a test took of a device: where its circuit lay, and what was bought."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from pydantic import BaseModel

from qlego_core.data.words import count
from qlego_core.execution.executor import Executor
from qlego_core.remote.cost import Cost
from qlego_core.remote.pricing import MOST_SHOTS
from qlego_core.training.adaptive import ERROR_RATE

_REGIONS_SHOWN = 3

Facts = list[tuple[str, object]]


class Compilation(BaseModel):
    """One copy of the circuit, and the physical qubits of each. Unknown ones are None or empty."""

    copies: int
    depth: int | None
    two_qubit_gates: int | None
    swaps: int | None
    seconds: float | None
    layout: list[list[int]]

    def facts(self) -> Facts:
        sizes = {"two-qubit gate": self.two_qubit_gates, "SWAP": self.swaps}
        known = [f"depth {self.depth:,}"] if self.depth else []
        known += [count(number, noun) for noun, number in sizes.items() if number is not None]
        known += [f"{1e6 * self.seconds:,.1f} µs"] if self.seconds else []
        shown = [" ".join(map(str, region)) for region in self.layout[:_REGIONS_SHOWN]]
        shown += [f"and {more} more"] if (more := len(self.layout) - len(shown)) else []
        return [
            ("Compiled", ", ".join(known) or None),
            ("Copies", f"{self.copies} samples side by side" if self.copies > 1 else None),
            ("Layout", "; ".join(shown) or None),
        ]


class Chip(BaseModel):
    """What drawing a layout needs."""

    couplers: list[tuple[int, int]]
    positions: list[tuple[float, float]]


class Round(BaseModel):
    shots: int
    samples: int


class Usage(BaseModel):
    """The price is the forecast for these jobs on the device, also where it was only simulated.

    With automatic shots, `rounds` has the shots added for how many samples, and `doubtful` counts
    the samples whose class was still in doubt at the end.
    """

    circuits: int
    shots: int
    jobs: int
    qpu_seconds: float
    usd: float
    billed: bool
    rounds: list[Round] = []
    doubtful: int | None = None
    error_rate: float | None = None

    def facts(self, title: str = "Used") -> Facts:
        work = {"circuit": self.circuits, "shot": self.shots, "job": self.jobs}
        used = ", ".join(count(number, noun) for noun, number in work.items() if number)
        if any(cost := Cost(self.qpu_seconds, self.usd)):
            used += f": about {cost}{'' if self.billed else ' on the device, and free here'}"
        if self.error_rate is None:
            return [(title, used)]
        rounds = (f"{each.shots:,} for {count(each.samples, 'sample')}" for each in self.rounds)
        return [
            (title, used),
            (
                "Automatic shots",
                f"{', then '.join(rounds)}, leaving {self.doubtful:,} in doubt. Stopping early "
                f"gives a sample another class than {MOST_SHOTS:,} shots would with a chance of at "
                f"most {self.error_rate:.0%}.",
            ),
        ]


def compilation_of(
    executor: Executor | None, requests: Sequence[int]
) -> tuple[Compilation | None, Chip | None]:
    """With the copies that the largest of the `requests` has rows for."""
    if not (executor and executor.remote):
        return None, None
    layout = executor.remote.layout_in_use(executor.sent, executor.noise)
    layout = replace(layout, copies=min(layout.copies, max([1, *requests])))
    own = {name: getattr(layout, name) for name in Compilation.model_fields if name != "layout"}
    chip = Chip.model_validate(layout, from_attributes=True) if layout.couplers else None
    regions = [list(region) for region in layout.regions[: layout.copies]]
    return Compilation(**own, layout=regions), chip


def usage_of(
    executor: Executor, bought: Sequence[tuple[int, int]], each: int, doubtful: int
) -> Usage:
    """`bought` has the shots and rows of each request, and a sample has `each` rows."""
    estimate, rounds = executor.billing.price(bought), Counter[int]()
    for shots, rows in bought if executor.auto_shots else ():
        rounds[shots] += rows // each
    return Usage(
        circuits=estimate.circuits,
        shots=estimate.shots,
        jobs=estimate.jobs,
        qpu_seconds=estimate.device_seconds,
        usd=estimate.device_usd,
        billed=executor.billing.billed,
        rounds=[Round(shots=shots, samples=samples) for shots, samples in sorted(rounds.items())],
        doubtful=doubtful if executor.auto_shots else None,
        error_rate=ERROR_RATE if executor.auto_shots else None,
    )
