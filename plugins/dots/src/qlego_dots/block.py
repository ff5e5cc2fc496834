"""The `dotnet` feature block."""

import numpy as np
import torch
from numpy.typing import NDArray

from qlego_core import BlockState, Dataset, FeatureBlock, FitContext, QlegoError
from qlego_dots import MIXED, STEPS
from qlego_dots.network import network, standardised, turned, views
from qlego_dots.training import train

STATE_VERSION = 1

_AT_ONCE = 8  # Their intermediate results stay in the processor's cache.


class DotNet(FeatureBlock):
    """The network's features, averaged over the eight ways to swap and reverse the gates.

    With the sign fixed by skewness, they don't depend on how a scan was swept, wired or scaled.
    """

    pretrainable = True
    pretrained_on = MIXED
    unit_free = True

    _network: torch.nn.Sequential

    def __init__(self, steps: int | None = None) -> None:
        self._steps = steps

    def fit(self, data: Dataset, context: FitContext) -> None:
        classes, y = np.unique(() if data.y is None else data.y, return_inverse=True)
        if len(classes) < 2:
            raise QlegoError(
                "dotnet learns from labels, and these scans have no more than one class. Give two "
                "or more."
            )
        self._network = train(data, y, self._steps or min(STEPS, len(data)), context)

    def transform(self, x: NDArray[np.floating]) -> NDArray[np.floating]:
        features = []
        for images in torch.split(torch.tensor(x), _AT_ONCE):
            scans = standardised(images)
            scans *= torch.where(scans.pow(3).sum(dim=(2, 3), keepdim=True) < 0, -1, 1)
            ways = torch.cat([turned(scans, way) for way in range(8)])
            features.append(self._network(views(ways)).unflatten(0, (8, -1)).mean(dim=0))
        return torch.cat(features).numpy()

    def state(self) -> BlockState:
        tensors = self._network.state_dict().items()
        arrays = {name: tensor.contiguous().numpy() for name, tensor in tensors}
        return BlockState(arrays, {"version": STATE_VERSION})

    def restore(self, state: BlockState) -> None:
        if (version := state.meta.get("version")) != STATE_VERSION:
            raise QlegoError(
                f"This dotnet block was saved in format {version}, and the plugin reads format "
                f"{STATE_VERSION}. Upgrade the plugin."
            )
        with torch.random.fork_rng(devices=()):
            restored = network()
        try:
            restored.load_state_dict({name: torch.tensor(a) for name, a in state.arrays.items()})
        except RuntimeError as error:
            raise QlegoError("The saved dotnet block is damaged. Pre-train it again.") from error
        self._network = restored.eval().requires_grad_(False)

    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self._network.parameters())
