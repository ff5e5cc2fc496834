"""Time `sim` beside its peers, on values plus gradient, and check that all give the same numbers.

Prints Markdown. Exits with 1 if two simulators disagree or a target is missed.
"""

import argparse
import json
import os
import subprocess
import sys
import venv
from pathlib import Path
from typing import Any

import floor
import numpy as np
import scaling
from contenders import Case

from qlego_core.simulator.kernels.simd import LANES
from qlego_core.simulator.resources import thread_count

HERE = Path(__file__).resolve().parent
TENSORCIRCUIT_ENVIRONMENT = HERE.parents[1] / ".venv-tensorcircuit"
TENSORCIRCUIT_PACKAGES = "tensorcircuit-ng==1.11.0", "jax==0.10.2"
TOLERANCE = 1e-4

CHAIN, NOISY_CHAIN = Case(20, 6, "chain"), Case(20, 6, "chain", noisy=True)
RING, MEDIUM_RING, SMALL_RING = Case(20, 6, "ring"), Case(12, 6, "ring"), Case(8, 2, "ring")
NARROW, WIDE, WIDEST = (Case(qubits, 6, "chain", noisy=True) for qubits in (8, 78, 156))
ALL_PURE = "lightning.qubit", "default.qubit", "TensorCircuit-NG"

# Backpropagation through 20 qubits takes default.qubit more memory than a laptop has.
PEERS: dict[Case, tuple[str, ...]] = {
    SMALL_RING: ALL_PURE,
    Case(8, 4, "chain"): ALL_PURE,
    MEDIUM_RING: ALL_PURE,
    RING: ("lightning.qubit", "TensorCircuit-NG"),
    CHAIN: ("lightning.qubit",),
    NOISY_CHAIN: (),
    NARROW: ("default.mixed",),
    WIDE: (),
    WIDEST: (),
}
LEAST_SPEEDUPS = {
    (CHAIN, "lightning.qubit"): 1000,
    (RING, "lightning.qubit"): 15,
    (MEDIUM_RING, "TensorCircuit-NG"): 5,
    (SMALL_RING, "TensorCircuit-NG"): 2,
    (NARROW, "default.mixed"): 300,
}
MOST_SLOWDOWNS = {(NOISY_CHAIN, CHAIN): 1.5, (WIDEST, WIDE): 2.3}
MOST_GB = {RING: 1.5, WIDEST: 2.0}

Results = dict[tuple[Case, str], dict[str, Any]]


def tensorcircuit_python() -> Path:
    python = TENSORCIRCUIT_ENVIRONMENT / "bin" / "python"
    installed = TENSORCIRCUIT_ENVIRONMENT / "installed"
    if not installed.exists():
        venv.create(TENSORCIRCUIT_ENVIRONMENT, clear=True, with_pip=True)
        install = [python, "-m", "pip", "install", "--quiet", *TENSORCIRCUIT_PACKAGES]
        subprocess.run(install, check=True, stdout=sys.stderr)
        installed.touch()
    return python


def measure(contender: str, cases: list[Case], seconds: float = 1) -> list[dict[str, Any]]:
    print(f"Timing {contender} on {', '.join(map(str, cases))}", file=sys.stderr)
    python = tensorcircuit_python() if contender == "TensorCircuit-NG" else sys.executable
    command = [python, HERE / "contenders.py", contender, json.dumps(cases), str(seconds)]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    results: list[dict[str, Any]] = json.loads(output.splitlines()[-1])
    return results


def figure(number: float) -> str:
    """Three significant digits."""
    return f"{float(f'{number:.3g}'):,g}"


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(row), "|")
    print()


def print_times(results: Results) -> bool:
    rows, agree = [], True
    for (case, contender), result in results.items():
        ours = results[case, "qlego"]
        difference = np.abs(np.subtract(result["numbers"], ours["numbers"])).max()
        agree &= bool(difference < TOLERANCE)
        own = [str(case), contender, figure(result["ms"]), f"{result['peak_bytes'] / 1e9:.2f}"]
        compared = [figure(result["ms"] / ours["ms"]), f"{difference:.0e}"]
        rows.append(own + (compared if result is not ours else ["", ""]))
    header = ["Circuit", "Simulator", "ms a sample", "Peak GB", "Times qlego's", "Difference"]
    print_table(header, rows)
    return agree


def print_floors(results: Results) -> None:
    operations, moves = floor.rates()
    print(
        f"Peak rates: {2 * LANES * operations / 1e9:.0f} GFLOP/s in float32, "
        f"and {4 * LANES * moves / 1e9:.0f} GB/s within the cores' own caches.\n"
    )
    rows = []
    for (case, contender), result in results.items():
        if contender == "qlego":
            floors = floor.floors(case)
            rows.append([str(case), *map(figure, floors), f"{result['ms'] / max(floors):.1f}"])
    print_table(["Circuit", "Arithmetic, ms", "Bandwidth, ms", "Measured ÷ floor"], rows)


def print_targets(results: Results, seconds: float) -> bool:
    ms = {key: result["ms"] for key, result in results.items()}
    checks = []
    for (case, peer), least in LEAST_SPEEDUPS.items():
        if (case, peer) in ms:
            ratio = ms[case, peer] / ms[case, "qlego"]
            checks.append((f"{case}: at least {least:,} times {peer}", ratio, ratio >= least))
    for (case, base), most in MOST_SLOWDOWNS.items():
        if {(case, "qlego"), (base, "qlego")} <= ms.keys():
            slower, faster = measure("qlego", [case, base], seconds)
            # One lucky call can move a ratio of fastest calls by a third.
            ratio = slower["median_ms"] / faster["median_ms"]
            checks.append((f"{case}: at most {most} times as long as {base}", ratio, ratio <= most))
    for case, most in MOST_GB.items():
        if (case, "qlego") in results:
            peak = results[case, "qlego"]["peak_bytes"] / 1e9
            checks.append((f"{case}: under {most:g} GB", peak, peak < most))
    rows = [[target, figure(value), "yes" if met else "NO"] for target, value, met in checks]
    print_table(["Target", "Measured", "Met"], rows)
    return all(met for *_, met in checks)


def main() -> int:
    names = {str(case): case for case in PEERS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=names, default=names, help="default: all")
    parser.add_argument("--seconds", type=float, default=3, help="of timing, for each simulator")
    parser.add_argument("--plot", type=Path, help="also draw time against width, to this file")
    arguments = parser.parse_args()
    load, _, _ = os.getloadavg()
    print(f"{thread_count()} threads; load average {load:.1f} at the start.\n")
    results = {
        (case, contender): measure(contender, [case], arguments.seconds)[0]
        for case in map(names.__getitem__, arguments.rows)
        for contender in ("qlego", *PEERS[case])
    }
    agree = print_times(results)
    print_floors(results)
    met = print_targets(results, arguments.seconds)
    if not agree:
        print(f"Some simulators differ by more than {TOLERANCE}.")
    if arguments.plot:
        scaling.plot(arguments.plot, measure)
    return 0 if agree and met else 1


if __name__ == "__main__":
    sys.exit(main())
