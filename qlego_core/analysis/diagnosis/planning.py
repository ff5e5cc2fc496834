"""Sharing a number of seconds among the measurements, by forecast and never by the clock."""

from collections.abc import Sequence
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Step:
    """A measurement that takes `seconds_each` a sample, and needs `least` to `most` samples."""

    name: str
    seconds_each: float
    least: int
    most: int
    samples: int = 0

    @property
    def least_seconds(self) -> float:
        return min(self.least, self.most) * self.seconds_each


def share_out(steps: Sequence[Step], seconds: float) -> list[Step]:
    """The steps with their samples, which are 0 for those that don't fit.

    Steps are chosen, cheapest first, while their minimum number of samples fits in the time. The
    remaining time is then divided equally among them.
    """
    admitted = []
    for step in sorted(steps, key=lambda step: step.least_seconds):
        if step.least_seconds <= seconds:
            admitted.append(step)
            seconds -= step.least_seconds
    samples = {}
    # What a cheap step can't use goes to the more expensive ones after it.
    for done, step in enumerate(sorted(admitted, key=lambda step: step.most * step.seconds_each)):
        more = int(seconds / (len(admitted) - done) / step.seconds_each)
        samples[step.name] = min(step.most, step.least + more)
        seconds -= max(0, samples[step.name] - step.least) * step.seconds_each
    return [replace(step, samples=samples.get(step.name, 0)) for step in steps]
