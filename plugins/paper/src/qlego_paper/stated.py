"""What the paper's text says of each panel, as claims that a study can check."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

NEAR = 0.02
"""How far ours may lie from a stated figure, or from a cell that is said to be level with it."""


@dataclass(frozen=True)
class Pick:
    """The cells with these blocks. None takes any."""

    feature: str
    head: str = "vqc"
    noisy: bool | None = None

    def __call__(self, cell: Mapping[str, Any]) -> bool:
        blocks = cell["blocks"]["feature"], cell["blocks"]["head"]
        return blocks == (self.feature, self.head) and self.noisy in (None, bool(cell["noise"]))


@dataclass(frozen=True)
class Claim:
    """`kind` says how the picked cells are checked:

    reaches     the first's accuracy is from `low` to `high`
    level       all are within `NEAR` of each other
    gradual     none is more than `high` under the one before
    ahead       the first is better than the second
    lower loss  the first has a lower loss than the second
    drops more  the first minus the second is more than the third minus the fourth
    """

    text: str
    paper: str
    kind: Literal["reaches", "level", "gradual", "ahead", "lower loss", "drops more"]
    picks: tuple[Pick, ...]
    low: float = 0.0
    high: float = 0.0


def _reaches(pick: Pick, paper: str, low: float, high: float) -> Claim:
    text = f"Accuracy of {_name(pick)}"
    return Claim(text, paper, "reaches", (pick,), low, high)


def _ahead(a: Pick, b: Pick, paper: str = "higher") -> Claim:
    return Claim(f"{_name(a)} beats {_name(b)}", paper, "ahead", (a, b))


def _withstands(feature: str) -> Claim:
    picks = (Pick(feature, noisy=False), Pick(feature, noisy=True))
    return Claim(f"{feature} + vqc keeps its accuracy under noise", "stays high", "level", picks)


def _name(pick: Pick) -> str:
    return f"{pick.feature} + {pick.head}"


_R18, _R50, _TTN, _PCA, _RAW = map(Pick, ("resnet18", "resnet50", "ttn", "pca", "raw"))
_TTN_MLP = Pick("ttn", "mlp")
_DROPS = tuple(Pick(name, noisy=noisy) for name in ("ttn", "resnet18") for noisy in (False, True))

CLAIMS: dict[str, list[Claim]] = {
    "fig3a": [
        _reaches(_R18, "about 97%", 0.97, 0.97),
        _reaches(_R50, "about 97%", 0.97, 0.97),
        _reaches(_TTN, "93 to 94%", 0.93, 0.94),
        Claim("resnet18 and resnet50 are level", "a marginal gap", "level", (_R18, _R50)),
        _ahead(_R18, _TTN, "by 3 to 4 points"),
        _ahead(_TTN, _PCA, "substantially"),
    ],
    "fig3b": [
        _ahead(Pick(feature), Pick(feature, head), "consistently")
        for feature in ("resnet18", "resnet50")
        for head in ("linear", "mlp")
    ],
    "fig3c": [Claim("20, 18 and 16 qubits are level", "minor variations", "level", (_R18,))],
    "fig3d": [
        _withstands("resnet18"),
        _withstands("resnet50"),
        Claim("Noise costs ttn more than resnet18", "degrades faster", "drops more", _DROPS),
    ],
    "fig3e": [Claim("Accuracy falls gradually", "gradually", "gradual", (_R18,), high=0.05)],
    "fig3f": [
        _reaches(_R18, "90 to 92%", 0.90, 0.92),
        _reaches(_R50, "90 to 92%", 0.90, 0.92),
        _reaches(_RAW, "near chance", 0.45, 0.55),
        _ahead(_R18, _TTN, "substantially"),
        _ahead(_R18, _RAW, "substantially"),
    ],
    "fig4": [
        _ahead(_TTN, _TTN_MLP),
        Claim("ttn + vqc has a lower loss than ttn + mlp", "lower", "lower loss", (_TTN, _TTN_MLP)),
        _ahead(_TTN, _PCA),
        _ahead(_TTN, _RAW),
    ],
}
