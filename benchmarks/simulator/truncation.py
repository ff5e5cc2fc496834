"""Whether Pauli propagation's estimated error holds: in random trials, and while heads train.

Exits with 1 if the estimate is above the true error in fewer than 95 of the 100 trials, or if a
trained head is further than the tolerance from a much finer run of itself.
"""

import sys
import time

import numpy as np
import torch
from cases import NOISE

from qlego_core import Noise, QuantumLayer

TOLERANCE, FINER, TRIALS, LEAST_COVERED = 0.01, 0.001, 100, 95
BATCH, STEPS, RATE, CLASSES = 32, 40, 0.01, 4

# Heavy-hex heads that an exact method can run: the qubits, the layers, and whether with noise.
KNOWN = (156, 3, True), (20, 6, False), (18, 6, False), (9, 6, True)
TRAINED = {
    "Heavy-hex, 156 x 6": (156, 6, "vqc", {"head.entangler": "heavy-hex"}),
    "qcnn, 256 qubits": (256, 1, "qcnn", {}),
}


def trials() -> bool:
    rng, pairs, ratios, worst = np.random.default_rng(1), [], [], 0.0
    for qubits, layers, noisy in KNOWN:
        lattice, noise = {"head.entangler": "heavy-hex"}, Noise(**NOISE) if noisy else None
        truncating = lattice | {"backend.method": "pauli", "backend.tolerance": TOLERANCE}
        pairs.append(
            [QuantumLayer(qubits, layers, noise=noise, options=o) for o in (lattice, truncating)]
        )
    for trial in range(TRIALS):
        exact, truncated = pairs[trial % len(pairs)]
        weights = rng.normal(0, rng.uniform(0.05, 0.35), exact.weights.shape)
        exact.weights = truncated.weights = weights
        x = torch.tensor(rng.normal(0, rng.uniform(0.2, 2), (1, weights.shape[1])))
        with torch.no_grad():
            error = float((truncated(x) - exact(x)).abs().max())
        ratios.append(truncated.estimated_error / error)
        worst = max(worst, error)
    covered = sum(ratio > 1 for ratio in ratios)
    print(
        f"The estimate was above the true error in {covered} of {TRIALS} trials, by a median "
        f"{np.median(ratios):.2g} times. The largest error was {worst:.2g}.",
        flush=True,
    )
    return covered >= LEAST_COVERED


def training(name: str) -> bool:
    """On generated clusters, with all five channels and a linear readout."""
    qubits, layers, head, options = TRAINED[name]
    torch.manual_seed(0)
    layer, finer = (
        QuantumLayer(
            qubits,
            layers,
            head=head,
            noise=Noise(**NOISE),
            options=options | {"backend.tolerance": tolerance},
        )
        for tolerance in (TOLERANCE, FINER)
    )
    readout, centres = torch.nn.Linear(qubits, CLASSES), 0.3 * torch.randn(CLASSES, qubits)
    optimiser = torch.optim.Adam([*layer.parameters(), *readout.parameters()], RATE)
    losses, seconds = [], []
    for _ in range(STEPS):
        labels = torch.randint(CLASSES, (BATCH,))
        x, start = centres[labels] + 0.5 * torch.randn(BATCH, qubits) + 1, time.process_time()
        loss = torch.nn.functional.cross_entropy(readout(layer(x)), labels)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
        seconds.append(time.process_time() - start)
    finer.load_state_dict(layer.state_dict())
    with torch.no_grad():
        difference = float((layer(x) - finer(x)).abs().max())
    print(
        f"{name}: the loss fell from {losses[0]:.2f} to {losses[-1]:.2f} in {STEPS} steps, of "
        f"{seconds[1]:.2g} CPU s at first and {seconds[-1]:.2g} at last. The values then differed "
        f"by {difference:.2g} from those at a tolerance of {FINER}.",
        flush=True,
    )
    return difference <= TOLERANCE - FINER


if __name__ == "__main__":
    sys.exit(0 if all([trials(), *map(training, TRAINED)]) else 1)
