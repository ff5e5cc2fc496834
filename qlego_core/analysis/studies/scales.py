"""How a metric is read: which way is better, where it ends, and how a difference is written."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Scale:
    """A `share` lies from 0 to 1, and its differences are in points."""

    share: bool = False
    sign: int = 1
    low: float = -math.inf
    high: float = 1.0
    form: str = "z.3f"
    unit: str = ""

    @property
    def factor(self) -> int:
        return 100 if self.share else 1

    def gap(self, difference: float, sign: str = "+") -> str:
        return format(self.factor * difference, sign + ("z.1f" if self.share else self.form))

    def amount(self, difference: float) -> str:
        size = self.gap(abs(difference), "")
        return f"{size} points" if self.share else size

    def within(self, ends: tuple[float, float] | None) -> tuple[float, float] | None:
        return ends and (max(self.low, ends[0]), min(self.high, ends[1]))


_SHARE = Scale(share=True, low=0.0, unit=", in points")
_ERROR = Scale(sign=-1, low=0.0, high=math.inf, form="z.4g", unit=", in the target's units")


def scale_of(metric: str) -> Scale:
    return {"rmse": _ERROR, "mae": _ERROR, "r2": Scale()}.get(metric, _SHARE)
