"""The `transformers`, `minilm` and `whisper` feature blocks."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError

from qlego_core import BlockState, Dataset, FeatureBlock, FitContext, QlegoError, setting
from qlego_transformers import hub
from qlego_transformers.audio import Audio
from qlego_transformers.text import Text
from qlego_transformers.towers import Tower
from qlego_transformers.vision import Vision, levels_of

STATE_VERSION = 2

_E5 = re.compile(r"(?i)\be5\b")
_DEFAULTS = {
    "text": "sentence-transformers/all-MiniLM-L6-v2",
    "audio": "openai/whisper-tiny",
    "image": "facebook/dinov2-small",
}


class _Meta(BaseModel):
    """A model from the hub has a `revision`. A folder's files are kept beside this, as bytes."""

    version: int = STATE_VERSION
    kind: Literal["text", "audio", "image"]
    model: str
    revision: str | None
    sha256: str
    pooling: Literal["mean", "max", "first", "last"] | None
    levels: tuple[float, float] | None
    prompt: str | None
    truncates: bool = False


class Pretrained(FeatureBlock):
    """The pooled output of a frozen model: the one named, or the default for the kind of data."""

    _tower: Tower
    _meta: _Meta

    def __init__(
        self, model: str | None = None, pooling: str | None = None, prompt: str | None = None
    ) -> None:
        self._model = model
        self._pooling = pooling
        self._prompt = prompt
        self._contents: dict[str, NDArray[Any]] = {}

    def fit(self, data: Dataset, context: FitContext) -> None:
        if self._prompt is not None and data.kind != "text":
            raise QlegoError(
                f"{setting('feature.prompt')} is for text, and this is {data.kind} data."
            )
        name, revision = self._model or _DEFAULTS[data.kind], None
        if self._model and (folder := Path(name).expanduser()).is_dir():
            files = hub.ModelFiles(folder.resolve().name, folder)
            self._contents = files.contents()
        else:
            context.progress.note(f"Loading {name}, which is downloaded once from huggingface.co.")
            files = hub.from_hub(name.removeprefix("https://huggingface.co/"))
            revision = files.folder.name
        meta = {"kind": data.kind, "model": files.name, "revision": revision}
        levels = levels_of(data) if data.kind == "image" else None
        chosen = {"sha256": files.digest(), "pooling": self._pooling, "levels": levels}
        self._load(_Meta.model_validate(meta | chosen | {"prompt": self._prompt}), files)
        if isinstance(self._tower, Text) and not self._tower.prompt and _E5.search(files.name):
            context.progress.note(
                f"E5 models were trained with a prefix: give {setting('feature.prompt', 'query:')}."
            )

    def transform(self, x: NDArray[Any]) -> NDArray[np.floating]:
        with torch.inference_mode():
            return self._tower.features(x).numpy()

    def review(self, data: Dataset, progress: Any) -> None:
        if not self._meta.truncates:
            return
        rows, length = self._tower.cut(data)
        if rows:
            ids = [str(row if data.ids is None else data.ids[row]) for row in rows[:3]]
            shown = ", ".join([*ids, "…"] if len(rows) > 3 else ids)
            progress.warn(
                f"Truncated {len(rows):,} of {len(data):,} samples to the first {length} (ids "
                f"{shown}), as this model was trained. Assemble it again to use whole samples."
            )

    def state(self) -> BlockState:
        return BlockState(self._contents, self._meta.model_dump(mode="json"))

    def restore(self, state: BlockState) -> None:
        stored = dict(state.meta)
        if stored.get("version") == 1:  # Its head was trained on the starts of long samples.
            stored |= {"version": 2, "prompt": None, "truncates": True}
        if (version := stored.get("version")) != STATE_VERSION:
            raise QlegoError(
                f"This model was saved in format {version}, and the transformers plugin reads "
                f"format {STATE_VERSION}. Upgrade the plugin."
            )
        try:
            meta = _Meta.model_validate(stored)
        except ValidationError as error:
            raise QlegoError("The saved model is damaged. Assemble it again.") from error
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            if meta.revision is None:
                files = hub.unpacked(meta.model, state.arrays, Path(folder))
            else:
                files = hub.from_hub(meta.model, meta.revision, meta.sha256)
            if files.digest() != meta.sha256:
                raise QlegoError(
                    f"The files of {meta.model} aren't those that this model was trained with, so "
                    "its predictions would be wrong. Assemble it again."
                )
            self._load(meta, files)
        self._contents = dict(state.arrays)

    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self._tower.network.parameters())

    def provenance(self) -> str:
        if self._meta.revision is None:
            return f"{self._meta.model}, from a local folder"
        return f"pre-trained, from huggingface.co/{self._meta.model}"

    def _load(self, meta: _Meta, files: hub.ModelFiles) -> None:
        try:
            self._meta, self._tower = meta, _tower(meta, files)
        except QlegoError:
            raise
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise QlegoError(f"The settings of {files.name} can't be read: {error!r}.") from error


def _tower(meta: _Meta, files: hub.ModelFiles) -> Tower:
    if meta.kind == "image":
        return Vision(files, meta.pooling, meta.levels)
    is_text = meta.kind == "text"
    tower = Text(files, meta.pooling, meta.prompt) if is_text else Audio(files, meta.pooling)
    tower.truncates = meta.truncates
    return tower
