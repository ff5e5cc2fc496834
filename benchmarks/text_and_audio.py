"""Time and peak memory of reading and extracting, as generated texts and clips multiply tenfold.

python benchmarks/text_and_audio.py

Each size runs in a process of its own, and the clock starts once the model is loaded.
"""

import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import soundfile

from qlego_core import FitContext
from qlego_core._util.progress import SILENT
from qlego_core.data.reading import read
from qlego_core.data.spec import DataSpec
from qlego_core.data.splitting import split
from qlego_core.features.extraction import extract
from qlego_core.registry.making import make_block

WORDS = ["my", "card", "was", "late", "again", "why", "is", "the", "transfer", "not", "here"]


def write_texts(folder: Path, count: int) -> Path:
    random = np.random.default_rng(0)
    rows = (
        f"{' '.join(random.choice(WORDS, random.integers(8, 20)))},{n % 2}\n" for n in range(count)
    )
    (folder / "texts.csv").write_text("text,label\n" + "".join(rows))
    return folder / "texts.csv"


def write_clips(folder: Path, count: int) -> Path:
    random = np.random.default_rng(0)
    for n in range(count):
        (folder / str(n % 2)).mkdir(exist_ok=True)
        soundfile.write(folder / f"{n % 2}/{n}.wav", random.uniform(-0.3, 0.3, 40_000), 44_100)
    return folder


def measure(name: str, path: Path) -> tuple[float, float, float]:
    """CPU seconds, peak megabytes, and the megabytes of the features."""
    block, spec = make_block("feature", name, {}), DataSpec(data=str(path))
    few = split(read(spec, 0), 0, SILENT).data.take(np.arange(8))
    block.instance.fit(few, FitContext(width=8, seed=0))
    extract(block, few, cache=False)
    start = time.process_time()
    features = extract(block, split(read(spec, 0), 0, SILENT).data, cache=False)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    return time.process_time() - start, peak, features.nbytes / 1e6


if __name__ == "__main__":
    for name, write, fewest in (("minilm", write_texts, 300), ("whisper", write_clips, 130)):
        for count in (fewest, 10 * fewest):
            with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as pool:
                seconds, peak, size = pool.submit(
                    measure, name, write(Path(folder), count)
                ).result()
            print(
                f"{name}, {count:,} samples: {seconds:.1f} CPU-s, {1000 * seconds / count:.1f} ms "
                f"each; peak {peak:,.0f} MB, of which {size:.1f} MB are features",
                flush=True,
            )
