"""Heron's twin against shots that others measured on two Herons.

python benchmarks/measured_chains.py [FIGURE.png]

The shots are Montanez-Barrera's (LR-QAOA-QPU-Benchmarking, MIT licence): QAOA on a chain of 100
qubits, at 3 to 10 layers, 1,000 shots each. That day's calibration was not kept, so the twin uses
the SDK's snapshot of each chip, and nothing is fitted to single qubits.
"""

import sys
from dataclasses import replace

import numpy as np
from commands import PUBLIC
from matplotlib.figure import Figure
from qiskit.transpiler import InstructionProperties
from qiskit_ibm_runtime import fake_provider

from qlego_core import Circuit, Gate, Noise, Pauli, Request
from qlego_core.simulator.backend import Simulator
from qlego_heron.chip import DEAD, Chip
from qlego_heron.compiling import compile_for
from qlego_heron.excess import EXCESS, STRAY_PHASE, Altered
from qlego_heron.twins import compiled_twin

CHIPS, DEPTHS, QUBITS, TOLERANCE = ("boston", "marrakesh"), range(3, 11), 100, 0.003
ZZ = tuple(Pauli("ZZ", (qubit, qubit + 1)) for qubit in range(QUBITS - 1))
Z = tuple(Pauli("Z", (qubit,)) for qubit in range(QUBITS))

# The data don't say whether RZZ ran as two CZs, as qlego compiles it, or as one fractional gate,
# which has about half of the pulses and of the duration.
TWINS = {
    "twin": {},
    "twin, one pulse for RZZ": {"gates": 0.5},
    "noisier twin": {"gates": EXCESS, "readout": EXCESS, "phase": STRAY_PHASE},
}
COLOURS = dict(zip(["measured", *TWINS], ["black", "#0072b2", "#009e73", "#d55e00"], strict=True))


def qaoa(weights: np.ndarray, layers: int) -> Circuit:
    gates = [Gate("H", (qubit,)) for qubit in range(QUBITS)]
    for k in range(1, layers + 1):
        for edge in (*range(0, QUBITS - 1, 2), *range(1, QUBITS - 1, 2)):
            link, angle = Gate("CNOT", (edge, edge + 1)), 2 * k / layers * weights[edge]
            gates += [link, Gate("RZ", (edge + 1,), angle / weights.max()), link]
        gates += [Gate("RX", (qubit,), -2 * (layers - k + 1) / layers) for qubit in range(QUBITS)]
    return Circuit(QUBITS, tuple(gates))


def repaired(name: str, line: list[int]) -> tuple[Chip, np.ndarray]:
    """The snapshot with the median error for what is dead in it, and the edges to compare.

    Those are at least three edges from anything dead, whose true error that day is unknown.
    """
    backend, dead = getattr(fake_provider, f"Fake{name.title()}")(), np.zeros(QUBITS - 1)
    for gate in ("cz", "sx", "x", "measure"):
        median = np.median([each.error for each in backend.target[gate].values()])
        for on, each in backend.target[gate].items():
            if each.error >= DEAD:
                usual = InstructionProperties(each.duration, median)
                backend.target.update_instruction_properties(gate, on, usual)
                dead += [set(on) <= set(line[edge : edge + 2]) for edge in range(QUBITS - 1)]
    return Chip(backend), np.convolve(dead, np.ones(5), "same") == 0


def simulated(circuit: Circuit, noise: Noise, outputs: tuple[Pauli, ...]) -> np.ndarray:
    request = Request(replace(circuit, observables=outputs), np.zeros((1, 0)), np.zeros(0))
    return Simulator(tolerance=TOLERANCE).run(replace(request, noise=noise))[0]


def rms(values: np.ndarray) -> float:
    return np.sqrt(np.mean(np.square(values)))


def typical(values: np.ndarray) -> float:
    return np.median(np.abs(values))


