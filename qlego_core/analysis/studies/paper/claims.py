"""The paper's claims beside what a study found."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from qlego_core._util.arrays import Floats
from qlego_core.analysis.reports.tables import Table
from qlego_core.analysis.studies.cells import Cell
from qlego_core.analysis.studies.evidence import Comparison, Pair, compare
from qlego_core.analysis.studies.paper.stated import CLAIMS, NEAR, Claim
from qlego_core.analysis.studies.results import Findings
from qlego_core.analysis.studies.tables import p_text

_SMALLEST_GAP = 0.01  # that counts where the seeds are too few for a test

_Judgement = tuple[str, bool | None, str]


class Checked(BaseModel):
    """`holds` is None if the cells that the claim needs have no score."""

    claim: str
    data: str
    paper: str
    ours: str | None
    holds: bool | None
    outcome: str


def check_claims(figure: str, findings: Findings) -> list[Checked]:
    """Each claim on each data set. Those that are tested share one Holm adjustment."""
    asked = [
        (claim, family[0].source.name, _picked(claim, family, findings))
        for family in findings.plan.families()
        for claim in CLAIMS[figure]
    ]
    pairs = {
        number: Pair(
            findings.evidence[names[0]],
            names[0],
            names[1],
            dict(zip(names, (1, -1, -1, 1), strict=False)),
        )
        for number, (claim, _, names) in enumerate(asked)
        if names and claim.kind in ("ahead", "drops more")
    }
    tested = dict(zip(pairs, compare(list(pairs.values())), strict=True))
    checked = []
    for number, (claim, data, names) in enumerate(asked):
        ours: str | None
        if not names:
            ours, holds, outcome = None, None, "not run"
        elif number in tested:
            ours, holds, outcome = _gap(pairs[number], tested[number])
        else:
            ours, holds, outcome = _described(claim, names, findings)
        checked.append(
            Checked(
                claim=claim.text,
                data=data,
                paper=claim.paper,
                ours=ours,
                holds=holds,
                outcome=outcome,
            )
        )
    return checked


def claims_table(checked: Sequence[Checked]) -> Table:
    several = len({claim.data for claim in checked}) > 1
    rows = [[c.claim, *[c.data] * several, c.paper, c.ours, c.outcome] for c in checked]
    caption = (
        f"The paper's text beside our means. Figures within {100 * NEAR:.0f} points count as "
        "equal. With too few seeds for a test, a lead counts if every seed shows it and its mean "
        f"is at least {100 * _SMALLEST_GAP:.0f} point."
    )
    return Table(
        "claims", caption, ["claim", *["data"] * several, "paper", "ours", "outcome"], rows
    )


def _picked(claim: Claim, family: Sequence[Cell], findings: Findings) -> list[str]:
    """The names of the claim's cells, or none if they aren't all there with a seed in common."""
    found = [[cell.name for cell in family if pick(cell)] for pick in claim.picks]
    if not all(found):
        return []
    together = claim.kind in ("level", "gradual")
    names = [name for own in found for name in (own if together else own[:1])]
    return names if len(names) > together and findings.evidence[names[0]].seeds(*names) else []


def _gap(pair: Pair, tested: Comparison) -> _Judgement:
    ours = f"{100 * tested.difference:+z.1f} points"
    if tested.verdict == "too few seeds":
        return ours, *_by_seeds(pair.evidence.by_seed(pair.signs))
    ours += f" (p {p_text(tested.p_adjusted)})"
    if tested.verdict == "better":
        return ours, True, "holds"
    return ours, False, f"doesn't hold: {'reversed' if tested.significant else tested.verdict}"


def _by_seeds(leads: Floats) -> tuple[bool, str]:
    if abs(leads.mean()) < _SMALLEST_GAP or leads.min() <= 0 <= leads.max():
        return False, "doesn't hold: no clear gap"
    return (True, "holds (untested)") if leads.mean() > 0 else (False, "doesn't hold: reversed")


def _described(claim: Claim, names: Sequence[str], findings: Findings) -> _Judgement:
    seeds = findings.evidence[names[0]].seeds(*names)
    metric = "loss" if claim.kind == "lower loss" else "accuracy"
    scores = np.array(
        [
            [getattr(t.record.test, metric) for t in findings.trials[n] if t.record.seed in seeds]
            for n in names
        ]
    )
    means = scores.mean(axis=1)
    if claim.kind == "lower loss":
        return f"{means[0]:.3f} against {means[1]:.3f}", *_by_seeds(scores[1] - scores[0])
    ours = ", ".join(f"{round(mean, 3):.1%}" for mean in means.tolist())
    if claim.kind == "reaches":
        side = "lower" if means[0] < claim.low else "higher"
        holds, why = claim.low - NEAR <= means[0] <= claim.high + NEAR, f"ours is {side}"
    elif claim.kind == "level":
        holds, why = np.ptp(means) <= NEAR, f"{100 * np.ptp(means):.1f} points apart"
    else:
        fall = -np.diff(means).min()
        holds, why = fall <= claim.high, f"one step costs {100 * fall:.1f} points"
    return ours, bool(holds), "holds" if holds else f"doesn't hold: {why}"
