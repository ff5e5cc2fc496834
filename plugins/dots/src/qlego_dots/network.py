"""The network, and what it is shown of a scan."""

from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional

from qlego_dots.device import SIZE

WIDTH = 64

# (channels, stride). The last layer sees 39 pixels a side.
_LAYERS = ((32, 2), (48, 2), (48, 1), (64, 2), (WIDTH, 1))
_VIEWS = 4
_TINY = 1e-4


def network() -> nn.Sequential:
    """From `views` to (batch, WIDTH). Pooling over position leaves only what kind of pattern."""
    layers: list[nn.Module] = []
    before = _VIEWS
    for channels, stride in _LAYERS:
        convolution = nn.Conv2d(before, channels, 3, stride, 1, bias=False, dtype=torch.float32)
        layers += [convolution, nn.BatchNorm2d(channels, dtype=torch.float32), nn.ReLU(True)]
        before = channels
    whole = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())
    return whole.to(memory_format=torch.channels_last)


def standardised(x: Tensor) -> Tensor:
    """Images of any size, unit and offset as (batch, 1, SIZE, SIZE), of mean 0 and variance 1."""
    x = x.double().mean(dim=1, keepdim=True)
    x = x - x[..., :1, :1]  # so that a blank scan is exactly 0, however it is resized
    if x.shape[2:] != (SIZE, SIZE):
        x = functional.interpolate(x, (SIZE, SIZE), mode="bilinear", antialias=True)
    spread, mean = torch.std_mean(x, dim=(2, 3), correction=0, keepdim=True)
    return ((x - mean) / torch.where(spread > 0, spread, 1)).float()


def turned(x: Tensor, way: int) -> Tensor:
    """One of the eight ways to swap and reverse the gates."""
    x = x.flip([axis for axis in (2, 3) if way >> (axis - 2) & 1])
    return x.transpose(2, 3) if way & 4 else x


def views(x: Tensor) -> Tensor:
    """Of a standardised scan: itself, its two gradients, and its detail at an even contrast.

    The gradients lose a sensor's slope. The detail shows faint lines near pinch-off as clearly as
    strong ones. All are compressed, so that a few tall peaks don't drown the rest.
    """
    derivative, trend, neighbourhood = _filters()
    slopes = torch.cat([derivative @ x, x @ derivative.T], dim=1)
    slopes -= slopes[..., ::3, ::3].flatten(2).median(dim=2).values[..., None, None]
    slopes /= slopes.abs().mean(dim=(1, 2, 3), keepdim=True) + _TINY
    detail = x - trend @ x @ trend.T
    size = detail.abs()
    floor = 0.1 * size.mean(dim=(2, 3), keepdim=True) + _TINY
    detail /= neighbourhood @ size @ neighbourhood.T + floor
    shown = torch.cat([x, slopes, detail], dim=1)
    shown *= shown.abs().add_(1).rsqrt_()
    return shown.contiguous(memory_format=torch.channels_last)


@cache
def _filters() -> tuple[Tensor, Tensor, Tensor]:
    """Matrices that act along one axis: a derivative, a local straight line and a local mean."""
    place = torch.arange(SIZE, dtype=torch.float32)
    offset = place - place[:, None]

    def gaussian(sigma: float) -> Tensor:
        weight = torch.exp(-0.5 * (offset / sigma) ** 2) * (offset.abs() < 4 * sigma)
        return weight / weight.sum(dim=1, keepdim=True)

    # Unlike a local mean, a fitted line follows a slope right up to the edge.
    near = gaussian(2)
    centre = (near * offset).sum(dim=1, keepdim=True)
    variance = (near * (offset - centre) ** 2).sum(dim=1, keepdim=True)
    line = near * (1 - centre * (offset - centre) / variance)
    return torch.gradient(torch.eye(SIZE, dtype=torch.float32), dim=0)[0], line, gaussian(5)