def compare(name: str, data: dict[str, np.ndarray]) -> dict[int, dict[str, np.ndarray]]:
    """Print a chip's table. Returns each depth's ⟨ZZ⟩ on the edges that are compared."""
    line = data[f"{name}/qubits"].tolist()
    (chip, edges), found = repaired(name, line), {}
    spins = {depth: 1 - 2.0 * data[f"{name}/bits/{depth}"] for depth in DEPTHS}
    print(f"\nibm_{name}: {edges.sum()} edges, against the snapshot of {chip.calibrated}")
    print(f"Signal lost, and measured ÷ that. Layers | {' | '.join(COLOURS)} | RMS gap | |⟨Z⟩|")
    for depth, z in spins.items():
        circuit = qaoa(data[f"{name}/weights"], depth)
        compiled = compile_for(chip, circuit, tuple(line), 2)
        twins = {
            twin: compiled_twin(replace(compiled, chip=Altered(chip, **how)), 0)
            for twin, how in TWINS.items()
        }
        values = {"measured": (z[:, 1:] * z[:, :-1]).mean(axis=0)}
        values |= {twin: simulated(*model, ZZ) for twin, model in twins.items()}
        values["ideal"] = simulated(circuit, Noise(), ZZ)
        found[depth] = own = {kind: each[edges] for kind, each in values.items()}
        measured, *others = (lost(own, kind) for kind in COLOURS)
        ratios = " | ".join(f"{other:.3f} ({measured / other:.2f})" for other in others)
        gap, offsets = rms(own["measured"] - own["twin"]), typical(z.mean(axis=0))
        print(f"{depth} | {measured:.3f} | {ratios} | {gap:.3f} | {offsets:.3f}", flush=True)
        if depth == DEPTHS[0]:
            rehearsed = {twin: typical(simulated(*model, Z)) for twin, model in twins.items()}

    for kind in COLOURS:
        logs = [-np.log(1 - lost(own, kind)) for own in found.values()]
        each, fixed = np.polyfit(DEPTHS, logs, 1)
        print(f"-log(signal), {kind}: {fixed:.3f} + {each:.4f} a layer")
    listed = ", ".join(f"{twin} {value:.3f}" for twin, value in rehearsed.items())
    print(f"⟨Z⟩ is 0 by symmetry. Median size at {DEPTHS[0]} layers: {listed}, shots alone 0.021")
    first, *deeper = (z.mean(axis=0) for z in spins.values())
    alike = [np.corrcoef(first, other)[0, 1] for other in deeper]
    print(f"Its correlation with each greater depth's: {min(alike):.2f} to {max(alike):.2f}")
    return found


def lost(values: dict[str, np.ndarray], kind: str) -> float:
    """One less the slope of these values against the noiseless ones."""
    return 1 - values[kind] @ values["ideal"] / (values["ideal"] @ values["ideal"])


def draw(chips: dict[str, dict[int, dict[str, np.ndarray]]], path: str) -> None:
    figure = Figure(figsize=(8, 6.2), layout="constrained")
    panels = figure.subplots(2, len(chips), sharey="row")
    for (name, found), (by_depth, by_edge) in zip(chips.items(), panels.T, strict=True):
        for kind, colour in COLOURS.items():
            kept = [1 - lost(own, kind) for own in found.values()]
            by_depth.plot(DEPTHS, kept, "o" if kind == "measured" else "-", c=colour, label=kind)
        by_depth.set(title=f"ibm_{name}", xlabel="layers")
        by_edge.axline((0, 0), slope=1, color="0.8", zorder=0)
        for depth, marker, colour in ((DEPTHS[0], ".", "black"), (DEPTHS[-1], "+", "#cc79a7")):
            values = found[depth]["twin"], found[depth]["measured"]
            by_edge.plot(*values, marker, c=colour, label=f"an edge at {depth} layers")
        by_edge.set(xlabel="⟨ZZ⟩ on the twin")
    for axes, label in zip(
        panels[:, 0], ("share of the signal kept", "⟨ZZ⟩ measured"), strict=True
    ):
        axes.set(ylabel=label)
        axes.legend(frameon=False)
    figure.savefig(path, dpi=120)


if __name__ == "__main__":
    chains = dict(np.load(PUBLIC / "heron-measured" / "chains.npz"))
    results = {name: compare(name, chains) for name in CHIPS}
    if sys.argv[1:]:
        draw(results, sys.argv[1])
