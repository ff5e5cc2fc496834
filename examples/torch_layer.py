"""Train a noisy circuit as one layer of a torch network, with a loop of your own."""

import torch
from sklearn.datasets import make_moons
from torch import nn

from qlego_core import QuantumLayer

points, labels = make_moons(400, noise=0.15, random_state=0)
x, x_test = torch.tensor(points, dtype=torch.float32).split([300, 100])
y, y_test = torch.tensor(labels).split([300, 100])

torch.manual_seed(0)
layer = QuantumLayer(4, 2, head="reupload", noise="depolarizing=0.01,readout=0.02")
network = nn.Sequential(nn.Linear(2, 4), layer, nn.Linear(4, 2))
optimiser = torch.optim.Adam(network.parameters(), lr=0.05)

for step in range(1, 101):
    optimiser.zero_grad()
    loss = nn.functional.cross_entropy(network(x), y)
    loss.backward()
    optimiser.step()
    if step % 25 == 0:
        print(f"Step {step:3}: loss {loss.item():.3f}")

accuracy = (network(x_test).argmax(dim=1) == y_test).float().mean()
print(f"Test accuracy, simulated with noise: {accuracy:.3f}")
