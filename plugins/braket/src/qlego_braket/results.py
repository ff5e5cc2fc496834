"""A finished task's files in S3, as measured bits.

The SDK's own reader opens a client of its own for a program set, with other credentials and
retries than the session's, and validates every bit as an object.
"""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qlego_braket.noise import misread
from qlego_core.remote import Job, Outcome

LEAST_BILLED_SECONDS = 3.0

# A program set has a file for each circuit. boto3 keeps ten connections open.
_DOWNLOADS = 8


def read_outcome(s3: Any, bucket: str, directory: str, job: Job) -> Outcome:
    def load(folder: PurePosixPath, name: object) -> Any:
        return json.load(s3.get_object(Bucket=bucket, Key=f"{folder}/{name}")["Body"])

    top = PurePosixPath(directory)
    whole = load(top, "results.json")
    circuits = [] if "programResults" in whole else [whole]
    for name in map(PurePosixPath, whole.get("programResults", ())):
        files = load(top, name)["executableResults"]
        with ThreadPoolExecutor(_DOWNLOADS) as pool:
            results = pool.map(partial(load, top / name.parent), files)
            circuits += sorted(results, key=lambda result: result["inputsIndex"])
    if failed := [result["failureMetadata"] for result in circuits if "failureMetadata" in result]:
        reason = failed[0]["failureReason"]
        return Outcome(failure=f"{len(failed)} of its {len(circuits)} circuits gave: {reason}")
    random = np.random.default_rng(job.seed)
    bits = [misread(_bits(result, job.shots), job.noise, random) for result in circuits]
    timed = (whole.get("additionalMetadata") or {}).get("simulatorMetadata")
    seconds = max(LEAST_BILLED_SECONDS, timed["executionDuration"] / 1000) if timed else None
    return Outcome(bits=bits, seconds=seconds)


def _bits(result: dict[str, Any], shots: int) -> NDArray[Any]:
    if result.get("measurements"):
        bits = np.array(result["measurements"], dtype=bool)
    elif shares := result.get("measurementProbabilities"):
        # IonQ gives each outcome's share of the shots, and not the shots.
        outcomes = np.array([list(outcome) for outcome in shares]) == "1"
        bits = outcomes.repeat([round(share * shots) for share in shares.values()], axis=0)
    else:
        return np.empty((0, 0), dtype=bool)
    return bits[:, np.argsort(result.get("measuredQubits") or range(bits.shape[1]))]
