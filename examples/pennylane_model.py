"""Train a PennyLane model on qlego's simulator, then test the same weights with noise and shots."""

import pennylane as qml
import torch
from sklearn.datasets import make_circles
from torch import nn

from qlego_pennylane import TorchLayer, jit  # was: from pennylane.qnn import TorchLayer


@jit
@qml.qnode(qml.device("default.qubit", wires=2))
def circuit(inputs, weights):
    qml.AngleEmbedding(torch.pi * inputs, wires=range(2))
    qml.StronglyEntanglingLayers(weights, wires=range(2))
    return qml.probs(wires=0)


points, labels = make_circles(400, noise=0.1, factor=0.4, random_state=0)
x, x_test = torch.tensor(points, dtype=torch.float32).split([300, 100])
y, y_test = torch.tensor(labels).split([300, 100])

torch.manual_seed(0)
shapes = {"weights": (3, 2, 3)}
layer = TorchLayer(circuit, shapes)
optimiser = torch.optim.Adam(layer.parameters(), lr=0.1)
for _ in range(60):
    optimiser.zero_grad()
    nn.functional.nll_loss(layer(x).log(), y).backward()
    optimiser.step()

noisy = TorchLayer(circuit, shapes, noise="two_qubit=0.05,readout=0.02", shots=100)
noisy.load_state_dict(layer.state_dict())
with torch.no_grad():
    for name, model in [("exact", layer), ("with noise and 100 shots", noisy)]:
        accuracy = (model(x_test).argmax(dim=1) == y_test).float().mean()
        print(f"Test accuracy, simulated, {name}: {accuracy:.3f}")
