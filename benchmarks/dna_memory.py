"""Time and peak memory of `pretrain` and `assemble` with `ttn` as 101-base sequences multiply.

python benchmarks/dna_memory.py
"""

import tempfile
from pathlib import Path

import numpy as np
from commands import qlego

COUNTS = (2_000, 200_000)


def write_sequences(path: Path, count: int) -> None:
    bases = np.random.default_rng(0).choice(np.frombuffer(b"ACGT", np.uint8), (count, 101))
    rows = (f"{row.tobytes().decode()},{number % 2}\n" for number, row in enumerate(bases))
    path.write_text("sequence,label\n" + "".join(rows))


def measure(count: int, folder: Path) -> None:
    data = folder / "sequences.csv"
    write_sequences(data, count)
    block = folder / "block.safetensors"
    pretrained = qlego("pretrain", "ttn", "--data", data, "--out", block, cache=folder)
    print(f"{count:,} sequences, pretrain: {pretrained.cost()}")
    frozen = ["--feature", "ttn", "--set", f"feature.weights={block}", "--head", "vqc"]
    run = ["--data", data, "--epochs", 1, "--out", folder / "run"]
    assembled = qlego("assemble", *frozen, *run, cache=folder)
    print(f"{count:,} sequences, assemble for one epoch: {assembled.cost()}", flush=True)


if __name__ == "__main__":
    for count in COUNTS:
        with tempfile.TemporaryDirectory() as folder:
            measure(count, Path(folder))
