"""Images that are no scans, which the network learns to tell from scans."""

from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

from qlego_dots.device import SIZE
from qlego_dots.network import standardised

_LEAVES = 24


def decoys(count: int) -> Tensor:
    """(count, 1, SIZE, SIZE): random fields, overlapping shapes, photographs and blanks."""

    def uniform() -> Tensor:
        return torch.rand(count, 1, 1, 1, dtype=torch.float32)

    frequency = torch.fft.fftfreq(2 * SIZE, dtype=torch.float32)
    radius = torch.hypot(frequency[:, None], frequency[: SIZE + 1]).clamp(min=0.5 / SIZE)
    white = torch.randn(2, count, 1, *radius.shape, dtype=torch.complex64)
    spectrum = white * radius ** -(3 * uniform())  # from white noise to smooth hills
    field, other = (standardised(each[..., :SIZE, :SIZE]) for each in torch.fft.irfft2(spectrum))
    patches = torch.round(other * uniform()) + uniform() * field
    plain = torch.where(uniform() < 0.3, patches, field) * (uniform() > 0.05)
    scenes = [_crops(count), _crops(count)]
    scene = torch.where(uniform() < 0.5, scenes[0], _leaves(*scenes))
    return standardised(torch.where(uniform() < 0.75, scene, plain))


def _crops(count: int) -> Tensor:
    """Of the photographs, at any scale, angle and contrast."""
    crops = []
    for _ in range(count):
        which, zoom, turn, left, top, gamma = torch.rand(6, dtype=torch.float32)
        picture = _photographs()[int(which * len(_photographs()))]
        angle = 2 * torch.pi * turn * (turn < 0.5)
        cos, sin, scale = angle.cos(), angle.sin(), (0.8 + zoom) * SIZE / picture.shape[-1]
        rows = [
            scale * cos,
            -scale * sin,
            1.6 * left - 0.8,
            scale * sin,
            scale * cos,
            1.6 * top - 0.8,
        ]
        grid = functional.affine_grid(torch.stack(rows).view(1, 2, 3), [1, 1, SIZE, SIZE], False)
        crop = functional.grid_sample(picture, grid, "bilinear", "reflection", False)
        crops.append((crop + 0.02) ** 4 ** (gamma - 0.5))
    return standardised(torch.cat(crops))


@cache
def _photographs() -> list[Tensor]:
    """scikit-learn's two, in each colour and at several sizes."""
    from sklearn.datasets import load_sample_images

    colours = [torch.tensor(image).permute(2, 0, 1) / 255 for image in load_sample_images().images]
    return [
        functional.interpolate(plane[None, None].float(), side, mode="bilinear", antialias=True)
        for plane in torch.cat(colours)
        for side in (64, 96, 160, 320)
    ]


def _leaves(texture: Tensor, warp: Tensor) -> Tensor:
    """The dead-leaves model of scenes: shaded, textured shapes of all sizes that overlap."""
    draws = torch.rand(11, len(texture), _LEAVES, 1, 1, dtype=torch.float32)
    left, top, size, length, turn, boxy, grey, shade, grain, shown, rough = draws
    place = torch.linspace(0, 1, SIZE, dtype=torch.float32)
    x, y = place - left + 0.02 * rough[:, :1] ** 2 * warp, place[:, None] - top
    angle = torch.pi * turn * (turn[:, :1] < 0.6)  # Buildings and horizons are upright.
    along, across = x * angle.cos() + y * angle.sin(), y * angle.cos() - x * angle.sin()
    # The later leaves lie on top, and are the smaller.
    radius = 0.03 * 20 ** size.sort(dim=1, descending=True).values
    stretch = 16 ** (length - 0.5)
    along, across = along / (radius * stretch), across * stretch / radius
    reach = torch.where(boxy < 0.4, torch.maximum(along.abs(), across.abs()), along.hypot(across))
    inside = (reach < 1) & (shown < 0.1 + shown[:, :1])
    uppermost = (inside * torch.arange(_LEAVES)[:, None, None]).amax(dim=1, keepdim=True)
    surfaces = grey + 0.4 * shade**2 * (along - reach**2).tanh() + 0.25 * grain**2 * texture
    image = surfaces.gather(1, uppermost)
    blurred = functional.avg_pool2d(image, 3, 1, 1, count_include_pad=False)
    return torch.lerp(image, blurred, 0.4 + 0.6 * shade[:, :1])
