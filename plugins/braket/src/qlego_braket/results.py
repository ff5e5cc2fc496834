"""A finished task's files in S3, as measured bits.

The SDK's own reader opens a client of its own for a program set, with other credentials and
retries than the session's, and validates every bit as an object.
"""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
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

_NO_RESULT = {"failureMetadata": {"failureReason": "no result"}}


def read_outcome(s3: Any, bucket: str, directory: str, job: Job) -> Outcome:
    """A program set's circuits fail one by one, and those that were cancelled have no file."""

    def load(folder: PurePosixPath, part: Any) -> Any:
        if isinstance(part, dict):
            return part
        return json.load(s3.get_object(Bucket=bucket, Key=f"{folder}/{part}")["Body"])

    def load_if_there(folder: PurePosixPath, part: Any) -> Any:
        with suppress(s3.exceptions.NoSuchKey):
            return load(folder, part)

    top = PurePosixPath(directory)
    whole = load(top, "results.json")
    by_row = {} if "programResults" in whole else {0: whole}
    for number, program in enumerate(whole.get("programResults", ())):
        folder = (top / program).parent if isinstance(program, str) else top
        parts = (load_if_there(top, program) or {}).get("executableResults", ())
        with ThreadPoolExecutor(_DOWNLOADS) as pool:
            # A set is one program with many inputs, or many programs with none.
            results = filter(None, pool.map(partial(load_if_there, folder), parts))
            by_row |= {number + result["inputsIndex"]: result for result in results}
    circuits = [by_row.get(row, _NO_RESULT) for row in range(len(job.angles))]
    random = np.random.default_rng(job.seed)
    bits = [_bits(result, job.shots) for result in circuits]
    bits = [misread(shots, job.noise, random) if len(shots) else shots for shots in bits]
    timed = (whole.get("additionalMetadata") or {}).get("simulatorMetadata")
    seconds = max(LEAST_BILLED_SECONDS, timed["executionDuration"] / 1000) if timed else None
    failed = [result["failureMetadata"] for result in circuits if result.get("failureMetadata")]
    if not failed:
        return Outcome(bits=bits, seconds=seconds)
    final = [failure for failure in failed if failure.get("retryable") is False]
    reason = (final or failed)[0]["failureReason"]
    words = f"{len(failed)} of its {len(circuits)} circuits gave: {reason}"
    return Outcome(bits=bits, failure=words, seconds=seconds, retryable=not final)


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
