"""Claims are judged on a real study, of the blocks that the core has."""

import numpy as np
import pytest

from qlego_core import QlegoError, compare
from qlego_paper import stated
from qlego_paper.claims import check_claims, claims_table
from qlego_paper.stated import Claim, Pick

LINEAR, MLP, ABSENT = Pick("raw", "linear"), Pick("raw", "mlp"), Pick("ttn")


@pytest.fixture(scope="module")
def study():
    x = np.random.default_rng(0).normal(size=(300, 2))
    y = (x[:, 0] * x[:, 1] > 0).astype(int)  # no straight line divides these
    return compare(
        x, y, head=["mlp", "linear"], feature="raw", seeds=5, epochs=8, tune=1, controls=False
    )


def test_each_kind_of_claim_holds_or_fails_as_the_scores_say(study, monkeypatch):
    claims = [
        Claim("ahead", "", "ahead", (MLP, LINEAR)),
        Claim("behind", "", "ahead", (LINEAR, MLP)),
        Claim("loss", "", "lower loss", (MLP, LINEAR)),
        Claim("level", "", "level", (MLP, LINEAR)),
        Claim("reaches", "", "reaches", (MLP,), 0.8, 1.0),
        Claim("absent", "", "ahead", (MLP, ABSENT)),
    ]
    monkeypatch.setitem(stated.CLAIMS, "xor", claims)
    checked = check_claims("xor", study)
    assert [claim["holds"] for claim in checked] == [True, False, True, False, True, None]
    gap = study.results["cells"][0]["mean"] - study.results["cells"][1]["mean"]
    assert checked[0]["ours"].startswith(f"{100 * gap:+.1f} points (p ")
    assert checked[1]["outcome"] == "doesn't hold: reversed"
    assert list(claims_table(checked).content) == ["claim", "paper", "ours", "outcome"]


def test_a_contrast_is_the_study_s_own_comparison_and_must_sum_to_zero(study):
    assert study.contrasts([{"mlp": 1, "linear": -1}]).equals(study.comparisons)
    with pytest.raises(QlegoError, match="sum to 0"):
        study.contrasts([{"mlp": 1, "linear": 1}])
