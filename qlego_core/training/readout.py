"""From a circuit's expectations to class logits."""

import torch
from torch import Tensor, nn

from qlego_core._util.errors import QlegoError
from qlego_core._util.limits import WIDE
from qlego_core._util.wording import setting
from qlego_core.training.objectives import Objective

# Expectations lie in [-1, 1], and unscaled logits that small can't get the loss under 0.127.
LOGIT_SCALE = 5.0


class FixedReadout(nn.Module):
    def __init__(self, matrix: Tensor) -> None:
        super().__init__()
        self.matrix: Tensor
        self.register_buffer("matrix", matrix)

    def forward(self, expectations: Tensor) -> Tensor:
        return expectations @ self.matrix


class LinearReadout(nn.Linear):
    def forward(self, expectations: Tensor) -> Tensor:
        return super().forward(LOGIT_SCALE * expectations)

    @torch.no_grad()
    def solve(self, expectations: Tensor, outputs: Tensor, noise: float) -> None:
        """Take the least-squares weights, for expectations that will have this variance added."""
        centred = (expectations - expectations.mean(dim=0)).double()
        moments = centred.T @ centred + len(centred) * noise * torch.eye(self.in_features)
        self.weight.copy_(torch.linalg.solve(moments, centred.T @ outputs.double()).T / LOGIT_SCALE)
        self.train()  # A centred readout then takes its centre from these.
        self.bias.add_((outputs - self(expectations)).mean(dim=0))


class CentredReadout(LinearReadout):
    """Takes the first batch's mean off the expectations, and starts small.

    What many expectations have in common would else turn each of Adam's steps into a jolt.
    """

    def __init__(self, observables: int, outputs: int) -> None:
        super().__init__(observables, outputs)
        self.centre: Tensor
        self.register_buffer("centre", torch.zeros(observables))
        with torch.no_grad():
            self.weight *= 0.1

    def forward(self, expectations: Tensor) -> Tensor:
        if self.training and not self.centre.any():
            self.centre.copy_(expectations.detach().mean(dim=0))
        return super().forward(expectations - self.centre)


def default_readout(objective: Objective, qubits: int) -> str:
    return "centred" if objective.readout == "linear" and qubits > WIDE else objective.readout


def make_readout(name: str, observables: int, classes: int) -> nn.Module:
    if name == "centred":
        return CentredReadout(observables, classes)
    if name == "linear":
        return LinearReadout(observables, classes)
    if (observables, classes) == (1, 2):
        # One expectation decides between two classes by its sign, and |0⟩ stands for the first.
        return FixedReadout((1 if name == "first" else LOGIT_SCALE) * torch.tensor([[0.5, -0.5]]))
    if classes > observables:
        raise QlegoError(
            f"head.readout={name} needs an observable for each of the model's {classes} outputs, "
            f"and the circuit has {observables}. Use {setting('head.readout', 'linear')}, or a "
            "circuit that measures more."
        )
    if name == "first":
        return FixedReadout(torch.eye(observables, classes))
    feeds = (torch.arange(observables)[:, None] % classes == torch.arange(classes)).float()
    return FixedReadout(LOGIT_SCALE * feeds / feeds.sum(dim=0).sqrt())
