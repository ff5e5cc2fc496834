"""Take your own PennyLane and torch model to a verdict, a noise figure and a price on IBM's Fez."""

import pennylane as qml
import torch
from sklearn.datasets import load_wine
from torch import nn

from qlego_core import compare
from qlego_pennylane import TorchLayer, jit  # was: from pennylane.qnn import TorchLayer


@jit
@qml.qnode(qml.device("default.qubit", wires=4))
def circuit(inputs, weights):
    qml.AngleEmbedding(inputs, wires=range(4))
    qml.StronglyEntanglingLayers(weights, wires=range(4))
    return [qml.expval(qml.Z(wire)) for wire in range(4)]


def hybrid(features, outputs):
    layer = TorchLayer(circuit, {"weights": (2, 4, 3)})
    return nn.Sequential(nn.Linear(features, 4), nn.Tanh(), layer, nn.Linear(4, outputs))


x, y = load_wine(return_X_y=True)
noises = ["none", "two_qubit=0.01", "two_qubit=0.03", "two_qubit=0.1"]
study = compare(x, y, head=hybrid, test_noise=noises, seeds=5, epochs=15, out="wine")
print(study.verdict)
study.figures["against-noise"].savefig("against-noise.png")

layer, sample = hybrid(13, 3)[2], torch.zeros(4)
print(layer.estimate(len(x), sample, backend="heron", options={"backend.device": "ibm_fez"}))
