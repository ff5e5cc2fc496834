"""Building a timm network with real weights. No path here ends in a random network."""

import hashlib
import re
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import timm
import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache

from qlego_core import QlegoError, setting


def _offline() -> str:
    return f"Download the weights elsewhere and pass {setting('feature.weights', 'FILE')}."


def full_name(given: str) -> str:
    """`architecture.tag` of a model in timm's own registry, which can't name a path or a repo."""
    name = re.sub(r"^(hf[-_]hub:)?timm/", "", given)  # as the hub's pages spell it
    tagged = timm.list_pretrained()
    if name in tagged:
        return name
    if name not in timm.list_models():
        nearest = get_close_matches(name.lower(), [*timm.list_models(), *tagged], n=1)
        hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
        raise QlegoError(
            f"timm has no model {given!r}.{hint} timm.list_pretrained() lists the names. For "
            "weights of your own, name their architecture and add "
            f"{setting('feature.weights', 'FILE')}."
        )
    tag = published(name).tag
    return f"{name}.{tag}" if tag else name


def published(name: str) -> Any:
    """timm's record of how the model was trained and where its weights are."""
    return timm.models.get_pretrained_cfg(name) or timm.models.PretrainedCfg()


def from_hub(name: str, note: Callable[[str], None]) -> torch.nn.Module:
    record = published(name)
    filename = record.hf_hub_filename or "model.safetensors"
    if not record.hf_hub_id or not filename.endswith(".safetensors"):
        raise QlegoError(f"The hub has no safetensors weights for {name}. {_offline()}")
    repo, _, revision = record.hf_hub_id.partition("@")
    # The cache comes first: asking the hub whether it is current takes long when offline.
    file = try_to_load_from_cache(repo, filename, revision=revision or None)
    if not isinstance(file, str):
        note(f"Downloading the weights of {name} from huggingface.co, once.")
        try:
            file = hf_hub_download(repo, filename, revision=revision or None)
        except Exception as error:
            raise QlegoError(
                f"The weights of {name} aren't in the cache, and huggingface.co/{repo} didn't give "
                f"them ({type(error).__name__}). Check the connection. Or: {_offline()}"
            ) from error
    try:
        source = {"file": file, "custom_load": False}
        return _create(name, pretrained=True, pretrained_cfg_overlay=source)
    except Exception as error:
        raise QlegoError(
            f"The cached weights of {name} can't be read ({error}). Delete {Path(file).resolve()} "
            "and run again."
        ) from error


def from_file(name: str, given: str) -> torch.nn.Module:
    path = Path(given).expanduser()
    if not path.is_file():
        raise QlegoError(f"feature.weights={given}: there is no such file.")
    try:
        tensors = timm.models.load_state_dict(str(path), weights_only=True)
    except Exception as error:
        raise QlegoError(
            f"feature.weights={given} is neither a .safetensors file nor a PyTorch file of tensors "
            "alone. Save a model's weights with torch.save(model.state_dict(), FILE)."
        ) from error
    return from_tensors(name, tensors, f"feature.weights={given}")


def from_tensors(name: str, tensors: Mapping[str, torch.Tensor], source: str) -> torch.nn.Module:
    """The network with every one of its weights taken from `tensors`; a classifier's are unused."""
    network = _create(name, pretrained=False)
    misfit = f"{source} doesn't hold the weights of {name}"
    advice = (
        f"Name their architecture with {setting('feature', 'timm')} and "
        f"{setting('feature.model', 'NAME')}."
    )
    try:
        missing, unused = network.load_state_dict(tensors, strict=False)
    except RuntimeError as error:
        raise QlegoError(f"{misfit}: the tensors' shapes differ. {advice}") from error
    if missing:
        raise QlegoError(f"{misfit}: {len(missing)} are missing, such as {missing[0]}. {advice}")
    # ResNet34's file holds all of ResNet18's names, so spare tensors are a misfit too.
    classifier = published(name).classifier or ()
    heads = [classifier] if isinstance(classifier, str) else classifier
    prefixes = tuple(f"{head.partition('.')[0]}." for head in heads)
    if spare := [key for key in unused if not key.startswith(prefixes)]:
        raise QlegoError(f"{misfit}: {len(spare)} have no place, such as {spare[0]}. {advice}")
    return network


def digest(network: torch.nn.Module) -> str:
    """A hash of the live weights and buffers."""
    sha = hashlib.sha256()
    for key, tensor in sorted(network.state_dict().items()):
        sha.update(key.encode())
        sha.update(tensor.cpu().contiguous().numpy())
    return sha.hexdigest()


def _create(name: str, **arguments: object) -> torch.nn.Module:
    # timm draws initial weights from torch's global generator before it loads the real ones.
    with torch.random.fork_rng(devices=[]):
        network: torch.nn.Module = timm.create_model(name, num_classes=0, **arguments)
    return network.float().eval().requires_grad_(False)
