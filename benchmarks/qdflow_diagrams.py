"""Development data for `dotnet` from NIST's QDFlow, which shares no code with qlego's generators.

python benchmarks/qdflow_diagrams.py OUT.npz

It needs `pip install qdflow`, and about two minutes. Each device gives one window that is mostly a
single or mostly a double dot: as simulated, and under QDFlow's own noise, raw and differentiated.
"""

import sys
import time

import numpy as np
from qdflow import generate
from qdflow.physics import noise

DEVICES, POINTS, SURVEYED, MOSTLY = 60, 36, 4, 0.8
NOISES = (0.01, 0.03)  # white, pink and telegraph noise, where the sensor's step is about 0.2


def simulate(physics, corner: np.ndarray, span: float, points: int):
    x, y = (np.linspace(start, start + span, points) for start in corner)
    return generate.calc_2d_csd(physics, x, y, include_excited=False)


def shows(diagram, double: bool) -> bool:
    two = diagram.are_dots_occupied.all(axis=-1) & ~diagram.are_dots_combined[..., 0]
    one = diagram.are_dots_occupied.any(axis=-1) & ~two
    added = np.ptp(diagram.dot_charges.sum(axis=-1))
    return (two if double else one).mean() >= MOSTLY and 2 <= added <= POINTS / 3


def window(random: np.random.Generator, double: bool) -> np.ndarray:
    while True:
        physics = generate.random_physics(generate.PhysicsRandomization.default())
        span = random.uniform(3, 8)
        corner = random.uniform(0, 16 - span, 2)
        if shows(simulate(physics, corner, span, SURVEYED), double):
            return simulate(physics, corner, span, POINTS).sensor[..., 0]


def noisy(sensor: np.ndarray, level: float) -> np.ndarray:
    settings = noise.random_noise_params(noise.NoiseRandomization.default())
    settings.white_noise_magnitude = settings.pink_noise_magnitude = level
    settings.telegraph_magnitude = level
    return noise.NoiseGenerator(settings).calc_noisy_map(sensor, unintended_dot=False)


if __name__ == "__main__":
    generate.set_rng_seed(0)
    noise.set_rng_seed(0)
    random, y = np.random.default_rng(0), np.arange(DEVICES) % 2
    sensors = [window(random, bool(double)) for double in y]
    print(f"{time.process_time() / DEVICES:.1f} CPU-s a diagram of {POINTS}×{POINTS}")
    raw = [np.array([noisy(sensor, level) for sensor in sensors]) for level in NOISES]
    x = np.concatenate([sensors, *raw, *(np.gradient(each, axis=1) for each in raw)])
    np.savez(sys.argv[1], x=x, y=np.resize(y, len(x)), group=np.arange(len(x)) % DEVICES)
