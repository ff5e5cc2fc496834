"""A single or a double quantum dot under two gates, and what a sensor or an ammeter reads of it.

The gates induce the charges q₁ and q₂ on two dots with mutual coupling c. In the
constant-interaction model, with s = q₁ + q₂ and d = q₁ - q₂, electron k + 1 enters on the line

    s = k + ½ + (-1)ᵏ · zigzag · T(d),        zigzag = (1 - c) / (2 + 2c),

where T is the triangle wave that is 1 at d = 0 and -1 at d = 1. Its corners are the triple points,
and tunnelling rounds them. Uncoupled dots (zigzag ½) give a grid, coupled ones a honeycomb, and a
single dot (zigzag 0) parallel lines: one formula draws both classes, so that nothing but the
pattern tells them apart.

Arrays are float32 (slow gate, fast gate), after a leading axis for the three nearest lines where
there is one. Lengths are in pixels of the finished diagram.
"""

from dataclasses import dataclass

import numpy as np

from qlego_dots.chance import Chance, Image

SIZE = 50
PITCHES = (3, 40)

_NEAREST = np.array([-1, 0, 1], np.float32)[:, None, None]
LINES = 64  # lines this many electrons apart share their random heights and delays


@dataclass(frozen=True)
class Plane:
    """The gate voltages of each point, from -½ to ½."""

    fast: Image
    slow: Image

    @classmethod
    def of(cls, rows: int, columns: int) -> "Plane":
        axes = (np.linspace(-0.5, 0.5, points, dtype=np.float32) for points in (columns, rows))
        return cls(*np.meshgrid(*axes))

    def along(self, angle: float) -> Image:
        return float(np.cos(angle)) * self.fast + float(np.sin(angle)) * self.slow

    def swell(self, chance: Chance, waves: float) -> Image:
        """A smooth random field of about unit size, with up to so many waves across the plane."""
        first, second = (
            np.sin(self.along(chance.angle()) * (6.3 * waves * chance.between(0.3, 1)) + phase)
            for phase in (chance.angle(), chance.angle())
        )
        return np.asarray(0.7 * (first + second))


@dataclass(frozen=True)
class Device:
    plane: Plane
    double: bool
    pitch: float  # between lines of the dot that has most
    uphill: float  # the direction in which electrons enter
    total: Image  # s
    detuning: Image  # d
    zigzag: Image
    number: Image  # k, of the three nearest lines
    past: Image  # how far s is beyond each of them

    def by_line(self, values: Image) -> Image:
        return values[self.number.astype(np.intp) % LINES]


def draw_pitch(chance: Chance, double: bool) -> float:
    """A honeycomb needs more pixels than lines do. Middling pitches are the most common."""
    least, most = (4.5 if double else PITCHES[0]), PITCHES[1]
    return chance.scale(least, most if chance.of(0.6) else most / 2)


def draw_device(
    chance: Chance,
    plane: Plane,
    double: bool,
    pitch: float,
    share: float | None = None,
    *,
    steady: bool = False,
    distinct: bool = False,
) -> Device:
    """With a `share`, two dots are separate and both filled in only that much of the scan.

    A `steady` device has no charge noise between sweeps, and no latching. With `distinct`, a double
    dot shows both families of lines, and a single dot's lines may be wavy.
    """
    # Usually each gate acts most on its own dot. Virtual and barrier gates give any directions.
    if chance.of(0.7):
        angles = np.radians([chance.between(-3, 33), chance.between(57, 93)])
    else:
        angles = chance.angle() + np.radians([0, chance.between(35, 110)])
    if double:
        widest = max(pitch, SIZE / 2) if distinct else PITCHES[1]
        pitches = [pitch, min(widest, pitch * chance.scale(1, 3 if chance.of(0.25) else 1.5))]
        pitches = pitches[:: chance.sign()]
        uphill = float(angles.mean())
        zigzag = chance.between(0.22 if distinct else 0.13, 0.5)
    else:
        uphill = chance.between(0, np.pi / 2)
        angles = uphill + np.array([-1, 1]) * chance.between(0.3, 0.7)
        pitches = [2 * pitch * float(np.cos(angles[1] - uphill))] * 2
        most, often = (0.09, 0.5) if distinct else (0.035, 0.25)
        zigzag = chance.between(0, most) * chance.of(often)  # a dot that has nearly split
    first, second = (
        _induced(chance, plane, float(angle), each, may_empty=double and share is None)
        for angle, each in zip(angles, pitches, strict=True)
    )
    # Charge noise moves all the lines a little from one sweep to the next.
    if chance.of(0.35) and not steady:
        wander = np.convolve(chance.normals(len(first) + 7), chance.between(0, 0.8) ** np.arange(8))
        pixels = min(chance.scale(0.2, 1.3), pitch / 10) * wander[7:-7, None] / wander.std()
        first += pixels / pitches[0]
        second += pixels / pitches[1]
    apart = None
    if share is not None:
        first, second, apart = _regimes(chance, first, second, share)
    total: Image = first + second
    if not double:
        total = _uneven(chance, total)
        if pitch < 16 and chance.of(0.15):
            total = np.maximum(total, round(chance.between(-0.3, 0.05) * SIZE / pitch))
    zigzags = _coupling_map(chance, plane, zigzag, double) if apart is None else zigzag * apart

    number = np.floor(total) + _NEAREST
    rounding = 1 - chance.scale(0.002, 0.6) if chance.of(0.6) else 1.0
    wave = np.arcsin(rounding * np.cos(np.pi * (first - second))) / float(np.arcsin(rounding))
    swing = zigzags * wave * (1 - 0.3 * (1 - rounding))
    past = total - number - 0.5 - parity_sign(number) * swing
    # Latching: on each sweep, an electron comes late by a random time.
    if chance.of(0.35) and not steady:
        delay = min(chance.scale(0.4, 3.5) / pitch, 0.25)
        late = np.minimum(chance.waits(len(total), LINES) * delay, 1)
        past -= late[np.arange(len(total))[:, None], number.astype(np.intp) % LINES]
    detuning = first - second
    return Device(plane, double, pitch, uphill, total, detuning, zigzags, number, past)


