"""Heads that are fitted by solving, in one step and without gradient descent."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor, nn

from qlego_core.circuit import Circuit
from qlego_core.protocols.trained import Encoder
from qlego_core.protocols.tunable import Head

Runner = Callable[[Tensor], Tensor]


@dataclass(frozen=True, eq=False, kw_only=True)
class Problem:
    """What `SolvedHead.solve` is given: least squares, whatever the task.

    Each runner takes (rows, circuit.sample_slots) to (rows, outputs of the circuit).

    Parameters
    ----------
    features, targets, weights : Tensor
        Float64, of shapes (samples, width), (samples, columns) and (samples,).
    margins : bool
        Whether the targets are one column of ±1, which a value may pass at no cost.
    held_out : Tensor
        Marks samples that share no group with the others, to choose settings by.
    independent : bool
        Whether any sample may be left out to judge the rest: there are no groups or times.
    exact : bool
        Whether the backend is `sim` without noise or shots, so that a shortcut may stand in.
    run : callable
        Runs on the backend, which may be billed: no more than `SolvedHead.circuits` promised.
    rehearse : callable
        A free simulation, with the backend's noise and shots.
    differentiate : callable
        The same without shots, for gradients.
    seed : int
        The only randomness.

    Examples
    --------
    >>> import dataclasses
    >>> from qlego_core import Problem
    >>> [field.name for field in dataclasses.fields(Problem)][:3]
    ['features', 'targets', 'weights']
    """

    features: Tensor
    targets: Tensor
    weights: Tensor
    margins: bool
    held_out: Tensor
    independent: bool
    exact: bool
    run: Runner
    rehearse: Runner
    differentiate: Runner
    seed: int


class SolvedHead(Head, nn.Module, ABC):
    """A quantum head that fits by solving, such as a kernel machine.

    It keeps what it learns in buffers, which take the shapes of saved ones on loading. The core
    turns its values into logits or the targets' units. Its circuit has per-sample slots only.

    Attributes
    ----------
    circuit : Circuit
        Set by the core after `build`: the circuit that is run, which an ablation may have cut.

    Examples
    --------
    >>> import torch
    >>> from sklearn.datasets import load_iris
    >>> from qlego_core import LegoClassifier, SolvedHead
    >>> class Ridge(SolvedHead):
    ...     def build(self, encoder, qubits, layers):
    ...         self.encoder = encoder
    ...         self.register_buffer("weights", torch.empty(0))
    ...         return encoder.build(qubits)
    ...     def circuits(self, samples, exact):
    ...         return samples, 1
    ...     def solve(self, problem):
    ...         z, fit = problem.run(self(problem.features)), ~problem.held_out
    ...         z = torch.nn.functional.pad(z, (0, 1), value=1.0)
    ...         self.weights = torch.linalg.pinv(z[fit]) @ problem.targets[fit]
    ...         return (z @ self.weights).masked_fill(fit[:, None], torch.nan)
    ...     def forward(self, features):
    ...         return self.encoder(features)
    ...     def read(self, measured):
    ...         return measured @ self.weights[:-1] + self.weights[-1]
    >>> x, y = load_iris(return_X_y=True)
    >>> LegoClassifier(head=Ridge(), qubits=4).fit(x, y).score(x, y) > 0.8
    True
    """

    circuit: Circuit
    default_layers = 1

    @abstractmethod
    def build(self, encoder: Encoder, qubits: int, layers: int) -> Circuit:
        """Return the circuit. The core has lowered `encoder` to the eight basic gates."""

    @abstractmethod
    def circuits(self, samples: int, exact: bool) -> tuple[int, int]:
        """At most how many circuits `solve` will `run`, and how many a prediction then takes."""

    @abstractmethod
    def solve(self, problem: Problem) -> Tensor:
        """Fit, and return each sample's values as they would be had it been left out.

        The shape is that of the targets. Rows outside `problem.held_out` may be NaN.
        """

    @abstractmethod
    def forward(self, features: Tensor) -> Tensor:
        """Fill the slots of each sample's circuits, in turn: (batch × circuits, slots)."""

    @abstractmethod
    def read(self, measured: Tensor) -> Tensor:
        """From the outputs of those circuits to values like the targets: (batch, columns)."""

    def shortcut(self, features: Tensor) -> Tensor | None:
        """What `read` would give on an exact simulator, if there is a faster way to it."""
        return None

    def parameter_count(self) -> int:
        """How many numbers `solve` fitted. They count as classical."""
        return sum(buffer.numel() for buffer in self.buffers())

    def description(self) -> str:
        """What was fitted, as a phrase for the report."""
        return type(self).__name__
