"""A circuit in the gates that a reader of OpenQASM knows."""

import json
from dataclasses import replace

import numpy as np

from qlego_core._util.arrays import Floats
from qlego_core.circuit import Circuit, Pauli, Slot
from qlego_core.circuit.noise import Noise
from qlego_core.circuit.outputs import Joint, Output
from qlego_core.circuit.qasm import circuit_qasm
from qlego_core.circuit.table import GATES
from qlego_core.execution.lowered import Lowered
from qlego_core.protocols.backend import Backend, Request


class _Qasm(Backend):
    """Stands for a reader of OpenQASM, who knows the gates of stdgates.inc."""

    def runs_natively(self, circuit: Circuit, noise: Noise) -> list[str]:
        return [name for name, row in GATES.items() if row.qasm]

    def run(self, request: Request) -> Floats:
        """Zeros, and then each observable at 1 alone: enough to read off a linear map."""
        columns = request.circuit.columns
        return np.eye(columns + 1, columns, -1, np.float32)


def lowered_for_qasm(circuit: Circuit) -> Lowered:
    return Lowered(circuit, _Qasm(), Noise(), basic=False)


def observable_names(circuit: Circuit) -> list[str]:
    return [
        "".join(f"{letter}{q}" for letter, q in zip(pauli.letters, pauli.qubits, strict=True))
        for pauli in circuit.observables
        if isinstance(pauli, Pauli)
    ]


def request_qasm(circuit: Circuit, per_sample: Floats, shared: Floats) -> str:
    """With one row of `per_sample` every angle is a number. With more, theirs are inputs."""
    outputs: list[Output] = []
    for each in circuit.observables:
        # Outcomes are read from the bits themselves, and need no string for each subset of them.
        outputs += [Pauli("Z", (q,)) for q in each.qubits] if isinstance(each, Joint) else [each]
    lowered = lowered_for_qasm(replace(circuit, observables=tuple(outputs)))
    rows, vector, _ = lowered.fill(per_sample.astype(float), shared.astype(float))
    sent = lowered.sent
    if len(rows) == 1:
        angles = iter(sent.angles(rows, vector)[0].tolist())
        gates = (
            replace(g, angle=next(angles)) if isinstance(g.angle, Slot) else g for g in sent.gates
        )
        sent = replace(sent, gates=tuple(gates))
    return circuit_qasm(sent, vector, [f"observables = {json.dumps(observable_names(sent))}"])
