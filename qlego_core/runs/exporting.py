"""A run's trained circuit as OpenQASM 3, and the inputs that samples give it."""

import json

import torch

from qlego_core._util.errors import QlegoError
from qlego_core._util.spreadsheet import csv_text
from qlego_core.circuit import Pauli
from qlego_core.circuit.qasm import circuit_qasm, input_names
from qlego_core.features.extraction import Part
from qlego_core.protocols.backend import Request
from qlego_core.runs.folder import RunFolder
from qlego_core.simulator.backend import Simulator
from qlego_core.training.assembly import Assembly
from qlego_core.training.model import QuantumModel


def run_qasm(run: RunFolder, assembly: Assembly) -> str:
    """The trained circuit, headed by comments that take its expectations to the answer."""
    model = _quantum(assembly)
    circuit, objective = model.circuit, assembly.objective
    with torch.no_grad():
        shared = model.slots(torch.zeros(1, assembly.width))[1].double().numpy()
        bias = model.readout(torch.zeros(len(circuit.observables)))
        weights = model.readout(torch.eye(len(circuit.observables))) - bias
    # As JSON, no label or name can end its comment and be read as a statement.
    facts = {
        "blocks": [run.manifest.summary.blocks[kind] for kind in ("feature", "encoder", "head")],
        "labels": list(run.manifest.data_schema.labels),
        "observables": [_pauli_name(pauli) for pauli in circuit.observables],
        "weights": (
            objective.values(weights.numpy()) - objective.values(0 * bias.numpy())
        ).tolist(),
        "bias": objective.values(bias.numpy()).tolist(),
    }
    comments = [
        "A circuit trained by qlego. The inputs are one sample's angles, and",
        objective.formula.format("expectations of the observables @ weights + bias") + ".",
        *(f"{name} = {json.dumps(value)}" for name, value in facts.items()),
    ]
    return circuit_qasm(circuit, shared, comments)


def inputs_csv(assembly: Assembly, samples: Part) -> str:
    """Each sample's id, its inputs, and the noiseless expectations that they should give."""
    model = _quantum(assembly)
    circuit = model.circuit
    with torch.no_grad():
        angles, shared = (slots.double().numpy() for slots in model.slots(torch.tensor(samples.x)))
    values = Simulator().run(Request(circuit, angles, shared))
    rows = (
        [str(name), *given.tolist(), *expected.tolist()]
        for name, given, expected in zip(samples.ids, angles, values, strict=True)
    )
    return csv_text(["id", *input_names(circuit), *map(_pauli_name, circuit.observables)], rows)


def _quantum(assembly: Assembly) -> QuantumModel:
    if not isinstance(assembly.model, QuantumModel):
        raise QlegoError(
            f"The head {assembly.head.name} is classical, so the run has no circuit to export."
        )
    return assembly.model.eval()


def _pauli_name(pauli: Pauli) -> str:
    return "".join(f"{a}{q}" for a, q in zip(pauli.letters, pauli.qubits, strict=True))
