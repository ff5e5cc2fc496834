"""Identical samples stay together, unless their repeats are natural."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qlego_core import LegoClassifier, LegoRegressor
from qlego_core.data.copies import find_copies
from qlego_core.data.reading import from_arrays
from qlego_core.data.splitting import leave_out, split
from tests.data.support import Said
from tests.support import qlego_json

pytestmark = pytest.mark.usefixtures("no_report")


def homes(splits, sample):
    return [set(sample[rows]) for rows in (splits.train, splits.validation, splits.test)]


def are_apart(sets):
    return sum(map(len, sets)) == len(set.union(*sets))


@given(st.integers(0, 2**32), st.sampled_from([None, 6, 40]), st.booleans(), st.booleans())
def test_no_sample_is_in_two_splits(seed, groups, test, coded):
    random = np.random.default_rng(seed)
    x = random.permutation(4096)[:80, None] >> np.arange(12) & 1
    x = x if coded else random.normal(size=(80, 3))
    sample = np.r_[np.arange(80), random.integers(80, size=random.integers(1, 60))]
    group = groups and random.integers(groups, size=len(sample))
    corpus, said = from_arrays(x[sample], sample % 2, group), Said()
    found = split(corpus, seed, said, test=test)
    assert are_apart(homes(found, sample))
    if groups:
        assert are_apart(homes(found, group))
        assert are_apart(homes(leave_out(corpus, group[0], seed, said), sample))
    else:
        assert len(found.train) + len(found.validation) + len(found.test) == len(sample)
        assert np.array_equal(sample[found.groups], sample)


def test_a_blank_sample_in_every_group_does_not_join_them_all():
    x, groups = np.random.default_rng(0).normal(size=(200, 3)), np.arange(200) // 10
    x[::10] = 0
    found = split(from_arrays(x, np.arange(200) % 2, groups), 0, Said())
    assert len(found.test) == 40
    assert x[found.train].any(axis=1).all()


def table(rows, repeats, labels):
    return np.repeat(np.asarray(rows, float), repeats, axis=0), np.asarray(labels)


RANDOM = np.random.default_rng(0)
BITS = list(product((0, 1), repeat=5))
NATURAL = {
    "a truth table": table(BITS, 6, np.repeat(np.sum(BITS, axis=1) % 2, 6)),
    "one category": table(np.eye(15), 10, np.arange(150) // 10 % 2),
    "repeated trials": table(RANDOM.normal(size=(20, 3)), 15, RANDOM.integers(2, size=300)),
}
COPIED = {
    "few measurements": table(RANDOM.normal(size=(20, 3)), 15, np.arange(300) // 15 % 2),
    "a survey, twice": table(4 * BITS, 2, np.repeat(RANDOM.integers(2, size=128), 2)),
    "an oversampled class": table(
        RANDOM.normal(size=(104, 3)), [1] * 100 + [25] * 4, np.arange(200) // 100
    ),
}


@pytest.mark.parametrize("name", [*NATURAL, *COPIED])
def test_natural_repeats_are_told_from_copies(name):
    x, y = (NATURAL | COPIED)[name]
    copies = len(x) - len(np.unique(x, axis=0))
    assert find_copies(from_arrays(x, y)).count == (0 if name in NATURAL else copies)


def test_a_table_of_four_distinct_rows_is_learnt(tmp_path):
    x = np.random.default_rng(0).integers(2, size=(120, 2))
    np.savez(tmp_path / "xor.npz", x=x, y=x[:, 0] ^ x[:, 1])
    flags = ["--data", tmp_path / "xor.npz", "--head", "kernel", "--out", tmp_path / "run"]
    result = qlego_json("assemble", *flags)
    assert result["test"]["accuracy"] == 1
    assert "only 4 distinct samples" in result["warnings"][0]


def test_doubling_the_rows_leaves_the_kernel_as_it_was():
    random = np.random.default_rng(0)
    x = random.normal(size=(1100, 4))
    truth = x[:, 0] + x[:, 1] / 2
    y = truth + random.normal(size=1100)
    once, twice = (
        LegoRegressor(head="kernel").fit(x[rows], y[rows]).score(x[100:], truth[100:])
        for rows in (np.arange(100), np.arange(200) % 100)
    )
    assert once > 0.55
    assert twice == pytest.approx(once, abs=0.05)


def test_copies_with_both_labels_are_learnt_as_their_mean():
    x = np.random.default_rng(0).normal(size=(60, 2))
    y = x[:, 0] > 0
    model = LegoClassifier(head="kernel").fit(np.r_[x, x[:5]], np.r_[y, ~y[:5]])
    assert model.score(x[5:], y[5:]) > 0.9


def test_tripled_rows_with_random_labels_score_at_chance(tmp_path):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(200, 8)), random.integers(2, size=200)
    np.savez(tmp_path / "tripled.npz", x=np.tile(x, (3, 1)), y=np.tile(y, 3))
    flags = ["--data", tmp_path / "tripled.npz", "--head", "kernel", "--out", tmp_path / "run"]
    assert qlego_json("assemble", *flags)["test"]["accuracy"] < 0.7
