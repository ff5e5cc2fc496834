import numpy as np
import pytest

from qlego_core import BlockState, Dataset, FitContext, LegoClassifier, QlegoError, QlegoWarning
from qlego_core.conformance import checks_for
from qlego_pca.block import PrincipalComponents


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("QLEGO_CACHE_DIR", str(tmp_path))


def samples(*shape, seed=0):
    random = np.random.default_rng(seed)
    return (3 + random.normal(size=shape) * random.uniform(1, 9, shape[1:])).astype(np.float32)


def fitted(x, kind="table", width=3, **options):
    block = PrincipalComponents(**options)
    block.fit(Dataset(kind=kind, x=x), FitContext(width=width, seed=0))
    return block


def assert_principal(features, x):
    """Each feature follows one left singular vector of `x`, in order, up to sign and scale."""
    x = x.reshape(len(x), -1).astype(np.float64)
    expected = np.linalg.svd(x - x.mean(axis=0), full_matrices=False)[0][:, : features.shape[1]]
    cosines = (features / np.linalg.norm(features, axis=0) * expected).sum(axis=0)
    np.testing.assert_allclose(np.abs(cosines), 1, atol=1e-5)


@pytest.mark.parametrize("check", checks_for("pca"), ids=str)
def test_it_conforms(check):
    check()


@pytest.mark.parametrize(
    ("kind", "shape", "options", "standardized"),
    [
        ("table", (7,), {}, True),
        ("table", (7,), {"standardize": False}, False),
        ("image", (3, 4, 5), {}, False),
        ("image", (1, 4, 5), {"standardize": True}, True),
        ("sequence", (6, 4), {}, False),
    ],
)
def test_it_matches_a_singular_value_decomposition(kind, shape, options, standardized):
    x = samples(40, *shape)
    features = fitted(x, kind, **options).transform(x)
    assert features.shape == (40, 3)
    assert_principal(features, x / x.std(axis=0) if standardized else x)


@pytest.mark.parametrize("kind", ["table", "image"])
@pytest.mark.parametrize("unit", [1e-25, 1e25])
def test_units_change_nothing(kind, unit):
    x = samples(30, 6) if kind == "table" else samples(30, 1, 3, 3)
    scaled = x * np.float32(unit)
    expected = fitted(x, kind).transform(x)
    np.testing.assert_allclose(fitted(scaled, kind).transform(scaled), expected, atol=1e-4)


def test_constant_and_repeated_columns_give_no_feature():
    x = samples(30, 2)
    x = np.column_stack([x, x[:, 0], np.full(30, 0.1, np.float32)])
    block = fitted(x, width=4)
    assert block.transform(x).shape == (30, 2)
    np.testing.assert_array_equal(block.transform(x + 50 * np.eye(4)[3]), block.transform(x))


def test_samples_that_are_all_alike_get_a_warning_and_finite_features():
    x = np.ones((5, 3), np.float32)
    with pytest.warns(QlegoWarning, match="all the same"):
        assert not fitted(x).transform(x).any()


def test_large_data_is_fitted_on_a_share_of_its_rows(monkeypatch):
    monkeypatch.setattr("qlego_pca.block.MAX_FIT_VALUES", 600)
    x, asked = samples(1000, 6), []

    class Counted:
        shape = x.shape

        def __getitem__(self, rows):
            asked.extend(rows)
            return x[rows]

    assert fitted(Counted()).transform(x).shape == (1000, 3)
    assert len(set(asked)) == len(asked) == 100
    assert max(asked) > 900


def test_samples_of_another_shape_are_refused():
    with pytest.raises(QlegoError, match=r"shape \(5,\), and pca was fitted on \(6,\)"):
        fitted(samples(9, 6)).transform(samples(2, 5))


def test_a_newer_or_damaged_state_is_refused():
    state = fitted(samples(9, 6)).state()
    with pytest.raises(QlegoError, match="Upgrade"):
        PrincipalComponents().restore(BlockState(state.arrays, {"version": 2}))
    with pytest.raises(QlegoError, match="damaged"):
        PrincipalComponents().restore(BlockState({**state.arrays, "mean": np.ones(2)}, state.meta))


def test_a_model_with_it_tells_dna_of_two_compositions_apart():
    pytest.importorskip("qlego_dna")
    random = np.random.default_rng(0)
    y = np.arange(100) % 2
    dna = ["".join(random.choice(list("ACGT" + ("GC" if c else "AT") * 3), 30)) for c in y]
    model = LegoClassifier(feature="pca", head="linear", qubits=2, lr=0.1).fit(dna[:70], y[:70])
    assert model.score(dna[70:], y[70:]) > 0.9
