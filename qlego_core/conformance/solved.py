"""The rules for heads that fit by solving."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from qlego_core._util.arrays import Floats
from qlego_core._util.tensorfile import state_digest
from qlego_core.conformance.options import option_rules
from qlego_core.conformance.subject import (
    Rule,
    Subject,
    global_generators_untouched,
    require,
    require_close,
    rounding_of,
)
from qlego_core.features.extraction import Part, Parts
from qlego_core.protocols.backend import Backend, Request
from qlego_core.protocols.feature import BlockState
from qlego_core.simulator.backend import Simulator
from qlego_core.training.assembly import Assembly, assemble
from qlego_core.training.model import CircuitModel, predict_outputs, set_weights, weights_of
from qlego_core.training.objectives.classification import Classification
from qlego_core.training.objectives.regression import Regression
from qlego_core.training.solving import solve, solving_requests
from qlego_core.training.spec import RunSettings, RunSpec
from qlego_core.training.testing import run_circuit

_QUBITS, _LAYERS = 3, 2
_X = np.random.default_rng(0).normal(size=(48, _QUBITS)).astype(np.float32)
_TARGETS = {
    "two classes": (_X[:, 0] > 0).astype(int),
    "three classes": np.digitize(_X[:, 0], [-0.5, 0.5]),
    "two targets": np.sin(_X[:, :2]).astype(np.float64),
}
_SPLITS = np.split(np.arange(len(_X)), [24, 32])


class _Counting(Backend):
    """Exact, but not `sim`, so that no shortcut is taken."""

    def __init__(self) -> None:
        self.circuits = 0

    def run(self, request: Request) -> Floats:
        self.circuits += len(request.per_sample)
        return Simulator().run(request)


@dataclass(frozen=True, eq=False)
class _Solved:
    assembly: Assembly
    parts: Parts

    def outputs(self, rows: slice = slice(None)) -> Floats:
        return predict_outputs(self.assembly.model, self.assembly.executor, self.parts.test.x[rows])

    def digest(self) -> str:
        arrays = weights_of(self.assembly.model) | {"": self.outputs()}
        return state_digest(BlockState(arrays, {"circuit": repr(self.assembly.model.circuit)}))


class SolvedSubject(Subject):
    def rules(self) -> list[Rule]:
        return [
            learns_classes_and_targets,
            runs_no_more_circuits_than_it_promises,
            gives_the_same_output_alone_or_in_a_batch,
            gives_one_result_for_one_seed,
            comes_back_from_its_saved_weights,
            takes_no_shortcut_that_changes_the_answer,
            *option_rules(self),
        ]

    def behaviour(self) -> Iterator[str]:
        yield self._digest

    @cached_property
    def _digest(self) -> str:
        return self.solved().digest()

    def solved(self, task: str = "two classes", backend: object = "sim") -> _Solved:
        y = _TARGETS[task]
        kind = Classification if y.ndim == 1 else Regression
        settings: dict[str, Any] = {
            "feature": "raw",
            "encoder": "angle",
            "head": "",
            "batch_size": 8,
            "seed": 1,
        }
        spec = RunSpec(**dict(RunSettings(**settings, qubits=_QUBITS, layers=_LAYERS)))
        objects = {f"head.{name}": value for name, value in self.given.items()}
        objects |= {"head": self.block, "backend": backend}
        assembly = assemble(spec, kind(range(y.max() + 1 if y.ndim == 1 else 2), y), objects)
        parts = Parts(*map(Part(_X, y, np.arange(len(y))).take, _SPLITS))
        solve(assembly, parts)
        return _Solved(assembly, parts)


def learns_classes_and_targets(subject: SolvedSubject) -> None:
    for task in _TARGETS:
        solved = subject.solved(task)
        objective, y, outputs = solved.assembly.objective, solved.parts.test.y, solved.outputs()
        found, constant = (objective.score(o, y).loss or 0.0 for o in (outputs, 0 * outputs))
        require(found < constant, f"On {task} that follow one feature, it does no better than 0.")


def runs_no_more_circuits_than_it_promises(subject: SolvedSubject) -> None:
    solved = subject.solved(backend=(backend := _Counting()))
    solved.outputs()
    *fitted, test = solved.parts.sizes
    promised = sum(solving_requests(solved.assembly, sum(fitted), test))
    require(
        backend.circuits <= promised,
        f"It ran {backend.circuits:,} circuits, and `circuits` gave a price for {promised:,}.",
    )


def gives_the_same_output_alone_or_in_a_batch(subject: SolvedSubject) -> None:
    solved = subject.solved()
    together, what = solved.outputs(), "A sample without the rest of its batch"
    require_close(solved.outputs(slice(3, 4)), together[3:4], rounding_of(together), what)


def gives_one_result_for_one_seed(subject: SolvedSubject) -> None:
    first = subject.solved().digest()  # An SDK may draw from a global generator as it is imported.
    with global_generators_untouched():
        second = subject.solved().digest()
    require(first == second, "Two fits with one seed differ. Draw only from `problem.seed`.")


def comes_back_from_its_saved_weights(subject: SolvedSubject) -> None:
    solved = subject.solved()
    fitted = solved.assembly
    loaded = replace(solved, assembly=assemble(fitted.spec, fitted.objective, fitted.objects))
    set_weights(loaded.assembly.model, weights_of(fitted.model))
    require(loaded.digest() == solved.digest(), "With its buffers loaded, it gives other values.")


def takes_no_shortcut_that_changes_the_answer(subject: SolvedSubject) -> None:
    solved = subject.solved()
    measured = torch.tensor(run_circuit(solved.assembly, solved.parts.test.x).values)
    model = solved.assembly.model
    assert isinstance(model, CircuitModel)
    read = model.readout(measured)
    require_close(solved.outputs(), read, rounding_of(read), "`shortcut`, against `read`")
