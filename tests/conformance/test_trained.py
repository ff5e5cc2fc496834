"""Each rule for encoders and heads catches the fault that it is named for."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from qlego_core import Gate, Slot
from qlego_core.blocks.classical import Linear
from qlego_core.blocks.encoders import TensorProduct
from qlego_core.blocks.reupload import Reupload
from qlego_core.conformance import trained
from tests.conformance.support import assert_breaks, rules_in


class SlotShort(TensorProduct):
    def forward(self, features):
        return super().forward(features)[:, 1:]


class AlwaysFourQubits(TensorProduct):
    def build(self, qubits):
        return super().build(4)


class Normalised(TensorProduct):
    def forward(self, features):
        return features / features.norm(dim=1, keepdim=True)


class ScaledByTheBatch(TensorProduct):
    def forward(self, features):
        return super().forward(features - features.mean(dim=0))


class PhasesOnly(TensorProduct):
    def build(self, qubits):
        phases = tuple(Gate("RZ", (qubit,), Slot(qubit)) for qubit in range(qubits))
        return replace(super().build(qubits), gates=phases)


class Unseeded(Reupload):
    def build(self, encoding, layers):
        circuit = super().build(encoding, layers)
        self.weights.data += np.random.default_rng().normal()
        return circuit


class RebuiltShallower(Reupload):
    def rebuild(self, encoding, layers, saved):
        return self.build(encoding, 1)


class Detached(Reupload):
    def forward(self, features, angles):
        uploads, weights = super().forward(features, angles)
        return uploads, weights + weights.detach()


class Signed(Reupload):
    def forward(self, features, angles):
        uploads, weights = super().forward(features, angles)
        return uploads, weights.sign()


class LogitShort(Linear):
    def build(self, width, classes, budget):
        super().build(width, classes - 1, budget)


class Frozen(Linear):
    def build(self, width, classes, budget):
        super().build(width, classes, budget)
        self.requires_grad_(False)


class DropoutLeftOn(Linear):
    def forward(self, features):
        return torch.nn.functional.dropout(super().forward(features))


FAULTS = {
    SlotShort: trained.fills_the_shapes_that_it_promises,
    AlwaysFourQubits: trained.fills_the_shapes_that_it_promises,
    Normalised: trained.fills_the_shapes_that_it_promises,
    LogitShort: trained.fills_the_shapes_that_it_promises,
    ScaledByTheBatch: trained.gives_the_same_output_alone_or_in_a_batch,
    Unseeded: trained.gives_one_result_for_one_seed,
    DropoutLeftOn: trained.gives_one_result_for_one_seed,
    RebuiltShallower: trained.comes_back_from_its_saved_weights,
    Detached: trained.has_gradients_that_match_finite_differences,
    PhasesOnly: trained.responds_to_its_features_and_weights,
    Signed: trained.responds_to_its_features_and_weights,
    Frozen: trained.responds_to_its_features_and_weights,
}


@pytest.mark.parametrize("block", FAULTS)
def test_the_fault_is_caught(block):
    assert_breaks(block(), FAULTS[block])


def test_every_rule_has_a_fault():
    assert set(FAULTS.values()) == rules_in(trained)
