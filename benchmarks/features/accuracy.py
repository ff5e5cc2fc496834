"""Test scores of `qlego assemble` on three seeds, and the cost of the first, on an empty cache.

python benchmarks/features/accuracy.py [TASK...]
"""

import sys
import tempfile
from pathlib import Path

from commands import PUBLIC, SEEDS, over_seeds, qlego

TTN = ["--feature", "ttn", "--head", "vqc"]
ELK1 = ["--data", PUBLIC / "elk1/train_positives.seq.gz", "--negatives", "shuffle"]
TASKS = {
    "quantum-dots": [*TTN, "--data", "quantum-dots"],
    "dna-motifs": [*TTN, "--data", "dna-motifs"],
    "elk1": [*TTN, *ELK1, "--test-data", PUBLIC / "elk1/test.seq.gz"],
}


def measure(task: str, folder: Path) -> None:
    results = [
        qlego("assemble", *TASKS[task], "--seed", seed, "--out", folder / str(seed), cache=folder)
        for seed in SEEDS
    ]
    for model, key in [("vqc", "test"), ("logistic regression", "linear_probe")]:
        accuracy, auc = (
            over_seeds([result.summary[key][metric] for result in results])
            for metric in ("accuracy", "roc_auc")
        )
        print(f"{task}, {model}: accuracy {accuracy}, ROC-AUC {auc}")
    print(f"{task}, the first command: {results[0].cost()}", flush=True)


if __name__ == "__main__":
    for task in sys.argv[1:] or TASKS:
        with tempfile.TemporaryDirectory() as folder:
            measure(task, Path(folder))
