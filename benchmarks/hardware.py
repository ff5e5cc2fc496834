"""What copies, automatic shots, the twin and extrapolation gain, simulated on `fake_fez`.

python benchmarks/hardware.py [FOLDER] [prices] [twins] [extrapolation]

No device is used. The models are trained on `quantum-dots`, which is generated, and are kept in
FOLDER if one is given. QPU seconds are IBM's formula applied to the jobs that were made.
"""

import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from commands import qlego
from qiskit_aer import AerSimulator

from qlego_core import Noise, Request
from qlego_core.remote.jobs import as_sent
from qlego_core.runs.folder import RunFolder
from qlego_core.runs.restoring import Target, restore_assembly
from qlego_core.simulator.backend import Simulator
from qlego_core.training.testing import run_model
from qlego_heron.backend import Heron
from qlego_heron.sampling import Rehearsal

MODELS = {
    "20×6": "--qubits 20 --layers 6",
    "8×4": "--qubits 8 --layers 4",
    "8×4 ring": "--qubits 8 --layers 4 --set head.entangler=ring",
    "QCNN": "--qubits 8 --head qcnn --layers 4",
}
COPIES_AND_SHOTS = (1, 1024), ("auto", 1024), ("auto", "auto")
SEEDS, AER_SAMPLES = range(5), 8

Trained = Callable[[str], RunFolder]


def trained(folder: Path, name: str) -> RunFolder:
    out = folder / name
    if not out.exists():
        qlego(
            "assemble", "--feature", "resnet18", *MODELS[name].split(), "--out", out, cache=folder
        )
    return RunFolder.open(out)


def request_of(run: RunFolder, samples: int) -> Request:
    assembly = restore_assembly(run, Target(backend="heron"))
    slots = assembly.model.slots(torch.tensor(run.parts().test.x[:samples]))
    return Request(assembly.executor.sent, *(slot.detach().double().numpy() for slot in slots))


def on_twin(request: Request, **options: object) -> np.ndarray:
    """With no shot noise, unless the request has shots."""
    return Heron(**options).twins_for(request.circuit, Noise()).measure(request).values


def prices(model: Trained) -> None:
    print(f"400 test samples on the twin: means over {len(SEEDS)} seeds of the shots")
    for name in ("20×6", "8×4"):
        run = model(name)
        test = run.parts().test
        for copies, shots in COPIES_AND_SHOTS:
            options = {"backend.simulation": "twin", "backend.copies": copies}
            target = Target.from_flags({"backend": "heron", "options": options, "shots": shots})
            assembly, results = restore_assembly(run, target), []
            for assembly.executor.seed in SEEDS:
                outputs = run_model(assembly, test.x)
                results.append(
                    (outputs.usage.qpu_seconds, np.mean(outputs.values.argmax(1) == test.y))
                )
            seconds, accuracy = np.mean(results, axis=0)
            worst = assembly.executor.billing.estimate([len(test)]).device_seconds
            print(
                f"  {name}, {assembly.executor.remote.copies_for(assembly.executor.sent)} copies, "
                f"{shots} shots: {seconds:.1f} QPU s (at most {worst:.1f}), accuracy {accuracy:.4f}"
            )


def exact_on_aer(request: Request) -> np.ndarray:
    """Aer's density matrix of the transpiled circuit, with the snapshot's noise and idle decay."""
    compiled = Heron()._place(request.circuit).regions[0]
    rehearsal = Rehearsal(compiled, noisy=True)
    cut = rehearsal.cut.remove_final_measurements(inplace=False)
    for qubit in compiled.ends:
        cut.save_probabilities([compiled.used.index(qubit)], label=str(qubit))
    simulator = AerSimulator(method="density_matrix", noise_model=rehearsal.model)
    bound = [cut.assign_parameters(row) for row in request.angles()[:, compiled.columns]]
    result = simulator.run(bound).result()
    ones = np.array([[result.data(n)[str(q)][1] for q in compiled.ends] for n in range(len(bound))])
    up, down = np.array([compiled.chip.misread(qubit) for qubit in compiled.ends]).T
    read = [pauli.qubits[0] for pauli in request.circuit.observables]
    return (1 - 2 * (ones * (1 - down) + (1 - ones) * up))[:, read]


def twins(model: Trained) -> None:
    print(f"The mean error in ⟨Z⟩ against Aer's density matrix, on {AER_SAMPLES} test samples")
    for name in ("8×4", "8×4 ring", "QCNN"):
        request, heron = request_of(model(name), AER_SAMPLES), Heron()
        layout, exact = heron.layout(as_sent(request.circuit), Noise()), exact_on_aer(request)
        averaged = replace(request, noise=heron.twin_noise(request.circuit, Noise()))
        values = Simulator().run(request), on_twin(request), Simulator().run(averaged)
        clean, twin, training = (np.abs(each - exact).mean() for each in values)
        print(
            f"  {name} ({layout.two_qubit_gates} CZs, {layout.swaps} SWAPs): no noise {clean:.4f}; "
            f"twin {twin:.5f}, ratio {twin / clean:.3f}; "
            f"averaged for training {training:.4f}, ratio {training / clean:.2f}"
        )


def extrapolation(model: Trained) -> None:
    print("The mean error in ⟨Z⟩ at 20×6 on the twin, against no noise, on 400 test samples")
    request = request_of(model("20×6"), 400)
    clean = Simulator().run(request)

    def error(mitigation: object, shots: int | None) -> float:
        return np.abs(on_twin(replace(request, shots=shots), mitigation=mitigation) - clean).mean()

    print(f"  exact values, with no mitigation: {error(False, None):.4f}")
    for shots in (None, 512, 1024, 4096, 16384):
        readout, zne = error(True, shots), error("zne", shots)
        same_price = (
            f"; readout with thrice the shots {error(True, 3 * shots):.4f}" if shots else ""
        )
        print(
            f"  {shots or 'exact'}: readout corrected {readout:.4f}; extrapolated too {zne:.4f}, "
            f"ratio {zne / readout:.2f}{same_price}"
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (prices, twins, extrapolation)}
    kept = [word for word in sys.argv[1:] if word not in parts]
    with tempfile.TemporaryDirectory() as temporary:
        for part in [word for word in sys.argv[1:] if word in parts] or parts:
            parts[part](partial(trained, Path(kept[0] if kept else temporary)))
