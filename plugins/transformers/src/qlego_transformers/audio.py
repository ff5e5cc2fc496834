"""Clips to vectors, at the model's own sample rate."""

import math
from collections import defaultdict
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from scipy.signal import resample_poly
from torch import Tensor
from torch.nn.functional import gelu

from qlego_core import Dataset
from qlego_transformers.files import as_clip
from qlego_transformers.hub import ModelFiles
from qlego_transformers.towers import Tower, in_order, pool

_USUAL_SECONDS = 30  # for a model that states no length: attention's memory grows as its square
_SHORTEST = 0.1  # seconds, which the widest convolutions need
_SECONDS_A_PASS = 16


class Audio(Tower):
    kind = "audio"
    input_names = ("input_values", "input_features")

    def __init__(self, files: ModelFiles, pooling: str | None) -> None:
        super().__init__(files, pooling)
        self.extractor = extractor = files.load(transformers.AutoFeatureExtractor)
        self.rate: int = extractor.sampling_rate
        stated = getattr(extractor, "chunk_length", None) or getattr(
            extractor, "max_length_s", None
        )
        frames = getattr(extractor, "max_length", 0)  # of 10 ms, in a spectrogram transformer
        self.seconds: float = stated or frames / 100 or _USUAL_SECONDS

    def features(self, x: NDArray[Any]) -> Tensor:
        windows = [self._windows(sample) for sample in x]
        return self.over_windows(self._embed([wave for own in windows for wave in own]), windows)

    def _embed(self, waves: list[NDArray[np.float32]]) -> Tensor:
        if self.network.config.model_type != "whisper":
            # One at a time, since many of these models normalise over the padding too.
            return torch.cat([self._alone(wave) for wave in waves])
        by_seconds = defaultdict(list)
        for row, wave in enumerate(waves):
            by_seconds[-(-len(wave) // self.rate)].append(row)
        passes = [
            (seconds, rows[start : start + step])
            for seconds, rows in by_seconds.items()
            for step in [max(1, _SECONDS_A_PASS // seconds)]
            for start in range(0, len(rows), step)
        ]
        outputs = [self._whisper([waves[row] for row in rows], seconds) for seconds, rows in passes]
        return in_order([rows for _, rows in passes], outputs)

    def cut(self, data: Dataset) -> tuple[list[int], str]:
        clips = (as_clip(sample) for x in data.batches() for sample in x)
        rows = [row for row, (wave, rate) in enumerate(clips) if len(wave) > self.seconds * rate]
        return rows, f"{self.seconds:g} seconds"

    def _windows(self, sample: Any) -> list[NDArray[np.float32]]:
        wave, rate = as_clip(sample)
        longest = int(self.seconds * self.rate)
        if self.truncates:
            wave = resample_poly(wave[: int(self.seconds * rate)], self.rate, rate)[:longest]
        else:
            wave = resample_poly(wave, self.rate, rate)
        return np.array_split(np.asarray(wave, np.float32), math.ceil(len(wave) / longest))

    def _alone(self, wave: NDArray[np.float32]) -> Tensor:
        wave = np.pad(wave, (0, max(0, int(_SHORTEST * self.rate) - len(wave))))
        inputs = self.extractor(wave, sampling_rate=self.rate, return_tensors="pt")
        if self.is_joint:
            return self.joint(inputs)
        output = self.network(**inputs)
        pooled: Tensor | None = output.get("pooler_output")
        if pooled is not None and self.has_pooler and self.pooling is None:
            return pooled
        return pool(output.last_hidden_state, None, self.pooling or "mean")

    def _whisper(self, waves: list[NDArray[np.float32]], seconds: int) -> Tensor:
        """The encoder's own steps, on clips padded to their next whole second and not to 30."""
        options = {"sampling_rate": self.rate, "max_length": seconds * self.rate}
        spectra = self.extractor(waves, return_tensors="pt", **options)["input_features"]
        encoder = self.network
        states = gelu(encoder.conv2(gelu(encoder.conv1(spectra)))).transpose(1, 2)
        states = states + encoder.embed_positions.weight[: states.shape[1]]
        for layer in encoder.layers:
            states = layer(states, None)
        step = 2 * self.extractor.hop_length
        frames = torch.tensor([-(-len(wave) // step) for wave in waves])
        return pool(encoder.layer_norm(states), frames, self.pooling or "mean")
