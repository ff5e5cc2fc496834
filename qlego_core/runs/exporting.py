"""A run's trained circuit as OpenQASM 3, and the inputs that samples give it."""

import json
from collections.abc import Iterator

import torch

from qlego_core._util.arrays import Floats
from qlego_core._util.errors import QlegoError
from qlego_core._util.spreadsheet import csv_text
from qlego_core.circuit import Circuit, Gate, Pauli, Slot
from qlego_core.features.extraction import Part
from qlego_core.protocols.backend import Request
from qlego_core.remote.observables import bases
from qlego_core.runs.folder import RunFolder
from qlego_core.simulator.backend import Simulator
from qlego_core.training.assembly import Assembly
from qlego_core.training.model import QuantumModel

_TO_Z = {"X": ("h",), "Y": ("sdg", "h"), "Z": ()}


def run_qasm(run: RunFolder, assembly: Assembly) -> str:
    """The trained circuit, headed by comments that take its expectations to the logits."""
    model = _quantum(assembly)
    circuit = model.circuit
    with torch.no_grad():
        shared = model.slots(torch.zeros(1, assembly.width))[1].double().numpy()
        bias = model.readout(torch.zeros(len(circuit.observables)))
        weights = model.readout(torch.eye(len(circuit.observables))) - bias
    # As JSON, no label or name can end its comment and be read as a statement.
    facts = {
        "blocks": [run.manifest.summary.blocks[kind] for kind in ("feature", "encoder", "head")],
        "labels": list(run.manifest.data_schema.labels),
        "observables": [_pauli_name(pauli) for pauli in circuit.observables],
        "weights": weights.tolist(),
        "bias": bias.tolist(),
    }
    comments = [
        "A circuit trained by qlego. The inputs are one sample's angles, and",
        "probabilities = softmax(expectations of the observables @ weights + bias).",
        *(f"{name} = {json.dumps(value)}" for name, value in facts.items()),
    ]
    return circuit_qasm(circuit, shared, comments)


def circuit_qasm(circuit: Circuit, shared: Floats, comments: list[str]) -> str:
    """Shared slots become constants and per-sample slots inputs. Bit q measures qubit q.

    Observables that need several bases leave the measurement to the reader.
    """
    names = _input_names(circuit)
    read = sorted({slot.index for slot in circuit.slots if not slot.shared})
    lines = [
        "OPENQASM 3.0;",
        'include "stdgates.inc";',
        *(f"// {comment}" for comment in comments),
        *(f"input float[64] {names[index]};" for index in read),
        f"qubit[{circuit.qubits}] q;",
        *(_statement(gate, names, shared) for gate in circuit.gates),
        *_measurement(circuit),
    ]
    return "\n".join(lines) + "\n"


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
    return csv_text(["id", *_input_names(circuit), *map(_pauli_name, circuit.observables)], rows)


def _quantum(assembly: Assembly) -> QuantumModel:
    if not isinstance(assembly.model, QuantumModel):
        raise QlegoError(
            f"The head {assembly.head.name} is classical, so the run has no circuit to export."
        )
    return assembly.model.eval()


def _input_names(circuit: Circuit) -> list[str]:
    # Qiskit binds values in the names' sorted order, where an unpadded 10 would come before 2.
    digits = len(str(circuit.sample_slots - 1))
    return [f"angle_{index:0{digits}}" for index in range(circuit.sample_slots)]


def _pauli_name(pauli: Pauli) -> str:
    return "".join(f"{a}{q}" for a, q in zip(pauli.letters, pauli.qubits, strict=True))


def _statement(gate: Gate, names: list[str], shared: Floats) -> str:
    name = "cx" if gate.name == "CNOT" else gate.name.lower()
    angle = "" if gate.angle is None else f"({_expression(gate.angle, names, shared)})"
    return f"{name}{angle} {', '.join(f'q[{qubit}]' for qubit in gate.qubits)};"


def _expression(angle: Slot | float, names: list[str], shared: Floats) -> str:
    if not isinstance(angle, Slot):
        return repr(angle)
    if angle.shared:
        return repr(angle.scale * float(shared[angle.index]) + angle.offset)
    scale = "" if angle.scale == 1 else f"{angle.scale!r} * "
    return f"{scale}{names[angle.index]}{f' + {angle.offset!r}' if angle.offset else ''}"


def _measurement(circuit: Circuit) -> Iterator[str]:
    basis, *others = bases(circuit)
    if others:
        return
    for qubit, letter in enumerate(basis):
        yield from (f"{name} q[{qubit}];" for name in _TO_Z[letter])
    yield f"bit[{circuit.qubits}] bits;"
    yield "bits = measure q;"
