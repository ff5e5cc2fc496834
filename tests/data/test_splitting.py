import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qlego_core import QlegoError
from qlego_core.data.reading import from_arrays, read
from qlego_core.data.splitting import split
from tests.data.support import Said, spec


def noise(rows, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, 3))


def three(found):
    return found.train, found.validation, found.test


@given(st.lists(st.integers(3, 200), min_size=2, max_size=6), st.integers(0, 2**32))
def test_every_class_is_shared_64_16_20_and_is_in_every_split(sizes, seed):
    y = np.repeat(np.arange(len(sizes)), sizes)
    found = split(from_arrays(noise(len(y)), y), seed)
    assert sorted(np.concatenate(three(found))) == list(range(len(y)))
    for rows, share in zip(three(found), (0.64, 0.16, 0.2), strict=True):
        counts = np.bincount(y[rows], minlength=len(sizes))
        assert counts.min() >= 1
        assert np.abs(counts - share * np.array(sizes)).max() <= 1


@given(st.lists(st.integers(2, 40), min_size=3, max_size=30), st.integers(0, 2**32))
def test_no_group_is_divided_and_no_split_is_empty(sizes, seed):
    groups = np.repeat([f"device {i}" for i in range(len(sizes))], sizes)
    y = np.arange(len(groups)) % 2
    found = split(from_arrays(noise(len(y)), y, groups), seed)
    homes = [set(groups[rows]) for rows in three(found)]
    assert all(homes)
    assert sum(map(len, homes)) == len(sizes)


@pytest.mark.parametrize("seed", range(5))
def test_the_few_groups_of_a_rare_class_reach_every_split(seed):
    groups = np.arange(400) // 10
    y = (groups < 3) & (np.arange(400) % 2 == 0)
    assert all(y[rows].any() for rows in three(split(from_arrays(noise(400), y, groups), seed)))


def test_a_seed_gives_one_split_and_all_seeds_share_one_dataset():
    corpus = from_arrays(pd.DataFrame(noise(60)).assign(t=["a", "b", "c"] * 20), np.arange(60) % 2)
    first, again, other = split(corpus, 0), split(corpus, 0), split(corpus, 1)
    assert first.test.tolist() == again.test.tolist() != other.test.tolist()
    assert first.data is other.data


def test_given_test_data_stays_the_test_split_and_the_rest_is_80_20(tmp_path):
    np.savez(tmp_path / "a.npz", x=noise(50), y=np.arange(50) % 2)
    np.savez(tmp_path / "b.npz", x=noise(7, 1), y=(np.arange(7) % 2).astype(str))
    corpus = read(spec(tmp_path / "a.npz", test_data=tmp_path / "b.npz"), 0)
    found = split(corpus, 3)
    assert (len(found.train), len(found.validation), found.fixed_test) == (40, 10, True)
    assert found.data.ids[found.test].tolist() == [f"b.npz:{row}" for row in range(7)]
    without = split(corpus, 3, test=False)
    assert sorted([*without.train, *without.validation, *without.test]) == list(range(50))


@pytest.mark.parametrize(
    ("sizes", "held_out"), [((1, 1), 0), ((4, 50), 0), ((50, 50), 20), ((1, 50, 50), 20)]
)
def test_without_a_test_split_small_classes_all_train(sizes, held_out):
    y = np.repeat(np.arange(len(sizes)), sizes)
    found = split(from_arrays(noise(len(y)), y), 0, test=False)
    assert [len(rows) for rows in three(found)] == [len(y) - held_out, held_out, 0]
    assert set(y[found.train]) == set(y)


def test_a_class_or_groups_too_few_to_split_are_refused():
    with pytest.raises(QlegoError, match=r"'singel' has only 1 sample \(row 6.*Is it 'single'"):
        split(from_arrays(noise(7), ["single", "double"] * 3 + ["singel"]), 0)
    with pytest.raises(QlegoError, match="2 groups, too few"):
        split(from_arrays(noise(12), np.arange(12) % 2, np.arange(12) // 6), 0)


def test_a_class_in_one_group_trains_and_its_absence_elsewhere_is_said():
    groups, said = np.arange(60) // 10, Said()
    found = split(from_arrays(noise(60), groups == 0, groups), 0, said)
    assert 0 in groups[found.train]
    assert said.warned("test split has no samples of True")


@pytest.mark.parametrize("copy", [lambda y: 10.0 - y, lambda y: np.array(["p", "q", "r"])[y]])
def test_a_column_that_copies_the_label_gets_a_warning(copy):
    y, said = np.arange(90) % 3, Said()
    split(from_arrays(pd.DataFrame({"a": noise(90)[:, 0], "code": copy(y)}), y), 0, said)
    assert said.warned("'code' copies the label")


def test_honest_columns_get_no_warning_even_when_one_class_is_rare():
    y, said = np.arange(2000) < 10, Said()
    x = np.column_stack(
        [noise(2000), np.zeros(2000), np.arange(2000) % 2, y + noise(2000)[:, 0] / 99]
    )
    split(from_arrays(x, y), 0, said)
    assert not said.warnings


def test_copies_of_given_test_samples_are_left_out_and_shared_groups_get_a_warning(tmp_path):
    x, y, said = noise(30), np.arange(30) % 2, Said()
    np.savez(tmp_path / "a.npz", x=x[:20], y=y[:20], group=np.arange(20) // 2)
    np.savez(tmp_path / "b.npz", x=x[10:], y=y[10:], group=np.arange(20) // 2)
    found = split(read(spec(tmp_path / "a.npz", test_data=tmp_path / "b.npz"), 0), 0, said)
    assert sorted([*found.train, *found.validation]) == list(range(10))
    assert len(found.test) == 20
    assert said.warned("Duplicates", "Left out 10 such samples")
    assert said.warned("training and test splits share")
    np.savez(tmp_path / "c.npz", x=x, y=y)
    with pytest.raises(QlegoError, match="Test on samples that the training data doesn't hold"):
        split(read(spec(tmp_path / "a.npz", test_data=tmp_path / "c.npz"), 0), 0)
