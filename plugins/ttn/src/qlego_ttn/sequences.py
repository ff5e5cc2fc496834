"""A short non-negative train slid along both strands of a sequence.

The train has a core (bond, base, bond) for each base of the window and a last core (bond, feature).
Contracted with a window's one-hot bases it gives, for each feature, how much likelier the window is
under a hidden Markov model than at random. Diagonal cores would be `bond` position weight matrices;
the entries off the diagonal let them share parts. A feature is the log of the mean over windows.

Signed cores cancel and often learn nothing, so the cores are a softmax of the parameters,
in which the diagonal has a head start.

Two fixed features follow: GC content and CpG density.
"""

import quimb.tensor as qtn
import torch

from qlego_ttn.genome import composition
from qlego_ttn.layout import Design, Layout, weights

BASES = 4
_DIAGONAL = 6.0
_NOISE = 0.3
_FLOOR = 1e-6
_BASES_A_STEP = 12_800


class SlidingSequence(Layout):
    learning_rate = 0.1
    fixed = 2

    def __init__(self, design: Design, window: int) -> None:
        super().__init__(design)
        self.batch_size = batch_size_for(design)
        bond = design.bond
        # The axis that the softmax normalises comes first: (left bond and base, right bond).
        self.first = weights(BASES, bond)
        self.middle = weights(window - 1, bond * BASES, bond)
        self.last = weights(bond, design.width)

    def start(self, probe: torch.Tensor, random: torch.Generator) -> None:
        for parameter in self.parameters():
            parameter.normal_(std=_NOISE, generator=random)

    def penalty(self) -> torch.Tensor:
        # Without this pull towards indifference, spare features learn the training set by heart.
        return torch.stack([parameter.square().sum() for parameter in self.parameters()]).sum()

    def network(self) -> qtn.MatrixProductState:
        bond, width = self.last.shape
        diagonal = _DIAGONAL * torch.eye(bond, dtype=self.last.dtype)
        first = BASES * self.first.softmax(0)
        middle = BASES * (self.middle + diagonal.repeat_interleave(BASES, dim=0)).softmax(1)
        last = (self.last + diagonal[:, torch.arange(width) % bond]).softmax(0)
        cores = [first, *torch.unflatten(middle, 1, (bond, BASES)), last]
        return qtn.MatrixProductState(cores, shape="lpr")

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        network = self.network()
        network.permute_arrays("rlp")
        first, *middle, last = network.arrays
        window = 1 + len(middle)

        x, lengths = filled(x, window)
        places = x.shape[1] - window + 1
        counted = torch.arange(places) <= (lengths - window)[:, None]

        # Laid out (base, strand and sample, place), so that each step is one wide matrix product.
        strands = torch.cat([x, x.flip(1, 2)]).permute(2, 0, 1).contiguous()
        state = first @ strands[..., :places].flatten(1)
        for offset, core in enumerate(middle, start=1):
            bases = strands[..., offset : offset + places].flatten(1)
            state = core.flatten(1) @ (state[:, None] * bases).flatten(0, 1)
        mask = torch.stack([counted, counted.flip(1)])
        pooled = (state.view(-1, *mask.shape) * mask).sum(dim=(1, 3)) / mask.sum(dim=(0, 2))
        return torch.cat([torch.log(pooled.T @ last + _FLOOR), composition(x)], dim=1)


def batch_size_for(design: Design) -> int:
    """A step's work and memory grow with the bases in its batch."""
    return min(64, max(16, _BASES_A_STEP // design.shape[0]))


def filled(x: torch.Tensor, window: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The sequences, each filled up with N to at least the window, and their lengths."""
    lengths = (x.any(dim=2) * torch.arange(1, x.shape[1] + 1)).amax(dim=1).clamp(min=window)
    x = torch.nn.functional.pad(x, (0, 0, 0, int(lengths.max()) - x.shape[1]))
    x = torch.where(x.any(dim=2, keepdim=True), x, 1 / BASES)
    return x * (torch.arange(x.shape[1]) < lengths[:, None])[..., None], lengths
