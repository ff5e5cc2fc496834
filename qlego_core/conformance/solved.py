"""The rules for heads that fit by solving. Three are those of any other head."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qlego_core._util.arrays import Floats
from qlego_core.circuit import Circuit
from qlego_core.conformance import trained
from qlego_core.conformance.options import option_rules
from qlego_core.conformance.subject import Rule, Subject, require, require_close
from qlego_core.features.extraction import Part, Parts
from qlego_core.protocols.backend import Backend, Request
from qlego_core.simulator.backend import Simulator
from qlego_core.training.assembly import Assembly, assemble
from qlego_core.training.model import predict_outputs
from qlego_core.training.objectives.classification import Classification
from qlego_core.training.objectives.regression import Regression
from qlego_core.training.solving import solve, solving_requests
from qlego_core.training.spec import RunSettings, RunSpec
from qlego_core.training.testing import run_circuit

_QUBITS = 3
_SETTINGS = RunSettings(
    feature="raw", encoder="angle", head="", qubits=_QUBITS, layers=2, batch_size=8, seed=1
)
_X = np.random.default_rng(0).normal(size=(48, _QUBITS)).astype(np.float32)
_TARGETS = {
    "two classes": (_X[:, 0] > 0).astype(int),
    "three classes": np.digitize(_X[:, 0], [-0.5, 0.5]),
    "two targets": np.sin(_X[:, :2]).astype(np.float64),
}
_SPLITS = np.split(np.arange(len(_X)), [24, 32])
_TEST = _X[_SPLITS[-1]]


class _Counting(Backend):
    """Exact, but not `sim`, so that no shortcut is taken."""

    circuits = 0

    def run(self, request: Request) -> Floats:
        self.circuits += len(request.per_sample)
        return Simulator().run(request)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Solved(trained.Built):
    assembly: Assembly

    def outputs(self, x: Floats = _TEST) -> Floats:
        return predict_outputs(self.assembly.model, self.assembly.executor, x)

    def __call__(self, features: Tensor) -> tuple[Tensor, Tensor]:
        return torch.tensor(self.outputs(features.numpy())), torch.zeros(0)


class SolvedSubject(Subject):
    def rules(self) -> list[Rule]:
        return [
            learns_classes_and_targets,
            runs_no_more_circuits_than_it_promises,
            trained.gives_the_same_output_alone_or_in_a_batch,
            trained.gives_one_result_for_one_seed,
            trained.comes_back_from_its_saved_weights,
            takes_no_shortcut_that_changes_the_answer,
            *option_rules(self),
        ]

    def behaviour(self) -> Iterator[str]:
        yield self._digest

    @cached_property
    def _digest(self) -> str:
        return self.build().digest()

    def build(
        self, task: str = "two classes", backend: object = "sim", saved: Circuit | None = None
    ) -> _Solved:
        """The head, fitted. With the `saved` circuit it is unfitted, as when a run is loaded."""
        y = _TARGETS[task]
        objective = Classification(range(y.max() + 1), y) if y.ndim == 1 else Regression((0, 1), y)
        objects = {f"head.{name}": value for name, value in self.given.items()}
        objects |= {"head": self.block, "backend": backend}
        assembly = assemble(RunSpec(**dict(_SETTINGS)), objective, objects)
        if saved is None:
            solve(assembly, Parts(*map(Part(_X, y, np.arange(len(y))).take, _SPLITS)))
        return _Solved(assembly.model, _QUBITS, assembly.head.instance.circuit, assembly=assembly)


def learns_classes_and_targets(subject: SolvedSubject) -> None:
    for task, y in _TARGETS.items():
        solved = subject.build(task)
        score, outputs = solved.assembly.objective.score, solved.outputs()
        found, constant = (score(o, y[_SPLITS[-1]]).loss or 0.0 for o in (outputs, 0 * outputs))
        require(found < constant, f"On {task} that follow one feature, it does no better than 0.")


def runs_no_more_circuits_than_it_promises(subject: SolvedSubject) -> None:
    solved = subject.build(backend=(backend := _Counting()))
    solved.outputs()
    promised = sum(solving_requests(solved.assembly, len(_X) - len(_TEST), len(_TEST)))
    require(
        backend.circuits <= promised,
        f"It ran {backend.circuits:,} circuits, and `circuits` gave a price for {promised:,}.",
    )


def takes_no_shortcut_that_changes_the_answer(subject: SolvedSubject) -> None:
    solved = subject.build()
    model: Any = solved.assembly.model
    read = model.readout(torch.tensor(run_circuit(solved.assembly, _TEST).values))
    require_close(solved.outputs(), read, "`shortcut`, against `read`")
