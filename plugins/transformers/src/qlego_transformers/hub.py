"""A model's files: settings and safetensors only, so that nothing of a model's is ever run."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from huggingface_hub import snapshot_download
from huggingface_hub import utils as hub_utils
from numpy.typing import NDArray

from qlego_core import QlegoError, setting

_FILES = [
    "config.json",
    "model.safetensors",
    "model.safetensors.index.json",
    "model-*-of-*.safetensors",
    "preprocessor_config.json",
    "processor_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.*",
    "merges.txt",
    "*.model",
    "modules.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    "[0-9]_*/config.json",
    "[0-9]_*/model.safetensors",
]
_PLAIN_NAME = re.compile(r"(\d_\w+/)?\w[\w.-]*")
# A checkpoint may lack these, since no feature comes from them.
_UNUSED = re.compile(r"pooler\.|masked_spec_embed|(^|\.)decoder\.")


@dataclass(frozen=True)
class ModelFiles:
    """`name` is the model's in messages."""

    name: str
    folder: Path

    def paths(self) -> dict[str, Path]:
        found = (path for pattern in _FILES for path in self.folder.glob(pattern))
        return {path.relative_to(self.folder).as_posix(): path for path in sorted(found)}

    def digest(self) -> str:
        sha = hashlib.sha256()
        for name, path in self.paths().items():
            with path.open("rb") as file:
                sha.update(name.encode() + hashlib.file_digest(file, "sha256").digest())
        return sha.hexdigest()

    def contents(self) -> dict[str, NDArray[np.uint8]]:
        return {name: np.fromfile(path, np.uint8) for name, path in self.paths().items()}

    def settings(self, name: str) -> Any:
        """A JSON file's contents, or {} if the model has no such file."""
        path = self.paths().get(name)
        return json.loads(path.read_bytes()) if path else {}

    def load(self, auto: Any, **more: Any) -> Any:
        """Whatever one of transformers' Auto classes makes of the files."""
        try:
            # Weights are drawn from torch's global generator before the real ones are loaded.
            with _quiet(), torch.random.fork_rng(devices=[]):
                return auto.from_pretrained(
                    self.folder, trust_remote_code=False, local_files_only=True, **more
                )
        except Exception as error:
            if "trust_remote_code" in str(error):
                raise QlegoError(
                    f"{self.name} needs code of its own, which qlego never runs. Choose a model "
                    "that transformers itself knows."
                ) from error
            cause = str(error).strip().partition("\n")[0]
            raise QlegoError(f"{auto.__name__} can't load {self.name}: {cause}") from error

    def network(self) -> tuple[Any, bool]:
        """The frozen model, and whether its pooler has weights. Never a random network."""
        names = self.paths()
        shards = self.settings("model.safetensors.index.json").get("weight_map", {}).values()
        if not {"config.json", *(shards or ["model.safetensors"])} <= names.keys():
            raise QlegoError(
                f"{self.name} lacks config.json or its weights as safetensors. Load it with "
                "transformers, and write it to a folder with save_pretrained."
            )
        if {"quantization_config", "experts_implementation"} & self.settings("config.json").keys():
            raise QlegoError(f"{self.name} needs kernels of its own. Choose a plain model.")
        # The attention is named here, since a model's settings could name a kernel to download.
        options = {"attn_implementation": "eager", "use_safetensors": True, "dtype": torch.float32}
        network, report = self.load(transformers.AutoModel, output_loading_info=True, **options)
        if missing := sorted(key for key in report["missing_keys"] if not _UNUSED.search(key)):
            raise QlegoError(f"{self.name} lacks {len(missing)} weights, such as {missing[0]}.")
        has_pooler = not any("pooler." in key for key in report["missing_keys"])
        return network.eval().requires_grad_(False), has_pooler


def from_hub(name: str, revision: str | None = None, digest: str | None = None) -> ModelFiles:
    """The files that have this `digest` are taken from the cache, without asking the hub."""

    def fetch(**how: Any) -> ModelFiles:
        with _quiet():
            folder = snapshot_download(name, revision=revision, allow_patterns=_FILES, **how)
        return ModelFiles(name, Path(folder))

    if digest is not None:
        with suppress(Exception):
            if (cached := fetch(local_files_only=True)).digest() == digest:
                return cached
    try:
        return fetch()
    except Exception as error:
        raise QlegoError(
            f"The model {name!r} is neither a folder nor in the cache, and huggingface.co didn't "
            f"give it ({type(error).__name__}). Check its name and the connection, or download it "
            f"elsewhere and give {setting('feature', 'transformers')} with "
            f"{setting('feature.model', 'FOLDER')}."
        ) from error


def unpacked(name: str, contents: Mapping[str, NDArray[Any]], folder: Path) -> ModelFiles:
    """The files that a run has kept, written into an empty folder."""
    for file, content in contents.items():
        path = folder / file
        if not (_PLAIN_NAME.fullmatch(file) and any(map(path.match, _FILES))):
            raise QlegoError(f"The saved model is damaged: it has a file called {file!r}.")
        path.parent.mkdir(exist_ok=True)
        content.tofile(path)
    return ModelFiles(name, folder)


@contextmanager
def _quiet() -> Iterator[None]:
    """Without the libraries' bars and their reports of unused weights."""
    logging = transformers.utils.logging
    level, had_bars = logging.get_verbosity(), not hub_utils.are_progress_bars_disabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if had_bars:
            logging.enable_progress_bar()
