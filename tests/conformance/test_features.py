"""Each rule for feature blocks catches the fault that it is named for."""

import numpy as np
import pytest
import torch

from qlego_core import BlockState, Dataset, FeatureBlock
from qlego_core.conformance import check_block, features
from tests.conformance.support import assert_breaks, rules_in


class Pca(FeatureBlock):
    def fit(self, data, context):
        x = np.concatenate(list(data.batches()))
        self.axes = np.linalg.svd(x - x.mean(axis=0))[2][: context.width].T

    def transform(self, x):
        return x @ self.axes

    def state(self):
        return BlockState({"axes": self.axes})

    def restore(self, state):
        self.axes = state.arrays["axes"]


class RefittedPerBatch(Pca):
    def transform(self, x):
        return x @ np.linalg.svd(x - x.mean(axis=0))[2][:4].T


class BatchNormLeftTraining(FeatureBlock):
    def __init__(self):
        self.norm = torch.nn.BatchNorm1d(12, affine=False)

    def transform(self, x):
        return self.norm(torch.tensor(x)).numpy()

    def state(self):
        return BlockState({"mean": self.norm.running_mean.numpy()})

    def restore(self, state):
        self.norm.running_mean = torch.tensor(state.arrays["mean"])


class Drifting(Pca):
    def transform(self, x):
        self.axes = self.axes * (1 + 1e-6)
        return super().transform(x)


class Transposed(Pca):
    def transform(self, x):
        return super().transform(x).T


class Logarithm(Pca):
    def transform(self, x):
        with np.errstate(invalid="ignore"):
            return np.log(super().transform(x))


class Constant(Pca):
    def transform(self, x):
        return np.ones((len(x), 4))


class InPlace(Pca):
    def transform(self, x):
        x -= 1
        return super().transform(x)


class Unseeded(Pca):
    def fit(self, data, context):
        self.axes = np.random.default_rng().normal(size=(12, 4))


class SeedsTheGlobalGenerator(Pca):
    def fit(self, data, context):
        torch.manual_seed(torch.initial_seed() + 1)
        super().fit(data, context)


class Forgetful(Pca):
    shift = 0.0

    def fit(self, data, context):
        super().fit(data, context)
        self.shift = 1.0

    def transform(self, x):
        return super().transform(x) + self.shift


class PretrainedForOneWidth(Pca):
    pretrainable = True


class TooWide(FeatureBlock):
    projection = "none"

    def transform(self, x):
        return x.copy()


FAULTS = {
    RefittedPerBatch: features.gives_the_same_features_alone_or_in_a_batch,
    BatchNormLeftTraining: features.stays_frozen,
    Drifting: features.stays_frozen,
    Transposed: features.gives_a_row_of_finite_features_for_each_sample,
    Logarithm: features.gives_a_row_of_finite_features_for_each_sample,
    Constant: features.gives_a_row_of_finite_features_for_each_sample,
    InPlace: features.leaves_its_input_unchanged,
    Unseeded: features.gives_one_result_for_one_seed,
    SeedsTheGlobalGenerator: features.gives_one_result_for_one_seed,
    Forgetful: features.comes_back_from_its_saved_state,
    PretrainedForOneWidth: features.has_a_width_of_its_own,
    TooWide: features.fits_the_encoder_without_a_projection,
}


def test_the_block_without_the_faults_passes():
    check_block(Pca())


@pytest.mark.parametrize("block", FAULTS)
def test_the_fault_is_caught(block):
    with torch.random.fork_rng():
        assert_breaks(block(), FAULTS[block])


def test_every_rule_has_a_fault():
    assert set(FAULTS.values()) == rules_in(features)


def test_one_error_names_every_broken_rule():
    with pytest.raises(AssertionError, match=r"(?s)alone_or_in_a_batch.*stays_frozen.*eval mode"):
        check_block(BatchNormLeftTraining())


def test_a_plain_torch_module_passes_because_qlego_freezes_it():
    layers = torch.nn.Conv2d(1, 3, 3), torch.nn.BatchNorm2d(3), torch.nn.Dropout()
    images = np.random.default_rng(0).random((8, 1, 6, 6), np.float32)
    check_block(torch.nn.Sequential(*layers), data=Dataset(kind="image", x=images))
