"""A user's own torch module as a frozen feature block."""

import torch
from torch import nn

from qlego_core._util.arrays import Floats
from qlego_core._util.errors import QlegoError
from qlego_core._util.tensorfile import state_digest
from qlego_core.protocols.feature import BlockState, FeatureBlock


class TorchModule(FeatureBlock):
    # Its code can change while its weights don't, and a stale cache would hide that.
    cached = False

    def __init__(self, module: nn.Module) -> None:
        self.module = module

    def transform(self, x: Floats) -> Floats:
        like = next(self.module.parameters(), torch.empty(0))
        with torch.no_grad():
            output = self.module.eval()(torch.tensor(x).to(like))
        if not isinstance(output, torch.Tensor):
            raise QlegoError(
                f"The feature block {type(self.module).__name__} must return one tensor, not a "
                f"{type(output).__name__}. Wrap it in a module that picks or pools one. For a timm "
                "backbone, use num_classes=0 in place of features_only=True."
            )
        features: Floats = output.reshape(len(x), -1).float().cpu().numpy()
        return features

    def state(self) -> BlockState:
        tensors = self.module.state_dict()
        return BlockState({name: t.detach().float().cpu().numpy() for name, t in tensors.items()})

    def restore(self, state: BlockState) -> None:
        if state_digest(state) != state_digest(self.state()):
            raise QlegoError(
                "This module's weights differ from those that the run was trained with. "
                "Those are in the run's feature.safetensors."
            )

    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.module.parameters())

    def provenance(self) -> str:
        return f"the caller's own {type(self.module).__name__}"
