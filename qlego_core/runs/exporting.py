"""A run's trained circuit as OpenQASM 3, and the inputs that samples give it."""

import json

import torch
from torch import Tensor

from qlego_core._util.errors import QlegoError
from qlego_core._util.limits import check_range
from qlego_core._util.spreadsheet import csv_text
from qlego_core.circuit.noise import Noise
from qlego_core.circuit.outputs import Variance
from qlego_core.circuit.qasm import circuit_qasm, input_names
from qlego_core.execution.executor import Executor
from qlego_core.execution.export import lowered_for_qasm, observable_names
from qlego_core.execution.lowered import Lowered
from qlego_core.features.extraction import Part
from qlego_core.protocols.backend import Request
from qlego_core.registry.making import make_block
from qlego_core.runs.folder import RunFolder
from qlego_core.training.assembly import Assembly
from qlego_core.training.model import CircuitModel
from qlego_core.training.objectives import Objective

_MOST_OBSERVABLES = 4096


def run_qasm(run: RunFolder, assembly: Assembly) -> str:
    """The trained circuit, headed by comments that take its expectations to the answer."""
    model, lowered = _lowered(assembly)
    circuit = lowered.sent
    with torch.no_grad():
        angles, shared = _slots(model, lowered, torch.zeros(1, assembly.width))
    # As JSON, no label or name can end its comment and be read as a statement.
    facts: dict[str, object] = {
        "blocks": [run.manifest.summary.blocks[kind] for kind in ("feature", "encoder", "head")],
        "labels": list(run.manifest.data_schema.labels),
        "observables": observable_names(circuit),
    }
    if assembly.solution:
        comments = [
            "The circuit of a head that qlego fitted by solving. Circuits for each sample: "
            f"{model.circuits_a_sample}.",
            "The answer is no weighted sum of the expectations: qlego_core.load computes it.",
        ]
    else:
        request = Request(circuit, angles.float().numpy(), shared.float().numpy())
        facts |= _affine_readout(model, lowered, request, assembly.objective)
        comments = [
            "A circuit trained by qlego. The inputs are one sample's angles, and",
            assembly.objective.formula.format("expectations of the observables @ weights + bias")
            + ".",
        ]
        if (thresholds := assembly.objective.thresholds) is not None:
            comments.append("The predicted class has the largest probability / threshold.")
            facts["thresholds"] = thresholds.tolist()
    comments += [f"{name} = {json.dumps(value)}" for name, value in facts.items()]
    return circuit_qasm(circuit, shared.numpy(), comments)


@torch.no_grad()
def _affine_readout(
    model: CircuitModel, lowered: Lowered, request: Request, objective: Objective
) -> dict[str, object]:
    answers = model.readout(torch.tensor(lowered.read(lowered.runner.run(request)))).numpy()
    bias, weights = answers[0], answers[1:] - answers[0]
    return {
        "weights": (objective.values(weights) - objective.values(0 * bias)).tolist(),
        "bias": objective.values(bias).tolist(),
    }


def inputs_csv(assembly: Assembly, samples: Part) -> str:
    """For each circuit: its sample's id, its inputs, and the noiseless expectations."""
    model, lowered = _lowered(assembly)
    circuit, inputs = lowered.sent, input_names(lowered.sent)
    with torch.no_grad():
        angles, shared = _slots(model, lowered, torch.tensor(samples.x))
        values = Executor(circuit, make_block("backend", "sim", {}), noise=Noise())(angles, shared)
    ids = samples.ids.repeat(model.circuits_a_sample)
    rows = (
        [str(name), *given[list(inputs)].tolist(), *expected.tolist()]
        for name, given, expected in zip(ids, angles, values, strict=True)
    )
    return csv_text(["id", *inputs.values(), *observable_names(circuit)], rows)


def _quantum(assembly: Assembly) -> CircuitModel:
    if not isinstance(assembly.model, CircuitModel):
        raise QlegoError(
            f"The head {assembly.head.name} is classical, so the run has no circuit to export."
        )
    return assembly.model.eval()


def _lowered(assembly: Assembly) -> tuple[CircuitModel, Lowered]:
    model = _quantum(assembly)
    if any(isinstance(output, Variance) for output in model.circuit.observables):
        raise QlegoError(
            f"The head {assembly.head.name} measures a variance, and an exported answer must be a "
            "weighted sum of expectations. Train a head that measures those, or probabilities."
        )
    lowered = lowered_for_qasm(model.circuit)
    check_range("The number of observables to export", lowered.sent.columns, _MOST_OBSERVABLES)
    return model, lowered


def _slots(model: CircuitModel, lowered: Lowered, features: Tensor) -> tuple[Tensor, Tensor]:
    per_sample, shared = model.slots(features)
    rows, vector, _ = lowered.fill(*(s.double().numpy(force=True) for s in (per_sample, shared)))
    return torch.from_numpy(rows), torch.from_numpy(vector)
