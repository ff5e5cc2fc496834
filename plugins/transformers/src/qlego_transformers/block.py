"""The `transformers`, `minilm` and `whisper` feature blocks."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError

from qlego_core import BlockState, Dataset, FeatureBlock, FitContext, QlegoError
from qlego_transformers import hub
from qlego_transformers.audio import Audio
from qlego_transformers.text import Text
from qlego_transformers.towers import Tower
from qlego_transformers.vision import Vision, levels_of

STATE_VERSION = 1

_TOWERS: dict[str, type[Tower]] = {"text": Text, "audio": Audio, "image": Vision}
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


class Pretrained(FeatureBlock):
    """The pooled output of a frozen model: the one named, or the default for the kind of data."""

    _tower: Tower
    _meta: _Meta

    def __init__(self, model: str | None = None, pooling: str | None = None) -> None:
        self._model = model
        self._pooling = pooling
        self._contents: dict[str, NDArray[Any]] = {}

    def fit(self, data: Dataset, context: FitContext) -> None:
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
        self._load(_Meta.model_validate(meta | chosen), files)

    def transform(self, x: NDArray[Any]) -> NDArray[np.floating]:
        with torch.inference_mode():
            return self._tower.features(x).numpy()

    def review(self, data: Dataset, progress: Any) -> None:
        rows, length = self._tower.cut(data)
        if rows:
            ids = [str(row if data.ids is None else data.ids[row]) for row in rows[:3]]
            progress.warn(
                f"Truncated {len(rows):,} of {len(data):,} samples to the first {length}, which is "
                f"all that {self._meta.model} takes (ids "
                f"{', '.join(ids)}{', …' * (len(rows) > 3)})."
            )

    def state(self) -> BlockState:
        return BlockState(self._contents, self._meta.model_dump(mode="json"))

    def restore(self, state: BlockState) -> None:
        if (version := state.meta.get("version")) != STATE_VERSION:
            raise QlegoError(
                f"This model was saved in format {version}, and the transformers plugin reads "
                f"format {STATE_VERSION}. Upgrade the plugin."
            )
        try:
            meta = _Meta.model_validate(state.meta)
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
            self._meta, self._tower = meta, _TOWERS[meta.kind](files, meta.pooling)
        except QlegoError:
            raise
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise QlegoError(f"The settings of {files.name} can't be read: {error!r}.") from error
        if isinstance(self._tower, Vision):
            self._tower.levels = meta.levels
