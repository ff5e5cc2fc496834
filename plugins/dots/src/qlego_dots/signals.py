"""The two ways to measure a device: a charge sensor beside it, or the current through it.

Each gives the signal, and the size of a transition in it, against which noise is scaled.
"""

import numpy as np

from qlego_dots.chance import Chance, Image
from qlego_dots.device import LINES, SIZE, Device, parity_sign, step


def sensed(chance: Chance, device: Device, unrest: Image | None = None) -> tuple[Image, float]:
    """`unrest` is what else the sensor feels, in electrons of the device."""
    plane, pitch = device.plane, device.pitch
    pixels = min(chance.scale(0.05, 1.5), pitch / 12)
    filled = step(device.past * (pitch / pixels))
    signal = device.number[0] + filled.sum(axis=0)
    if device.double:  # the sensor is nearer one dot, and so sees an electron move between them
        odd = filled[0] - filled[1] + filled[2]
        odd = 0.5 + parity_sign(device.number[0]) * (odd - 0.5)
        sharpness = pitch / (pixels * chance.scale(1, 4))
        even_split, odd_split = (_split(device.detuning, each, sharpness) for each in (0, 1))
        nearer = chance.between(-0.6, 0.6) * np.minimum(8 * device.zigzag, 1)
        moved = even_split + odd * (odd_split - even_split) - device.detuning
        signal += nearer * moved + float(nearer.mean()) * device.detuning
    signal -= signal.mean()

    # The gates act on the sensor too: a staircase, a sawtooth if compensated, or a steep slope.
    if chance.of(0.8):
        signal -= chance.between(0.3, 1.6 if chance.of(0.7) else 4) * (
            device.total - device.total.mean()
        )
    if chance.of(0.7):
        signal += plane.along(chance.angle()) * (chance.scale(0.1, 2) * SIZE / pitch)
    if chance.of(0.4):
        signal += chance.scale(0.1, 1.5) * plane.swell(chance, 1)
    if chance.of(0.08):  # a stray dot nearer the sensor: a broad, weak line or two
        stray = plane.along(chance.angle()) - chance.between(-0.5, 0.5)
        signal += chance.normal(0.7) * step(stray / chance.between(0.03, 0.08))
    if unrest is not None:
        signal += unrest
    size = 1 / max(1, 2 * pixels)
    if chance.of(0.5):
        return signal, size

    # It slides along its own Coulomb peak, or over a few, and its gain follows.
    reach = min(0.8, chance.scale(1, 12) / (float(np.ptp(signal)) + 1e-6))
    phase = reach * signal + chance.angle()
    peak = np.exp(chance.scale(0.2, 2.5) * np.cos(phase))
    gain = float(peak.std()) / (float(signal.std()) + 1e-6)
    return peak, size * gain


def _split(detuning: Image, parity: int, sharpness: float) -> Image:
    """N₁ - N₂, among the states whose total has this parity."""
    below = 2 * np.floor((detuning - parity) / 2) + parity
    return np.asarray(below + 2 * step((detuning - below - 1) * sharpness))


def current(chance: Chance, device: Device) -> tuple[Image, float]:
    plane, pitch = device.plane, device.pitch
    width = max(
        chance.scale(0.02, 0.2 if device.double else 0.3), chance.between(0.25, 0.6) / pitch
    )
    widths = width * np.exp(chance.between(0, 1) * plane.along(device.uphill))
    distance = device.past / widths
    biased = chance.of(0.25)
    if biased and not device.double:  # a stripe as wide as the bias, with an excited state in it
        window = chance.between(0.1, 0.33)
        edge = max(0.3 / pitch, width / 5)
        peaks = step((window - np.abs(device.past)) / edge)
        peaks *= 1 + chance.between(-0.4, 0.8) * step((device.past - chance.normal(0.1)) / edge)
    elif chance.of(0.5):
        peaks = 1 / (1 + distance**2) - 1 / (1 + (1.5 / widths) ** 2)
    else:
        peaks = 1 - np.tanh(distance / 1.2) ** 2
    if device.double:
        peaks *= _through_both(chance, device, width)
        if biased and pitch > 7:
            peaks = chance.between(0, 0.5) * peaks + _bias_triangles(chance, device)
    heights = np.exp(chance.between(0, 0.6) * chance.normals(LINES))
    signal = (peaks * device.by_line(heights)).sum(axis=0)
    if chance.of(0.7):  # resonances in the barriers
        signal *= np.exp(chance.between(0, 0.7) * plane.swell(chance, chance.scale(0.7, 3)))

    # The barriers open as the gates rise: the current grows, and the blockade is lifted.
    size = float(signal.std())
    if chance.of(0.75):
        opening = _opening(chance, device)
        leak = chance.scale(0.3, 20) * size * chance.of(0.6)
        signal = opening * (signal + leak * opening ** chance.between(0, 2))
        size *= float(opening.mean())
    return signal, 2.5 * size


def _through_both(chance: Chance, device: Device, width: float) -> Image:
    """Dots in series conduct at the triple points, and by cotunnelling along the lines between."""
    corner = np.sin(np.pi * device.detuning)
    reach = np.pi * max(width * chance.scale(1, 3), 0.6 / device.pitch)
    resonant = 1 / (1 + (corner / reach) ** 2) ** chance.between(1, 2)
    cotunnelling = chance.scale(0.01, 1)
    one_dot = 1 + chance.between(-0.9, 0.9) * np.tanh(3 * corner) * parity_sign(device.number)
    return np.asarray(resonant + cotunnelling * one_dot * (1 - resonant))


def _bias_triangles(chance: Chance, device: Device) -> Image:
    """Where both dots' levels lie within the bias, in the order that lets an electron down."""
    bias, polarity = chance.between(0.15, 0.5), chance.sign()
    coupling = (1 - 2 * device.zigzag) / (1 + 2 * device.zigzag)
    corner = np.round(device.detuning - 0.3 * polarity)
    apart = polarity * (device.detuning - corner) * np.maximum(1 - coupling, bias / 0.8)
    at_corner = device.number + 0.5 + parity_sign(device.number + corner) * device.zigzag
    mean = (device.total - at_corner) * (1 + coupling) / 2
    edge = chance.between(0.2, 0.5) / device.pitch
    inside = step((bias / 2 - np.abs(mean) - apart / 2) / edge) * step(apart / edge)
    excited = np.cos(apart * (chance.between(6, 16) / bias))
    return np.asarray(inside * (1 + chance.between(0, 0.6) * excited))


def _opening(chance: Chance, device: Device) -> Image:
    """From 0 to 1. Few lines must not be hidden, so a wide pitch gets a gentle envelope."""
    steepest = min(12, 110 / device.pitch)
    opening = np.ones_like(device.total)
    for turn in (0.0,) if chance.of(0.5) else (-0.7, 0.7):
        ramp = device.plane.along(device.uphill + turn + chance.normal(0.3))
        opening *= step(chance.between(1, steepest) * (ramp - chance.between(-0.35, 0.3)))
    return np.asarray(opening / opening.max())
