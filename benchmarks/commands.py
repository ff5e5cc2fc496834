"""Running `qlego` as a user would, and what that cost."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

QLEGO = Path(sys.executable).with_name("qlego")
PUBLIC = Path(__file__).resolve().parents[2] / "shared" / "data"
SEEDS = (0, 1, 2)


@dataclass(frozen=True)
class Result:
    summary: dict
    seconds: float
    cpu_seconds: float
    gigabytes: float

    def cost(self) -> str:
        return f"{self.seconds:.0f} s, {self.cpu_seconds:.0f} CPU-s, {self.gigabytes:.2f} GB"


def qlego(*words: object, cache: Path) -> Result:
    command = [QLEGO, *map(str, words), "--json"]
    environment = os.environ | {"QLEGO_CACHE_DIR": str(cache)}
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
        summary = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    cpu_seconds = usage.ru_utime + usage.ru_stime
    return Result(summary, time.perf_counter() - start, cpu_seconds, usage.ru_maxrss * 1024 / 1e9)


def over_seeds(values: list[float]) -> str:
    return f"{mean(values):.3f} ({', '.join(f'{value:.3f}' for value in values)})"
