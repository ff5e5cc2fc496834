"""Charge stability diagrams of single (label 0) and double (label 1) quantum dots.

In the constant-interaction model two gate voltages induce the charges q = lever · V + offset, and
the whole numbers of electrons N cost, in units of one dot's charging energy,

    E(N) = ½ (N₁ - q₁)² + ½ (N₂ - q₂)² + coupling · (N₁ - q₁)(N₂ - q₂).

A nearby sensor reads a weighted sum of the thermal mean of N. A diagram is that signal's derivative
across both gates, so that transitions show as lines: parallel ones for a single dot, a honeycomb
for a double dot.

Arrays are (diagram, slow gate, fast gate), after a leading axis for the dot where there is one.
Rows are measured one after another, so the last two axes, flattened, are time.

A name and a seed give the same data in every release. So the constants here, and the order of the
random draws, must never change: a different simulation needs a new name.
"""

import hashlib
from dataclasses import dataclass

import numpy as np

from qlego_core._util.arrays import Floats, Ints
from qlego_core.protocols.dataset import Dataset

COUNT = 2000
SIZE = 50
_POINTS = SIZE + 1  # the derivative takes one away
_CHUNK = 100  # diagrams at a time, to stay within the processor's cache


@dataclass(frozen=True)
class Devices:
    """One device a diagram. Each array ends in the axes (diagram, 1, 1)."""

    lever: Floats  # (dot, gate): electrons a pixel; gate 0 is the fast one
    offset: Floats  # (dot,)
    coupling: Floats
    temperature: Floats
    sensitivity: Floats  # (dot,): the sensor's step for one electron


def quantum_dots(seed: int | None, *, noisy: bool = True) -> Dataset:
    """Balanced diagrams. One seed gives the same devices with and without noise."""
    key = "source" if seed is None else f"seed {seed:d}"
    # numpy promises that RandomState's streams stay as they are; Generator's may change.
    random = np.random.RandomState(np.frombuffer(hashlib.sha256(key.encode()).digest(), "<u4"))
    y = random.permutation(COUNT) % 2
    chunks = [draw_devices(random, labels) for labels in np.split(y, COUNT // _CHUNK)]
    diagrams = [_noisy(devices, random) if noisy else _clean(devices) for devices in chunks]
    x = np.concatenate(diagrams, dtype=np.float32)[:, np.newaxis]
    return Dataset(kind="image", x=x, y=y, labels=(0, 1))


def quantum_dots_clean(seed: int | None) -> Dataset:
    return quantum_dots(seed, noisy=False)


def draw_devices(random: np.random.RandomState, y: Ints) -> Devices:
    double = y[:, np.newaxis, np.newaxis] == 1

    def uniform(low: float, high: float) -> Floats:
        return np.asarray(random.uniform(low, high, double.shape))

    # A double dot has one dot under each gate; a single dot lies somewhere between the two.
    first = np.where(double, uniform(8, 32), uniform(15, 75))
    angle = np.radians([first, uniform(58, 82)])
    # A single dot's lines lie closer, so that the amount of line doesn't give the class away.
    pitch = np.where(double, uniform(11, 20), uniform(7, 16))
    spacing = pitch * np.stack([uniform(0.85, 1.15), uniform(0.85, 1.15)])
    present = np.stack([np.ones_like(double), double])
    sensitivity = np.stack([uniform(0.6, 1), uniform(0.6, 1)])
    return Devices(
        lever=np.stack([np.cos(angle), np.sin(angle)], axis=1) * (present / spacing)[:, np.newaxis],
        offset=np.stack([uniform(0, 1), uniform(0, 1)]) * present,
        coupling=uniform(0.08, 0.45) * double,
        temperature=uniform(0.25, 0.55) / pitch,
        sensitivity=sensitivity * present,
    )


def induced_charge(devices: Devices) -> Floats:
    voltage = np.arange(_POINTS)
    fast, slow = devices.lever[:, 0], devices.lever[:, 1]
    return fast * voltage + slow * voltage[:, np.newaxis] + devices.offset


def occupation(devices: Devices, induced: Floats) -> Floats:
    """The thermal mean of N. Only the four states around q are low enough to count."""
    below = np.floor(induced)
    first, second = induced - below
    # Energies above that of the state `below`, with an electron more on either dot or on both.
    add_first = 0.5 - first - devices.coupling * second
    add_second = 0.5 - second - devices.coupling * first
    energy = np.stack(
        [np.zeros_like(first), add_first, add_second, add_first + add_second + devices.coupling]
    )
    weight = np.exp((energy.min(axis=0) - energy) / devices.temperature)
    mean: Floats = below + (weight[1:3] + weight[3]) / weight.sum(axis=0)
    return mean


def _clean(devices: Devices) -> Floats:
    return _lines(devices, occupation(devices, induced_charge(devices)))


def _noisy(devices: Devices, random: np.random.RandomState) -> Floats:
    count = len(devices.coupling)

    def strength(low: float, high: float) -> Floats:
        return random.uniform(low, high, (count, 1, 1))

    # A charge trap near the dots shifts their lines for a few rows at a time.
    trap = strength(-0.12, 0.12) * _telegraph(random, strength(0, 0.002))
    induced = induced_charge(devices) + trap * (devices.sensitivity > 0)
    electrons = _latch(random, occupation(devices, induced), stay=strength(0, 0.35))

    # The sensor slides along its Coulomb peak, in time and with the gates, and its gain follows.
    ramp = np.linspace(-1, 1, SIZE)
    drift = strength(-0.5, 0.5) * ramp + strength(-0.5, 0.5) * ramp[:, np.newaxis]
    signal = _lines(devices, electrons) / np.cosh(drift + strength(-0.3, 0.3)) ** 2

    white = strength(0.04, 0.14) * random.standard_normal(signal.shape)
    pink = strength(0.02, 0.11) * _pink(random, count)
    switching = strength(0, 0.2) * _telegraph(random, strength(0.002, 0.03))[:, 1:, 1:]
    return np.asarray(signal + strength(0, 0.3) * drift + white + pink + switching)


def _lines(devices: Devices, electrons: Floats) -> Floats:
    sensor = (devices.sensitivity * electrons).sum(axis=0)
    difference: Floats = sensor[:, 1:, 1:] - sensor[:, :-1, :-1]
    return difference


def _latch(random: np.random.RandomState, electrons: Floats, stay: Floats) -> Floats:
    """Slow tunnelling: at each point of a row, a dot keeps its last charge with chance `stay`."""
    fresh = random.random_sample(electrons.shape) >= stay
    last_fresh = np.maximum.accumulate(fresh * np.arange(_POINTS), axis=-1)
    return np.take_along_axis(electrons, last_fresh, axis=-1)


def _telegraph(random: np.random.RandomState, rate: Floats) -> Floats:
    """A signal of ±½ that flips with chance `rate` at each point in time."""
    flips = random.random_sample((len(rate), _POINTS**2)) < rate[:, 0]
    return np.logical_xor.accumulate(flips, axis=1).reshape(-1, _POINTS, _POINTS) - 0.5


def _pink(random: np.random.RandomState, count: int) -> Floats:
    """Noise of unit variance whose power falls as 1/f in time."""
    spectrum = np.fft.rfft(random.standard_normal((count, SIZE**2)))
    spectrum[:, 0] = 0
    spectrum[:, 1:] /= np.sqrt(np.arange(1, spectrum.shape[1]))
    noise = np.fft.irfft(spectrum)
    scaled: Floats = noise / noise.std(axis=1, keepdims=True)
    return scaled.reshape(count, SIZE, SIZE)
