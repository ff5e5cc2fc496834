"""The generated sets of single (label 0) and double (label 1) dots, as they are measured.

`quantum-dots-mixed` has all that `quantum-dots-varied` does. It adds scans that pass through
several regimes and are labelled by the largest, sweeps that lag or jump as a whole, and a sensor
that feels other charges. Without those, whatever isn't straight lines is taken for a double dot.

A name and a seed give the same data in every release. So once released, the constants here and in
device.py and signals.py, and the order of their draws, must never change.
"""

import hashlib
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from PIL import Image as Picture

from qlego_core import Dataset
from qlego_dots.chance import Chance, Image
from qlego_dots.device import SIZE, Plane, draw_device, draw_pitch, step
from qlego_dots.signals import current, sensed

COUNT = 2000
SOURCE_COUNT = 30_000


def mixed(seed: int | None) -> Dataset:
    return varied(seed, is_mixed=True)


def varied(seed: int | None, *, is_mixed: bool = False) -> Dataset:
    key = ("mixed " if is_mixed else "") + ("source" if seed is None else f"seed {seed:d}")
    stream = np.frombuffer(hashlib.sha256(key.encode()).digest(), "<u4")[:4].tolist()
    diagrams = Diagrams(tuple(stream), SOURCE_COUNT if seed is None else COUNT, is_mixed)
    rows = np.arange(diagrams.count)
    # Pre-training draws only as many as it has steps for.
    x = diagrams if seed is None else diagrams[rows]
    return Dataset(kind="image", x=x, y=rows % 2, labels=(0, 1))


@dataclass(frozen=True)
class Diagrams:
    """Each is drawn when it is asked for, from its own stream. The odd ones are double dots."""

    stream: tuple[int, ...]
    count: int
    is_mixed: bool

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.count, 1, SIZE, SIZE)

    def __getitem__(self, rows: NDArray[np.integer], /) -> Image:
        chance, x = Chance(), np.empty((len(rows), *self.shape[1:]), np.float32)
        for place, row in enumerate(rows.tolist()):
            x[place] = diagram(chance.restart(*self.stream, row), row % 2 == 1, self.is_mixed)
        return x


def diagram(chance: Chance, double: bool, is_mixed: bool) -> Image:
    """One scan, with mean 0 and variance 1."""
    # Only a sensor sees every regime, since no current flows through a dot that is empty.
    has_sensor = is_mixed and chance.of(0.5)
    passes = has_sensor and chance.of(0.25 if double else 0.5)
    pitch = chance.scale(7, 27) if has_sensor and (double or passes) else draw_pitch(chance, double)
    fewest = min(SIZE, max(20, 3.5 * SIZE / pitch))
    points = [round(chance.between(fewest, 70)) for _ in "yx"] if chance.of(0.5) else [SIZE, SIZE]
    plane = Plane.of(*points)
    if lags := has_sensor and pitch > 4.5 and chance.of(0.55):
        plane = replace(plane, fast=plane.fast - _lags(chance, points[0], pitch) / SIZE)
    share = (chance.between(0.7, 1) if double else chance.between(0, 0.4)) if passes else None
    two = double or passes
    device = draw_device(chance, plane, two, pitch, share, steady=lags, distinct=has_sensor)
    transport = not has_sensor if is_mixed else chance.of(0.5)
    unrest = _unrest(chance, plane) if has_sensor else None
    signal, size = current(chance, device) if transport else sensed(chance, device, unrest)

    differentiated = chance.of(0.12 if transport else 0.35 if is_mixed else 0.5)
    noise = _noise(chance, *points) * (size * chance.scale(0.004, 0.3) * chance.of(0.92))
    if differentiated and chance.of(0.35):  # by a lock-in, so that its noise is not differentiated
        signal = _derivative(chance, signal, device.uphill)
        signal += noise[: len(signal), : signal.shape[1]]
    elif differentiated:
        signal = _derivative(chance, signal + 0.6 * noise, device.uphill)
    else:
        signal = signal + noise
    signal = _as_recorded(chance, signal, transport and not differentiated)

    resampling = Picture.Resampling.BILINEAR if chance.of(0.8) else Picture.Resampling.NEAREST
    signal = np.asarray(Picture.fromarray(signal).resize((SIZE, SIZE), resampling))
    signal = (signal.T if chance.of(0.5) else signal)[:: chance.sign(), :: chance.sign()]
    return np.asarray(chance.sign() * (signal - signal.mean()) / (signal.std() + np.float32(1e-20)))


