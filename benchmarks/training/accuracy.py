"""Test accuracy of the headline models, each through the `qlego` command on seeds 0, 1 and 2.

python benchmarks/training/accuracy.py [FOLDER_OF_PUBLIC_DATA]
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

QLEGO = Path(sys.executable).with_name("qlego")
PAPER = ["--feature", "resnet18", "--head", "vqc", "--qubits", "20", "--layers", "6"]
NOISE = "depolarizing=0.005,dephasing=0.005,damping=0.005,two_qubit=0.01,readout=0.02"


def models(public: Path) -> dict[str, list[str]]:
    chosen = {
        "quantum-dots, resnet18, vqc 20×6": PAPER,
        "the same with five noise channels": [*PAPER, "--noise", NOISE],
        "digits, defaults": ["--data", "digits"],
    }
    if (mnist := public / "mnist-3-5").is_dir():
        data = ["--data", str(mnist / "train.npz"), "--test-data", str(mnist / "test.npz")]
        for head in ("vqc", "reupload"):
            chosen[f"MNIST 3 against 5, {head}, 10 qubits"] = [
                *data,
                "--head",
                head,
                "--qubits",
                "10",
            ]
    return chosen


def assemble(flags: list[str], seed: int, folder: str) -> tuple[float, float, float, float]:
    """Accuracy, the linear probe's accuracy, seconds and peak gigabytes, with an empty cache."""
    command = [QLEGO, "assemble", *flags, "--seed", str(seed), "--out", f"{folder}/run", "--json"]
    environment = os.environ | {"QLEGO_CACHE_DIR": f"{folder}/cache"}
    start = time.perf_counter()
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment
    ) as process:
        assert process.stdout is not None
        summary = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    scores = (summary[name]["accuracy"] for name in ("test", "linear_probe"))
    return *scores, time.perf_counter() - start, usage.ru_maxrss / 1e6


def main() -> None:
    public = Path(sys.argv[1] if len(sys.argv) > 1 else "../shared/data")
    print("| Model | Seeds | Mean | Logistic regression | Seconds | Peak GB |\n" + "|---" * 6 + "|")
    for name, flags in models(public).items():
        runs = []
        for seed in range(3):
            with tempfile.TemporaryDirectory() as folder:
                runs.append(assemble(flags, seed, folder))
        ours, probe, seconds, memory = zip(*runs, strict=True)
        cells = [
            name,
            ", ".join(f"{accuracy:.3f}" for accuracy in ours),
            f"{statistics.mean(ours):.3f}",
            f"{statistics.mean(probe):.3f}",
            f"{statistics.median(seconds):.0f}",
            f"{max(memory):.1f}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
