"""Test scores of `qlego assemble` on three seeds, with what each command cost.

python benchmarks/accuracy.py [TASK...]

Each task starts with an empty cache, so its first seed pays for any pre-training.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from commands import PUBLIC, SEEDS, over_seeds, qlego

NOISE = "depolarizing=0.005,dephasing=0.005,damping=0.005,two_qubit=0.01,readout=0.02"
PAPER = ["--feature", "resnet18", "--head", "vqc", "--qubits", 20, "--layers", 6]
TTN = ["--feature", "ttn", "--head", "vqc"]
ELK1 = ["--data", PUBLIC / "elk1/train_positives.seq.gz", "--negatives", "shuffle"]
MNIST = ["--data", PUBLIC / "mnist-3-5/train.npz", "--test-data", PUBLIC / "mnist-3-5/test.npz"]
BANKING = [
    *["--data", PUBLIC / "banking77/train.csv.gz", "--test-data", PUBLIC / "banking77/test.csv.gz"],
    *["--text-column", "text", "--label-column", "category"],
]
LATTICE = ["--set", "head.entangler=heavy-hex"]
TASKS = {
    "resnet18": PAPER,
    "resnet18-noisy": [*PAPER, "--noise", NOISE],
    "pca-linear": ["--feature", "pca", "--head", "linear", "--qubits", 20],
    "digits": ["--data", "digits"],
    "mnist-vqc": [*MNIST, "--head", "vqc", "--qubits", 10],
    "mnist-reupload": [*MNIST, "--head", "reupload", "--qubits", 10],
    "banking77": [*BANKING, "--qubits", 128, "--layers", 2],
    "banking77-heron": [*BANKING, "--qubits", 156, "--layers", 2, *LATTICE, "--backend", "heron"],
    "spoken-digits": ["--data", PUBLIC / "spoken-digits.tar.gz"],
    "ttn": TTN,
    "ttn-dna-motifs": [*TTN, "--data", "dna-motifs"],
    "ttn-elk1": [*TTN, *ELK1, "--test-data", PUBLIC / "elk1/test.seq.gz"],
    "ttn-heron": [*TTN, "--backend", "heron"],
    "ttn-braket": [*TTN, "--backend", "braket"],
    "resnet18-heron": [*PAPER, "--backend", "heron"],
}


def unpacked(word: object, folder: Path) -> object:
    if not str(word).endswith(".tar.gz"):
        return word
    shutil.unpack_archive(word, folder / "data", filter="data")
    return folder / "data" / word.name.removesuffix(".tar.gz")


def measure(task: str, folder: Path) -> None:
    flags = [unpacked(word, folder) for word in TASKS[task]]
    results = [
        qlego("assemble", *flags, "--seed", seed, "--out", folder / str(seed), cache=folder)
        for seed in SEEDS
    ]
    for model, key in [("the head", "test"), ("logistic regression", "linear_probe")]:
        accuracy, auc = (
            over_seeds([result.summary[key][metric] for result in results])
            for metric in ("accuracy", "roc_auc")
        )
        print(f"{task}, {model}: accuracy {accuracy}, ROC-AUC {auc}")
    print(f"{task}, each seed: {'; '.join(result.cost() for result in results)}", flush=True)


if __name__ == "__main__":
    for task in sys.argv[1:] or TASKS:
        with tempfile.TemporaryDirectory() as folder:
            measure(task, Path(folder))
