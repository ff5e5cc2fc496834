"""A low-rank window slid over an image.

The train has the sites (channel, row, column, feature): a bank of filters. A feature is the log of
the mean square of one filter's response, so it measures a texture, such as lines of one slope,
wherever that lies.

The bank learns at full rank at first, where it is easier to train. Halfway, quimb decomposes it
and compresses it to the bond dimension, and the cores learn from then on.
"""

import math

import quimb.tensor as qtn
import torch

from qlego_ttn.layout import Design, Layout, weights

LONGEST_SIDE = 64  # Larger images are averaged down to this, so that a window spans enough of them.
_FLOOR = 1e-4


class SlidingImage(Layout):
    steps = 600
    batch_size = 32

    levels: torch.Tensor  # the pixels' mean and spread; a spread of 0 means each image's own

    def __init__(self, design: Design, window: int) -> None:
        super().__init__(design)
        self.sites = (design.shape[0], window, window, design.width)
        bonds = [
            min(design.bond, math.prod(self.sites[:cut]), math.prod(self.sites[cut:]))
            for cut in (1, 2, 3)
        ]
        shapes = [(self.sites[0], bonds[0]), (bonds[0], window, bonds[1])]
        shapes += [(bonds[1], window, bonds[2]), (bonds[2], design.width)]
        self.cores = torch.nn.ParameterList(weights(*shape) for shape in shapes)
        self.bias = weights(design.width)
        self.bank: torch.nn.Parameter | None = None
        self.register_buffer("levels", torch.zeros(2, dtype=torch.float64))

    def start(self, probe: torch.Tensor, random: torch.Generator) -> None:
        bank = torch.randn(self.sites, generator=random, dtype=torch.float32)
        self.bank = torch.nn.Parameter(bank / math.sqrt(bank[..., 0].numel()))
        x = probe.double()
        # Brightness means something in a picture; a scan's offset and gain are the instrument's.
        if x.shape[1] == 3 or torch.equal(x, x.round()):
            self.levels = torch.stack([x.mean(), x.std(correction=0)])

    def halfway(self) -> None:
        train = qtn.MatrixProductState.from_dense(self.filters(), dims=self.sites, cutoff=0.0)
        train.compress(max_bond=self.design.bond, cutoff=0.0)
        train.equalize_norms_()
        train.permute_arrays("lpr")
        for core, array in zip(self.cores, train.arrays, strict=True):
            core.copy_(array)
        self.bank = None

    def network(self) -> qtn.MatrixProductState:
        return qtn.MatrixProductState(list(self.cores), shape="lpr")

    def filters(self) -> torch.Tensor:
        """(channel, row, column, feature)"""
        if self.bank is not None:
            return self.bank
        dense: torch.Tensor = self.network().to_dense()
        return dense.view(self.sites)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        filters = self.filters().permute(3, 0, 1, 2)
        response = torch.nn.functional.conv2d(self.prepare(x), filters, self.bias)
        return torch.log(response.square().mean(dim=(2, 3)) + _FLOOR)

    def prepare(self, x: torch.Tensor) -> torch.Tensor:
        """Standardised images with the bank's channels, from one window to 64 pixels a side."""
        channels, window = self.sites[:2]
        x = x.double()  # The variance of a current in amperes can underflow float32.
        if x.shape[1] != channels:
            x = x.mean(dim=1, keepdim=True).expand(-1, channels, -1, -1)
        if max(x.shape[2:]) > LONGEST_SIDE:
            height, width = (min(side, LONGEST_SIDE) for side in x.shape[2:])
            x = torch.nn.functional.adaptive_avg_pool2d(x, (height, width))
        mean, spread = self.levels
        if spread == 0:
            spread, mean = torch.std_mean(x, dim=(1, 2, 3), correction=0, keepdim=True)
        x = ((x - mean) / torch.where(spread > 0, spread, 1)).float()
        below, right = (max(0, window - side) for side in x.shape[2:])
        return torch.nn.functional.pad(x, (0, right, 0, below))
