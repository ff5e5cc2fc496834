"""The paper's claims beside what a study found."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

import numpy as np
import pandas as pd

from qlego_core import Exhibit, StudyResult
from qlego_paper.stated import CLAIMS, NEAR, Claim

_SMALLEST_GAP = 0.01  # that counts where the seeds are too few for a test
_SIGNS = (1, -1, -1, 1)  # of a tested claim's cells: a gap, or the gap between two gaps

_Judgement = tuple[str | None, bool | None, str]


class Checked(TypedDict):
    """`holds` is None if the cells that the claim needs have no score."""

    claim: str
    data: str
    paper: str
    ours: str | None
    holds: bool | None
    outcome: str


def check_claims(figure: str, study: StudyResult) -> list[Checked]:
    """Each claim on each data set. Those that are tested share one Holm adjustment."""
    by_data: dict[str, list[Mapping[str, Any]]] = {}
    for cell in study.results["cells"]:
        by_data.setdefault(cell["data"], []).append(cell)
    trials = study.trials
    asked = [
        (claim, data, _scores(claim, cells, trials))
        for data, cells in by_data.items()
        for claim in CLAIMS[figure]
    ]
    contrasts = {
        number: dict(zip(scores.columns, _SIGNS, strict=False))
        for number, (claim, _, scores) in enumerate(asked)
        if not scores.empty and claim.kind in ("ahead", "drops more")
    }
    tests = study.contrasts(list(contrasts.values())).to_dict("records")
    tested = dict(zip(contrasts, tests, strict=True))
    checked = []
    for number, (claim, data, scores) in enumerate(asked):
        judgement: _Judgement = None, None, "not run"
        if number in tested:
            judgement = _gap(tested[number], scores.to_numpy() @ _SIGNS[: scores.shape[1]])
        elif not scores.empty:
            judgement = _described(claim, scores.to_numpy().T)
        ours, holds, outcome = judgement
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


def claims_table(checked: Sequence[Checked]) -> Exhibit:
    table = pd.DataFrame(checked).drop(columns="holds")
    caption = (
        f"The paper's text beside our means. Figures within {100 * NEAR:.0f} points count as "
        "equal. With too few seeds for a test, a lead counts if every seed shows it and its mean "
        f"is at least {100 * _SMALLEST_GAP:.0f} point."
    )
    several = table["data"].nunique() > 1
    return Exhibit("claims", caption, table if several else table.drop(columns="data"))


def _scores(claim: Claim, cells: Sequence[Mapping[str, Any]], trials: pd.DataFrame) -> pd.DataFrame:
    """A column for each of the claim's cells, and a row for each seed that they all have."""
    found = [[cell["name"] for cell in cells if pick(cell)] for pick in claim.picks]
    together = claim.kind in ("level", "gradual")
    names = [name for own in found for name in (own if together else own[:1])]
    if trials.empty or not all(found) or (together and len(names) < 2):
        return pd.DataFrame()
    metric = "test.loss" if claim.kind == "lower loss" else "test.accuracy"
    return trials.pivot(index="seed", columns="cell", values=metric).reindex(columns=names).dropna()


def _gap(tested: Mapping[str, Any], leads: Any) -> _Judgement:
    ours, verdict = f"{100 * tested['difference']:+z.1f} points", tested["verdict"]
    if verdict == "too few seeds":
        return ours, *_by_seeds(leads)
    ours += " (p <0.001)" if tested["p_adjusted"] < 0.001 else f" (p {tested['p_adjusted']:.3f})"
    if verdict == "better":
        return ours, True, "holds"
    return ours, False, f"doesn't hold: {'reversed' if tested['significant'] else verdict}"


def _by_seeds(leads: Any) -> tuple[bool, str]:
    if abs(leads.mean()) < _SMALLEST_GAP or leads.min() <= 0 <= leads.max():
        return False, "doesn't hold: no clear gap"
    return (True, "holds (untested)") if leads.mean() > 0 else (False, "doesn't hold: reversed")


def _described(claim: Claim, scores: Any) -> _Judgement:
    """`scores` is (cells, seeds)."""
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
