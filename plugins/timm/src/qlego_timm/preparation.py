"""From images in any units and of any size to what a backbone was trained on."""

from typing import Any, Self

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, Field

from qlego_core import Dataset, QlegoError
from qlego_timm import MAX_SIZE, MIN_SIZE

_SMALLEST_DEFAULT = 96
_PROBED_IMAGES = 64


class Preparation(BaseModel):
    """`levels` are the values taken as black and white; without them each image is standardised."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    size: int = Field(ge=MIN_SIZE, le=MAX_SIZE)
    levels: tuple[float, float] | None

    @classmethod
    def fit(cls, data: Dataset, published: Any, size: int | None, scaling: str) -> Self:
        return cls(size=_size(data, published, size), levels=_levels(data, scaling))

    def apply(self, images: torch.Tensor, published: Any) -> torch.Tensor:
        # In float64, since the variance of a current in amperes can underflow float32.
        x = images.double()
        if self.levels is None:
            spread, mean = torch.std_mean(x, dim=(1, 2, 3), correction=0, keepdim=True)
            x = (x - mean) / torch.where(spread > 0, spread, 1)
        else:
            black, white = self.levels
            mean, spread = (torch.tensor(v)[:, None, None] for v in (published.mean, published.std))
            x = ((x - black) / (white - black or 1) - mean) / spread
        size = published.input_size[1:] if published.fixed_input_size else self.size
        x = torch.nn.functional.interpolate(x.float(), size, mode="bilinear", antialias=True)
        return x.expand(-1, 3, -1, -1)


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
