"""Whatever else a table holds, labels that are random score at chance."""

import numpy as np
import pandas as pd
import pytest

from tests.support import qlego_json


def drawn_table(seed):
    """Copies, dates and wild cells in turn, with labels that no feature bears on."""
    random = np.random.default_rng(seed)
    rows, drifts = 150, seed % 2
    x = random.normal(size=(rows, 4))
    y = random.integers(2, size=rows)
    if drifts:  # A label lasts for three days, and features wander slowly enough to tell the day.
        x, y = x.cumsum(axis=0), np.repeat(y, 3)[:rows]
    x[random.integers(rows, size=2), random.integers(4, size=2)] = random.normal(0, 1e6, 2)
    table = pd.DataFrame(x, columns=list("abcd")).assign(label=y)
    table["date"] = pd.date_range("2021-03-01", periods=rows)
    copies = np.repeat(np.arange(rows), random.integers(1, 2 + seed % 3 * 2, size=rows))
    table = table.iloc[random.permutation(copies)]
    if seed % 4 == 2:  # Each copy was entered on a day of its own.
        table = table.assign(date=pd.date_range("2021-03-01", periods=len(table)))
    return table


@pytest.mark.usefixtures("no_report")
def test_random_labels_score_at_chance(tmp_path):
    scores = []
    for seed in range(6):
        drawn_table(seed).to_csv(path := tmp_path / f"{seed}.csv", index=False)
        flags = ["--head", "kernel", "--missing", "none", "--out", tmp_path / str(seed)]
        scores.append(qlego_json("assemble", "--data", path, *flags)["test"]["balanced_accuracy"])
    # One score is of 10 to 30 independent labels, so the mean's standard error is about 0.05.
    assert max(scores) < 0.85
    assert np.mean(scores) == pytest.approx(0.5, abs=0.12)
