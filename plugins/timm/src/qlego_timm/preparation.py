"""From images in any units and of any size to what a backbone was trained on."""

from collections.abc import Callable
from typing import Any, Literal, Self

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, Field
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

from qlego_core import Dataset, QlegoError, setting
from qlego_timm import MAX_SIZE, MIN_SIZE

_SMALLEST_DEFAULT = 96
_PROBED_IMAGES = 64


class Preparation(BaseModel):
    """`levels` are the values taken as black and white. Without them, each image is given the
    brightness and contrast of a usual photograph.

    Runs of 0.1.0 have no `interpolation`. They resize bilinearly, and without `levels` they skip
    the model's own mean and deviation.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    size: int = Field(ge=MIN_SIZE, le=MAX_SIZE)
    levels: tuple[float, float] | None
    interpolation: Literal["bilinear", "bicubic"] | None = None

    @classmethod
    def fit(cls, data: Dataset, published: Any, size: int | None, scaling: str) -> Self:
        return cls(
            size=_size(data, published, size),
            levels=_levels(data, scaling),
            interpolation="bilinear" if published.interpolation == "bilinear" else "bicubic",
        )

    def taken_by(self, works: Callable[[Self], bool], native: int, given: int | None) -> Self:
        """At the nearest size that the network takes, since some need a multiple of their patch."""
        sizes = [-(-self.size // step) * step for step in (1, 16, 32, 64)]
        tried = (self.model_copy(update={"size": n}) for n in dict.fromkeys([*sizes, native]))
        found = next(filter(works, tried), None)
        if found is None:
            raise QlegoError(f"This model fails on images even of its own size, {native} pixels.")
        if given not in (None, found.size):
            raise QlegoError(
                f"This model can't take {setting('feature.size', given)}. It takes {found.size}."
            )
        return found

    def apply(self, images: torch.Tensor, published: Any) -> torch.Tensor:
        # In float64, since the variance of a current in amperes can underflow float32.
        x = images.double()
        if self.levels is None:
            spread, mean = torch.std_mean(x, dim=(1, 2, 3), correction=0, keepdim=True)
            x = (x - mean) / torch.where(spread > 0, spread, 1)
            if self.interpolation:
                x = _by_channel(IMAGENET_DEFAULT_MEAN) + _by_channel(IMAGENET_DEFAULT_STD) * x
        else:
            black, white = self.levels
            x = (x - black) / (white - black or 1)
        if self.levels or self.interpolation:
            x = (x - _by_channel(published.mean)) / _by_channel(published.std)
        size = published.input_size[1:] if published.fixed_input_size else self.size
        mode = self.interpolation or "bilinear"
        x = torch.nn.functional.interpolate(x.float(), size, mode=mode, antialias=True)
        return x.expand(-1, 3, -1, -1)


def _by_channel(values: tuple[float, ...]) -> torch.Tensor:
    return torch.tensor(values)[:, None, None]


def _size(data: Dataset, published: Any, given: int | None) -> int:
    native: int = published.input_size[-1]
    if published.fixed_input_size:
        if given not in (None, native):
            raise QlegoError(
                f"feature.size={given}: this model takes only {native} pixels a side. "
                "Leave the option out."
            )
        return native
    smallest = published.min_input_size[-1] if published.min_input_size else MIN_SIZE
    if given is not None and given < smallest:
        raise QlegoError(f"feature.size={given}: this model needs at least {smallest}.")
    return given or min(native, max(*data.x.shape[2:], _SMALLEST_DEFAULT, smallest))


def _levels(data: Dataset, scaling: str) -> tuple[float, float] | None:
    if scaling == "image":
        return None
    # A spread of images is enough, and fitting stays quick when the features are already cached.
    rows = np.linspace(0, len(data) - 1, min(len(data), _PROBED_IMAGES)).astype(int)
    black, white, whole = np.inf, -np.inf, True
    for batch in data.take(rows).batches():
        black, white = min(black, float(batch.min())), max(white, float(batch.max()))
        whole = whole and np.array_equal(batch, batch.round())
    # Brightness means something in a picture; a scan's offset and gain are the instrument's.
    picture = whole or data.x.shape[1] == 3
    return (black, white) if picture or scaling == "range" else None