def parity_sign(whole: Image) -> Image:
    return np.asarray(1 - 2 * (whole - 2 * np.floor(whole / 2)))


def _induced(chance: Chance, plane: Plane, angle: float, pitch: float, may_empty: bool) -> Image:
    """One dot's induced charge, with lines that bend, fan out and jump as traps fill."""
    along, across = plane.along(angle), plane.along(angle + np.pi / 2)
    if chance.of(0.7):
        bend, fan, crowd = (chance.normal(spread) for spread in (0.15, 0.15, 0.18))
        along = along + bend * across**2 + fan * along * across + crowd * along**2
    if chance.of(0.3):
        along = along + chance.between(0, 0.015) * plane.swell(chance, 1.5)
    charge = along * (SIZE / pitch)
    if chance.of(0.2):
        flips = chance.uniforms(len(charge), 1) < chance.scale(0.02, 0.15)
        charge += chance.normal(0.15) * (flips.cumsum(axis=0) % 2).astype(np.float32)
    charge += chance.between(-1, 1)
    if not may_empty:
        return charge
    charge = _uneven(chance, charge)
    if pitch < 20 and chance.of(0.15):  # the last electron has left
        return np.asarray(np.maximum(charge, round(chance.between(-0.35, -0.1) * SIZE / pitch)))
    return charge


def _uneven(chance: Chance, charge: Image) -> Image:
    """Addition energies differ from one electron to the next."""
    if chance.of(0.4):
        return charge
    rate = chance.between(0.7, 3.1)
    return charge + chance.between(0, 0.35) / rate * np.sin(rate * charge + chance.angle())


def _regimes(chance: Chance, first: Image, second: Image, share: float) -> tuple[Image, ...]:
    """The two charges, and how far the dots are apart, from 0 to 1.

    Low gates empty one dot, and high gates merge the two. Either way, a single dot is left.
    """
    first, second = (first, second)[:: chance.sign()]
    empty = (1 - share) * min(1, max(0, chance.between(-0.3, 1.15)))
    if empty:  # Its first electron enters at a charge of ½.
        second = np.maximum(second - float(np.quantile(second, empty)) + 0.5, 0)
    height = chance.between(0, 1) * first / first.std() + second / (second.std() + 1e-6)
    filled = height[second >= min(0.5, second.max())] if empty else height
    merging = float(np.quantile(filled, min(1, share / (1 - empty))))
    return first, second, step((merging - height) / chance.scale(0.1, 0.6))


def _coupling_map(chance: Chance, plane: Plane, zigzag: float, double: bool) -> Image:
    """The gates move the barrier too, so that a corner of the scan may be in the other regime."""
    ramp = plane.along(chance.angle())
    zigzags = np.minimum(zigzag * (1 + chance.between(0, 0.7) * ramp), 0.5)
    if chance.of(0.18):
        beyond = step((ramp - chance.between(0.17, 0.45)) / chance.scale(0.003, 0.08))
        zigzags += beyond * ((0 if double else chance.between(0.15, 0.4)) - zigzags)
    return zigzags


def step(x: Image) -> Image:
    """The Fermi function, rising."""
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * x))
