"""Images to vectors, through the model's own resizing and normalisation."""

from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from torch import Tensor

from qlego_core import Dataset
from qlego_transformers.hub import ModelFiles
from qlego_transformers.towers import Tower, pool

_IMAGES_A_PASS = 4
_PROBED_IMAGES = 64


class Vision(Tower):
    """`levels` are the values taken as black and white. Without them, each image's own are."""

    kind = "image"
    input_names = ("pixel_values",)

    def __init__(
        self, files: ModelFiles, pooling: str | None, levels: tuple[float, float] | None
    ) -> None:
        super().__init__(files, pooling)
        self.levels = levels
        self.processor = files.load(transformers.AutoImageProcessor)

    def features(self, x: NDArray[Any]) -> Tensor:
        return torch.cat(list(map(self._pass, torch.split(torch.tensor(x), _IMAGES_A_PASS))))

    def _pass(self, images: Tensor) -> Tensor:
        x, within = images.double(), (1, 2, 3)
        black, white = self.levels or (x.amin(within, keepdim=True), x.amax(within, keepdim=True))
        x = ((x - black) / (white - black)).nan_to_num(0, 1, 0).float().expand(-1, 3, -1, -1)
        how = {"return_tensors": "pt", "input_data_format": "channels_first"}
        inputs = self.processor(images=list(255 * x), **how)
        if self.is_joint:
            return self.joint(inputs)
        output = self.network(**inputs)
        pooled: Tensor | None = output.get("pooler_output")
        if pooled is not None and self.has_pooler and self.pooling is None:
            return pooled.flatten(1)
        states = output.last_hidden_state
        states = states.flatten(2).transpose(1, 2) if states.ndim == 4 else states
        has_token = hasattr(getattr(self.network, "embeddings", None), "cls_token")
        return pool(states, None, self.pooling or ("first" if has_token else "mean"))


def levels_of(data: Dataset) -> tuple[float, float] | None:
    """Brightness means something in a picture; a scan's offset and gain are the instrument's."""
    rows = np.linspace(0, len(data) - 1, min(len(data), _PROBED_IMAGES)).astype(int)
    batches = data.take(rows).batches()
    low, high, whole = zip(
        *((x.min(), x.max(), (x == x.round()).all()) for x in batches), strict=True
    )
    if not (all(whole) or data.x.shape[1] == 3):
        return None
    black, white = float(min(low)), float(max(high))
    return (0, 255) if black >= 0 and 128 <= white <= 255 else (black, white)
