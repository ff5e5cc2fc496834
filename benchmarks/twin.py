"""The error of Heron's twin in ⟨Z⟩, beside that of no noise, against Aer's exact density matrix.

python benchmarks/twin.py

Aer runs the transpiled circuit with the snapshot's gate errors and relaxation. The circuit has
trained weights, and its inputs are test samples of `quantum-dots`.
"""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from commands import qlego
from qiskit import QuantumCircuit
from qiskit_aer import AerSimulator

from qlego_core import Circuit, Request
from qlego_core.runs.folder import RunFolder
from qlego_core.runs.restoring import restore_assembly
from qlego_core.simulator.backend import Simulator
from qlego_heron.backend import Heron
from qlego_heron.chip import snapshot
from qlego_heron.compiling import compile_for
from qlego_heron.sampling import noise_model

SIZES, SAMPLES = ((8, 2), (6, 6)), 100


def trained_request(qubits: int, layers: int, folder: Path) -> Request:
    out, size = folder / f"{qubits}x{layers}", ["--qubits", qubits, "--layers", layers]
    qlego("assemble", "--feature", "resnet18", *size, "--out", out, cache=folder)
    run = RunFolder.open(out)
    model = restore_assembly(run).model
    slots = model.slots(torch.tensor(run.parts().test.x[:SAMPLES]))
    return Request(model.circuit, *(slot.detach().double().numpy() for slot in slots))


def exact_on_aer(request: Request) -> np.ndarray:
    chip, circuit = snapshot("fake_fez"), request.circuit
    compiled = compile_for(chip, Circuit(circuit.qubits, circuit.unshared.gates), None, 2)
    used, cut = compiled.used, QuantumCircuit(len(compiled.used))
    for step, (name, qubits) in zip(compiled.native.data, compiled.instructions, strict=True):
        if name != "measure":
            cut.append(step.operation, [used.index(qubit) for qubit in qubits])
    measured = compiled.native.layout.final_index_layout()
    for qubit in measured:
        cut.save_probabilities([used.index(qubit)], label=str(qubit))
    simulator = AerSimulator(method="density_matrix", noise_model=noise_model(chip, used))
    bound = [cut.assign_parameters(row) for row in request.angles()[:, compiled.columns]]
    result = simulator.run(bound).result()
    ones = np.array([[result.data(n)[str(q)][1] for q in measured] for n in range(len(bound))])
    up, down = np.array([chip.misread(qubit) for qubit in measured]).T
    return 1 - 2 * (ones * (1 - down) + (1 - ones) * up)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for qubits, layers in SIZES:
            request = trained_request(qubits, layers, Path(folder))
            exact, noise = exact_on_aer(request), Heron().twin_noise(request.circuit, request.noise)
            twin, clean = (
                np.abs(Simulator().run(asked) - exact).mean()
                for asked in (replace(request, noise=noise), request)
            )
            ratio = twin / clean
            print(f"{qubits}×{layers}: twin {twin:.4f}, no noise {clean:.4f}, ratio {ratio:.2f}")
