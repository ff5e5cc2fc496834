"""The authors' form: a tensor-train matrix times the flattened input, with ReLU between cores.

The input is padded with zeros and folded into a tensor with one axis for each core. A core
(bond, input axis, output axis, bond) swaps one input axis for an output axis. Every input value has
its own weights, so this layout can't see a pattern that moves.
"""

import math

import quimb.tensor as qtn
import torch

from qlego_core import QlegoError
from qlego_ttn.layout import Design, Layout, weights

_LONGEST_AXIS = 32


class Matrix(Layout):
    mean: torch.Tensor
    gain: torch.Tensor

    def __init__(self, design: Design) -> None:
        super().__init__(design)
        values = math.prod(design.shape)
        self.axes = _input_axes(values)
        outputs = _factors(design.width, len(self.axes))
        bonds = [1, *[design.bond] * (len(self.axes) - 1), 1]
        shapes = list(zip(bonds, self.axes, outputs, bonds[1:], strict=False))
        self.cores = torch.nn.ParameterList(weights(*shape) for shape in shapes)
        self.biases = torch.nn.ParameterList(weights(*shape[2:]) for shape in shapes[:-1])
        self.register_buffer("mean", torch.zeros(values, dtype=torch.float64))
        self.register_buffer("gain", torch.ones(values, dtype=torch.float64))

    def start(self, probe: torch.Tensor, random: torch.Generator) -> None:
        for core in self.cores:
            core.normal_(std=(core.shape[0] * core.shape[1]) ** -0.5, generator=random)
        for bias in self.biases:
            bias.normal_(std=0.5, generator=random)
        spread, self.mean = torch.std_mean(probe.flatten(1).double(), dim=0, correction=0)
        # A table's columns come in different units; pixels and bases share one.
        if self.design.kind != "table":
            spread[:] = spread.square().mean().sqrt()
        self.gain = torch.where(spread > 0, 1 / spread, 0)

    def network(self) -> qtn.MatrixProductOperator:
        first, *middle, last = self.cores
        return qtn.MatrixProductOperator([first[0], *middle, last[..., 0]], shape="ldur")

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if x.shape[1:] != self.design.shape:
            raise QlegoError(
                f"These samples have the shape {tuple(x.shape[1:])}, and the matrix layout of ttn "
                f"was fitted on {self.design.shape}. Give samples of that shape, or fit it again."
            )
        x = ((x.flatten(1) - self.mean) * self.gain).float()
        x = torch.nn.functional.pad(x, (0, math.prod(self.axes) - x.shape[1]))
        network = self.network()
        state = qtn.Tensor(torch.unflatten(x, 1, self.axes), ("sample", *network.lower_inds))
        for site, bias in enumerate(self.biases):
            legs = (network.upper_ind(site), network.bond(site, site + 1))
            state = state @ network[site]
            state.transpose_(*(leg for leg in state.inds if leg not in legs), *legs)
            state = qtn.Tensor(torch.relu(state.data + bias), state.inds)
        features: torch.Tensor = (state @ network[-1]).transpose("sample", *network.upper_inds).data
        return features.flatten(1)


def _input_axes(values: int) -> tuple[int, ...]:
    """The fewest axes of near-equal length, two or more, that hold `values`."""
    count = max(2, math.ceil(math.log(values, _LONGEST_AXIS)))
    axes: list[int] = []
    for left in range(count, 0, -1):
        axes.append(math.ceil((values / math.prod(axes)) ** (1 / left)))
    return tuple(axes)


def _factors(number: int, count: int) -> list[int]:
    """`count` near-equal whole numbers whose product is `number`."""
    if count == 1:
        return [number]
    first = max(f for f in range(1, number + 1) if number % f == 0 and f**count <= number)
    return [first, *_factors(number // first, count - 1)]
