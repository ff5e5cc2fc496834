"""IBM's 127-qubit kicked Ising experiment, by `sim` and by monoprop, in CPU time on one core.

The file has a header, and the columns theta, magnetisation and weight10. Begušić, Gray and Chan
published the exact values with arXiv:2308.05077. qlego is given only the tolerance. monoprop has no
such setting, so it gets the exact values: its cut is halved until it is within the tolerance, and
only that last run counts.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

QUBITS, STEPS, TOLERANCE = 127, 5, 0.002
OBSERVABLES = {
    "magnetisation": [("Z", (qubit,)) for qubit in range(QUBITS)],
    "weight10": [("XXXYYZZZZZ", (13, 29, 31, 9, 30, 8, 12, 17, 28, 32))],
}

Result = tuple[float, float]  # the seconds, and the error


def couplers() -> list[tuple[int, int]]:
    """Eagle's: seven rows with two corners missing, joined in every fourth column."""
    every = (site for site in np.ndindex(13, 15) if site not in ((0, 14), (12, 0)))
    sites = [(row, column) for row, column in every if row % 2 == 0 or (row + column) % 4 == 1]
    at = {site: qubit for qubit, site in enumerate(sites)}
    pairs = (((r, c), other) for r, c in sites for other in ((r, c + 1), (r + 1, c)))
    return [(at[site], at[other]) for site, other in pairs if other in at]


def by_qlego(name: str, exact: Any) -> list[Result]:
    import torch

    from qlego_core import Circuit, CircuitLayer, Gate, Pauli, Slot

    step = [Gate("RX", (qubit,), Slot(0, shared=True)) for qubit in range(QUBITS)]
    step += [Gate("RZZ", pair, -math.pi / 2) for pair in couplers()]
    circuit = Circuit(QUBITS, STEPS * step, [Pauli(*each) for each in OBSERVABLES[name]])
    layer = CircuitLayer(
        circuit, options={"backend.method": "pauli", "backend.tolerance": TOLERANCE}
    )
    layer(shared=torch.zeros(1))
    results = []
    for theta, value in exact[["theta", name]]:
        start = time.process_time()
        mean = float(layer(shared=torch.tensor([float(theta)])).mean())
        results.append((time.process_time() - start, abs(mean - value)))
    return results


def by_monoprop(name: str, exact: Any) -> list[Result]:
    import monoprop as mp

    def rotation(word: str, qubits: tuple[int, ...], index: int) -> Any:
        return mp.ExpGate(mp.PauliOperator({mp.Pauli(word, qubits): -0.5}, QUBITS), index=index)

    step = [rotation("X", (qubit,), 0) for qubit in range(QUBITS)]
    step += [rotation("ZZ", pair, 1) for pair in couplers()]
    strings, results = OBSERVABLES[name], []
    observable = mp.PauliOperator({mp.Pauli(*each): 1.0 for each in strings}, QUBITS)
    for theta, value in exact[["theta", name]]:
        circuit = mp.Circuit(STEPS * step, QUBITS, [theta, -math.pi / 2])
        cut, error = 8 * TOLERANCE, math.inf
        while error > TOLERANCE:
            cut, start = cut / 2, time.process_time()
            propagator = mp.PauliPropagator(observable, [], cutoff=QUBITS, lower_atol=cut)
            propagator.propagate(circuit)
            error = abs(propagator.expectation_value() / len(strings) - value)
        results.append((time.process_time() - start, error))
    return results


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("exact", type=Path, help="the CSV file")
    parser.add_argument("--alone", action="store_true", help="without monoprop")
    parser.add_argument("--as-peer", choices=OBSERVABLES, help=argparse.SUPPRESS)
    given = parser.parse_args()
    exact = np.genfromtxt(given.exact, delimiter=",", names=True)
    if given.as_peer:
        print(json.dumps(by_monoprop(given.as_peer, exact)))
        return 0
    from environments import FOLDER, python_of

    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    met = True
    for name in OBSERVABLES:
        found = {"qlego": np.array(by_qlego(name, exact))}
        if not given.alone:
            command = [python_of("monoprop", FOLDER), __file__, given.exact, "--as-peer", name]
            found["monoprop"] = np.array(json.loads(subprocess.check_output(command)))
        totals = {who: results[:, 0].sum() for who, results in found.items()}
        for who, results in found.items():
            slowest, worst = results.max(axis=0)
            print(
                f"{name}, {who}: {totals[who]:.3g} s for {len(exact)} angles, at most "
                f"{slowest:.2g} s for one. The largest error is {worst:.2g}.",
                flush=True,
            )
        met &= found["qlego"][:, 1].max() <= TOLERANCE and totals["qlego"] == min(totals.values())
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
