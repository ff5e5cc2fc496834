"""Starting a head at the weights that imitate the solved linear model of the training split.

From random angles, a circuit needs more steps and samples to find a linear rule than a small data
set has. The linear model labels any number of inputs, so the circuit is first fitted to its answers
on jittered training samples. It is then dropped, and is no part of the trained model.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, mse_loss

from qlego_core._util.seeds import derive_seed
from qlego_core.features.extraction import Part
from qlego_core.training.assembly import Assembly
from qlego_core.training.model import ClassicalModel, QuantumModel, seeded_torch
from qlego_core.training.readout import LinearReadout
from qlego_core.training.surface import Surface

_EVALUATIONS, _INPUTS, _FEWEST_INPUTS = 40, 256, 32  # of L-BFGS
_SECONDS, _EPOCHS = 5.0, 4  # It may take the longer of these, by the simulator's forecast.
_INPUTS_AN_OUTPUT = 16  # to solve for a readout
_JITTER, _MIXED = 0.7, 512
_SHOTS = 2500  # A solved readout allows for the noise of at most so many.


def start_linear(assembly: Assembly, train: Part) -> None:
    """Set the model's weights. Nothing is sent to a device, whose twin stands in."""
    model, objective = assembly.model, assembly.objective
    matrix, bias = (torch.tensor(a, dtype=torch.float32) for a in objective.linear_model(train))
    if isinstance(model, ClassicalModel):
        (layer,) = model.head.children()
        layer.load_state_dict({"weight": matrix.T, "bias": bias})
        return
    assert isinstance(model, QuantumModel)
    surface, readout = Surface(assembly), model.readout
    executor = surface.executor()
    epochs = min(_EPOCHS, assembly.spec.epochs / 2)
    affordable = int(max(_SECONDS / surface.gradient_seconds, epochs * len(train)))

    def expectations(x: Tensor) -> Tensor:
        executor.restart("start")  # so that sampled noise is the same in every evaluation
        return executor(*model.slots(x))

    @torch.no_grad()
    def solve_readout() -> None:
        if isinstance(readout, LinearReadout):
            wanted = max(_INPUTS, _INPUTS_AN_OUTPUT * readout.in_features)
            x = _jittered(assembly, train, min(wanted, affordable))
            shots = min(_SHOTS, assembly.spec.shots or _SHOTS)
            readout.solve(expectations(x), x @ matrix + bias, noise=1 / shots)

    with seeded_torch(derive_seed(assembly.spec.seed, "linear start")):
        with torch.no_grad():
            typical = model.encoder(torch.zeros(1, assembly.width))[0]
            model.head.start_local(typical, isinstance(readout, LinearReadout))
        solve_readout()
        if (inputs := min(_INPUTS, affordable // _EVALUATIONS)) >= _FEWEST_INPUTS:
            x = _jittered(assembly, train, inputs)
            answers, loss = x @ matrix + bias, cross_entropy if objective.decides else mse_loss
            answers = answers.softmax(dim=1) if objective.decides else answers
            _minimise(model.head, lambda: loss(readout(expectations(x)), answers))
            solve_readout()


def _jittered(assembly: Assembly, train: Part, count: int) -> Tensor:
    """Samples drawn as the loss weights them, plus noise that has their covariance."""
    chances = assembly.objective.class_weights(train.y)
    chances = chances if train.weights is None else chances * train.weights
    x = torch.tensor(train.x)
    drawn, mixed = (x[torch.multinomial(torch.tensor(chances), n, True)] for n in (count, _MIXED))
    noise = torch.randn(count, _MIXED) @ (mixed - mixed.mean(dim=0)) / math.sqrt(_MIXED)
    return math.sqrt(1 - _JITTER**2 / 2) * drawn + _JITTER * noise


def _minimise(head: nn.Module, loss: Callable[[], Tensor]) -> None:
    optimiser = torch.optim.LBFGS(
        head.parameters(),
        max_iter=_EVALUATIONS,
        max_eval=_EVALUATIONS,
        line_search_fn="strong_wolfe",
    )

    def evaluate() -> Tensor:
        optimiser.zero_grad()
        torch.autograd.backward(value := loss())
        return value

    optimiser.step(evaluate)  # type: ignore[no-untyped-call]
