"""The `timm`, `resnet18` and `resnet50` feature blocks."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError

from qlego_core import BlockState, Dataset, FeatureBlock, FitContext, QlegoError
from qlego_timm import networks
from qlego_timm.preparation import Preparation

STATE_VERSION = 1

# Pixels in one pass through the network. More is no faster on a CPU, and takes gigabytes.
_CPU_PIXELS, _GPU_PIXELS = 300_000, 5_000_000


class _Meta(BaseModel):
    version: int
    model: str
    sha256: str
    preparation: Preparation


class Backbone(FeatureBlock):
    """The pooled output of a frozen network, before its classifier."""

    _network: torch.nn.Module
    _preparation: Preparation

    def __init__(
        self,
        model: str = "resnet18.a1_in1k",
        weights: str | None = None,
        size: int | None = None,
        scaling: str = "auto",
        device: str = "cpu",
    ) -> None:
        self._name = networks.full_name(model)
        self._weights = weights
        self._size = size
        self._scaling = scaling
        self._device = _usable_device(device)
        self._from_hub = weights is None

    def fit(self, data: Dataset, context: FitContext) -> None:
        published = networks.published(self._name)
        wanted = Preparation.fit(data, published, self._size, self._scaling)
        if self._weights is None:
            self._place(networks.from_hub(self._name, context.progress.note))
        else:
            self._place(networks.from_file(self._name, self._weights))
        self._preparation = wanted.taken_by(self._works, published.input_size[-1], self._size)

    def transform(self, x: NDArray[np.floating]) -> NDArray[np.floating]:
        pixels = _CPU_PIXELS if self._device.type == "cpu" else _GPU_PIXELS
        chunks = torch.split(torch.tensor(x), max(1, pixels // self._preparation.size**2))
        # With TF32, a GPU's features would differ from a CPU's, with which they share a cache.
        with torch.inference_mode(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            return torch.cat([self._features(chunk, self._preparation) for chunk in chunks]).numpy()

    def state(self) -> BlockState:
        meta = _Meta(
            version=STATE_VERSION,
            model=self._name,
            sha256=networks.digest(self._network),
            preparation=self._preparation,
        )
        tensors = {} if self._from_hub else self._network.state_dict()
        arrays = {key: tensor.cpu().contiguous().numpy() for key, tensor in tensors.items()}
        return BlockState(arrays, meta.model_dump(mode="json", exclude_defaults=True))

    def restore(self, state: BlockState) -> None:
        if (version := state.meta.get("version")) != STATE_VERSION:
            raise QlegoError(
                f"This backbone was saved in format {version}, and the timm plugin reads format "
                f"{STATE_VERSION}. Upgrade the plugin."
            )
        try:
            meta = _Meta.model_validate(state.meta)
        except ValidationError as error:
            raise QlegoError("The saved backbone is damaged. Assemble the model again.") from error
        name = networks.full_name(meta.model)
        if state.arrays:
            tensors = {key: torch.tensor(array) for key, array in state.arrays.items()}
            network = networks.from_tensors(name, tensors, "The saved backbone")
        else:
            network = networks.from_hub(name, note=lambda _: None)
        if (found := networks.digest(network)) != meta.sha256:
            raise QlegoError(
                f"The weights of {name} aren't those that this model was trained with (hash "
                f"{found[:12]}, not {meta.sha256[:12]}), so its predictions would be wrong. "
                "Bring back the old weights, or assemble the model again."
            )
        self._name, self._preparation, self._from_hub = name, meta.preparation, not state.arrays
        self._place(network)

    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self._network.parameters())

    def provenance(self) -> str:
        if self._from_hub:
            return f"pre-trained, from huggingface.co/{networks.published(self._name).hf_hub_id}"
        return f"{self._name.partition('.')[0]} with weights from a local file"

    def _place(self, network: torch.nn.Module) -> None:
        self._network = network.to(self._device)

    def _works(self, preparation: Preparation) -> bool:
        try:
            with torch.inference_mode():
                self._features(torch.zeros(1, 1, 1, 1), preparation)
        except (AssertionError, RuntimeError, ValueError):
            return False
        return True

    def _features(self, images: torch.Tensor, preparation: Preparation) -> torch.Tensor:
        x = preparation.apply(images, networks.published(self._name))
        x = x.to(self._device).contiguous(memory_format=torch.channels_last)
        features: torch.Tensor = self._network(x)
        return features.flatten(1).cpu()


class ResNet18(Backbone):
    def __init__(self, **options: Any) -> None:
        super().__init__("resnet18.a1_in1k", **options)


class ResNet50(Backbone):
    def __init__(self, **options: Any) -> None:
        super().__init__("resnet50.a1_in1k", **options)


def _usable_device(name: str) -> torch.device:
    try:
        torch.zeros(1, device=name).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise QlegoError(
            f"feature.device={name}: torch can't use that device on this machine. "
            "Give cpu, or cuda or mps where there is such a GPU."
        ) from error
    return torch.device(name)
