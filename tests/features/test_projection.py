import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.decomposition import PCA

from qlego_core import LegoRegressor, QlegoError
from qlego_core.blocks.raw import Raw
from qlego_core.features.projection import Projection


def fit(features, method, width, rescale=False):
    rows = np.arange(len(features))
    return Projection.fit(features, rows, method, width, seed=1, rescale=rescale)


@given(
    st.integers(2, 30), st.integers(1, 12), st.integers(1, 10), st.sampled_from(["pca", "random"])
)
def test_any_shape_projects_to_standardised_features_of_the_width(rows, columns, width, method):
    features = np.random.RandomState(rows).rand(rows, columns).astype(np.float32)
    projected = fit(features, method, width)(features)
    assert projected.shape == (rows, width)
    np.testing.assert_allclose(projected.mean(axis=0), 0, atol=1e-4)
    np.testing.assert_allclose(projected.std(axis=0), 1, atol=1e-4)


def test_pca_is_whitened_principal_components():
    features = np.random.RandomState(0).rand(200, 6) * np.arange(1, 7)
    theirs = PCA(3).fit_transform(features)
    np.testing.assert_allclose(fit(features, "pca", 3)(features), theirs / theirs.std(0), atol=1e-4)


def test_few_features_repeat():
    features = np.random.RandomState(0).rand(20, 2)
    projected = fit(features, "none", 5)(features)
    np.testing.assert_array_equal(projected[:, [0, 1, 0]], projected[:, 2:])


def test_a_table_s_units_do_not_matter():
    features = np.random.RandomState(0).rand(50, 6)
    other_units = features * [1e-9, 1, 1e6, 1, 1, 1]
    ours, theirs = (fit(x, "random", 3, rescale=True)(x) for x in (features, other_units))
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_only_the_given_rows_are_fitted():
    features = np.random.RandomState(0).rand(40, 4)
    changed = np.r_[features[:30], 100 * features[30:]]
    first, second = (
        Projection.fit(x, np.arange(30), "pca", 2, seed=1, rescale=False)
        for x in (features, changed)
    )
    np.testing.assert_array_equal(first.matrix, second.matrix)


def test_samples_of_another_size_are_refused():
    with pytest.raises(QlegoError, match="give 5 features, and the model was trained on 4"):
        fit(np.eye(4), "pca", 2)(np.eye(5))


@pytest.mark.parametrize(
    ("learns_from", "samples", "dimensions"),
    [("classes", 80, 1), ("targets", 80, 2), ("samples", 100, 0)],
)
def test_a_block_is_fitted_on_what_it_learns_from(learns_from, samples, dimensions):
    class Spy(Raw):
        def fit(self, data, context):
            self.seen = len(data), np.ndim(data.y)

    Spy.learns_from, x = learns_from, np.random.default_rng(0).normal(size=(100, 2))
    model = LegoRegressor(feature=Spy(), head="linear", epochs=5, lr=0.2).fit(x, x.sum(axis=1))
    assert model.feature_block.seen == (samples, dimensions)
