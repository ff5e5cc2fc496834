"""The readers of a text or a clip a file."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qlego_core import QlegoError

Clip = tuple[NDArray[np.float32], int]
"""One channel, on -1 to 1, and its rate in hertz."""

_SIZES = re.compile(r"(?:data|SSND) : (\d+) \(should be (\d+)\)")
_SLACK = 128  # bytes, since some writers count their header in
_STREAMED = 0x7F00_0000  # a writer to a pipe can't know the size, and states about 2 or 4 GiB


def read_text(path: Path, context: Any) -> str:
    if not (text := path.read_text(encoding="utf-8-sig").strip()):
        raise QlegoError(f"{path} has no text.")
    return text


def read_audio(path: Path, context: Any) -> Clip:
    import soundfile

    with soundfile.SoundFile(path) as file:
        # libsndfile reads what is left of a WAV or an AIFF, and only logs that more is due.
        for stated, found in _SIZES.findall(file.extra_info):
            if int(found) + _SLACK < int(stated) < _STREAMED:
                raise QlegoError(f"{path} is cut short. Save or copy it again.")
        return as_clip((file.read(dtype="float32"), file.samplerate))


def as_clip(sample: Any) -> Clip:
    """From (waveform, rate), with any channels first or last, in floats or whole numbers."""
    try:
        given, rate = sample
        wave, rate = np.asarray(given), int(rate)
    except (TypeError, ValueError):
        wave, rate = np.empty(()), 0
    if wave.ndim not in (1, 2) or wave.dtype.kind not in "iuf" or not 1000 <= rate <= 1_000_000:
        raise QlegoError(
            "A clip is a file's path, or a pair (waveform, rate) with a rate from 1 kHz to 1 MHz."
        )
    if not wave.size or not np.isfinite(wave).all():
        raise QlegoError("The clip is empty, or holds NaN or infinity.")
    if wave.dtype.kind != "f":
        low, high = _full_scale(wave)
        wave = (wave - float(low)) / ((high - low) / 2) - 1
    if wave.ndim == 2:
        wave = wave.mean(axis=int(wave.shape[1] <= wave.shape[0]))
    return wave.astype(np.float32, copy=False), rate


def _full_scale(wave: NDArray[Any]) -> tuple[int, int]:
    """The range of whole-number samples. A type wider than 16 bits seldom is the recording's own.

    Python's integers become 64-bit ones, and on that range any real recording would be silence.
    """
    if wave.itemsize <= 2:
        return int(np.iinfo(wave.dtype).min), int(np.iinfo(wave.dtype).max) + 1
    least, most = int(wave.min()), int(wave.max())
    for bits in (8, 16):  # unsigned samples swing about the middle of their range
        if least >= 0 and most < 2**bits and abs(wave.mean() / 2**bits - 0.5) < 0.1:
            return 0, 2**bits
    # Readers put 24-bit samples in the top of 32 bits, however quiet they are.
    is_shifted = wave.itemsize == 4 and most > 2**15 and not (wave % 256).any()
    for bits in (32,) if is_shifted else (16, 24, 32):
        if -(2 ** (bits - 1)) <= least and most < 2 ** (bits - 1):
            return -(2 ** (bits - 1)), 2 ** (bits - 1)
    raise QlegoError(
        f"The waveform's whole numbers run from {least:,} to {most:,}, which is no usual scale of "
        "audio. Divide them by their full scale, to give floats from -1 to 1."
    )