def _noise(chance: Chance, rows: int, columns: int) -> Image:
    """Rows are measured one after another, so the flattened image is time."""
    count = rows * columns
    noise = chance.normals(count)
    if chance.of(0.6):  # 1/f, and slower drift
        spectrum = np.fft.rfft(chance.normals(count))
        spectrum *= np.arange(1, len(spectrum) + 1, dtype=np.float32) ** -chance.between(0.4, 0.8)
        slow = np.fft.irfft(spectrum, count)
        noise = chance.between(0.2, 1) * noise + chance.scale(0.3, 2.5) * slow / slow.std()
    if chance.of(0.25):  # a trap near the sensor
        flips = chance.uniforms(count) < chance.scale(0.001, 0.2)
        noise += chance.scale(0.5, 4) * np.logical_xor.accumulate(flips).astype(np.float32)
    if chance.of(0.08):  # pick-up, aliased into faint stripes
        time = np.arange(count, dtype=np.float32)
        noise += chance.between(0.2, 0.8) * np.sin(chance.between(0.3, 3) * time)
    if chance.of(0.08):
        noise += chance.normal(10) * (chance.uniforms(count) < 0.002).astype(np.float32)
    image = noise.reshape(rows, columns)
    if chance.of(0.2):
        image += chance.scale(0.3, 3) * chance.normals(rows, 1)
    return image


def _lags(chance: Chance, rows: int, pitch: float) -> Image:
    """How far each sweep is displaced: by its own delay, or by a trap that stays filled a while."""
    delays = min(chance.scale(0.5, 2.5), pitch / 4) * chance.waits(rows, 1) * chance.of(0.7)
    jumps = chance.scale(0.08, 0.4) * pitch * _stretches(chance, rows, chance.scale(0.04, 0.4))
    return np.asarray(delays + jumps[:, None] * chance.of(0.5))


def _unrest(chance: Chance, plane: Plane) -> Image:
    """What a sensor feels beside the device: 1/f noise, traps, and a dot that nobody meant."""
    shape = plane.fast.shape
    unrest = _blotches(chance, *shape) * (chance.scale(0.04, 0.7) * chance.of(0.65))
    if chance.of(0.35):
        traps = _stretches(chance, unrest.size, chance.scale(0.002, 0.3)).reshape(shape)
        unrest += chance.scale(0.1, 0.8) * traps
    if chance.of(0.2):
        charge = plane.along(chance.angle()) * chance.between(0.8, 2.2) + chance.between(0, 1)
        entering = step((charge % 1 - 0.5) / chance.scale(0.01, 0.08))
        unrest += chance.sign() * chance.scale(0.3, 1.3) * (np.floor(charge) + entering)
    return unrest


def _stretches(chance: Chance, count: int, rate: float) -> Image:
    """Zero and a new normal value in turn, each for a random time."""
    turn = (chance.uniforms(count) < rate).cumsum()
    return np.asarray(chance.normals(count + 1)[turn] * (turn % 2), np.float32)


def _blotches(chance: Chance, rows: int, columns: int) -> Image:
    """Noise of unit variance whose power falls with frequency along both gates."""
    radius = np.hypot(np.fft.fftfreq(rows)[:, None], np.fft.rfftfreq(columns)).clip(1 / SIZE)
    spectrum = np.fft.rfft2(chance.normals(rows, columns)) * radius ** -chance.between(0.5, 1.3)
    field = np.fft.irfft2(spectrum, (rows, columns))
    return np.asarray(field / field.std(), np.float32)


def _derivative(chance: Chance, signal: Image, uphill: float) -> Image:
    if chance.of(0.5):
        slow, fast = np.gradient(signal)
    else:
        slow, fast = (np.diff(signal, axis=0)[:, 1:], np.diff(signal, axis=1)[1:])
    if chance.of(0.15):
        return np.asarray(np.hypot(slow - np.median(slow), fast - np.median(fast)))
    # Along one gate or both, but never along the lines, where there would be nothing to see.
    angle = uphill + chance.between(-0.5, 0.5)
    if chance.of(0.5):
        angle = round(angle / (np.pi / 2)) * np.pi / 2
    return np.asarray(float(np.cos(angle)) * fast + float(np.sin(angle)) * slow)


def _as_recorded(chance: Chance, signal: Image, is_current: bool) -> Image:
    if chance.of(0.2):  # the amplifier's time constant smears each sweep
        lag = np.arange(signal.shape[1], dtype=np.float32)
        memory = np.triu(chance.between(0.2, 0.65) ** np.abs(lag - lag[:, None]))
        signal = signal @ (memory / memory.sum(axis=0))
    signal = (signal - signal.min()) / (np.ptp(signal) + np.float32(1e-20))
    if is_current and chance.of(0.2):  # on a logarithmic scale
        signal = np.log(signal + chance.scale(0.01, 0.3))
    if chance.of(0.2):  # the amplifier or the colour scale saturates
        ordered = np.sort(signal, axis=None)
        low, high = (int(chance.between(0, share) * signal.size) for share in (0.05, 0.15))
        signal = signal.clip(ordered[low], ordered[-1 - high])
    if chance.of(0.15):
        level = (float(np.ptp(signal)) + 1e-20) / chance.scale(60, 256)
        signal = np.round(signal / level) * level
    return np.asarray(signal.astype(np.float32))
