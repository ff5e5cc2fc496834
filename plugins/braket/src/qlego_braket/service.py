"""Amazon Braket's service, through the SDK's session.

`AwsDevice.run` and the PennyLane plugin can't be given a client token, and batches resubmit a task
that fails or waits too long. So tasks are created, found and read by the session's own calls.
"""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import boto3
from botocore import exceptions as errors
from botocore.config import Config
from braket.aws import AwsSession

from qlego_braket.devices import PROGRAM, PROGRAM_SET, Profile
from qlego_braket.program import action
from qlego_braket.results import read_outcome
from qlego_core import QlegoError, setting
from qlego_core.remote import Job, NoReply, Outcome, RateLimited, Service

TAG_KEY = "qlego"
SIMULATOR_REGIONS = ("us-east-1", "us-west-1", "us-west-2", "eu-west-2")

# AWS refuses a request from a clock that is further off than this.
_CLOCK_SKEW_SECONDS = 15 * 60

_READING = Config(retries={"mode": "standard"})
# If botocore retried, a refusal of the second try would hide that the first may have been accepted.
_SENDING = Config(retries={"total_max_attempts": 1})

_LOG_IN = (
    "Run `aws configure` or `aws sso login`, or set AWS_PROFILE, or AWS_ACCESS_KEY_ID and "
    "AWS_SECRET_ACCESS_KEY. A dry run and backend.device=local need no account."
)


class BraketService(Service):
    """Logs in as boto3 usually does. `profile` gives the device's limits as they stand."""

    def __init__(self, profile: Callable[[], Profile]) -> None:
        self._profile, self._arn, self._name = profile, profile().arn, profile().name
        self._sessions: dict[str, Any] = {}
        self._secrets: set[str] = set()
        try:
            with self._explained():
                self._region = profile().region or self._home_region()
                session = self._session(self._region)
                self._sender = AwsSession(session.boto_session, config=_SENDING)
                described = session.get_device(self._arn)
                self.status: str = described["deviceStatus"]
                self.capabilities: dict[str, Any] = json.loads(
                    described.get("deviceCapabilities") or "{}"
                )
                if self.status != "RETIRED" and PROGRAM not in self.capabilities["action"]:
                    raise QlegoError(f"{self._name} runs no gate circuits. Choose another device.")
                self._bucket = self._default_bucket(session)
        except (NoReply, RateLimited) as error:
            raise QlegoError(f"Amazon Braket isn't answering ({error}). Try again later.") from None

    def submit(self, job: Job, tag: str, max_seconds: float | None) -> str:
        """Braket can't stop a task early, so `max_seconds` has no use."""
        with self._explained():
            self._note_credentials(self._sender)
            return str(
                self._sender.create_quantum_task(
                    deviceArn=self._arn,
                    action=action(job, self._profile()),
                    shots=job.shots * len(job.angles),
                    outputS3Bucket=self._bucket,
                    outputS3KeyPrefix="tasks",
                    clientToken=tag,
                    tags={TAG_KEY: tag},
                )
            )

    def find(self, tag: str, since: float) -> str | None:
        # Braket can't search by tag, but it lists each task's tags.
        start = datetime.fromtimestamp(since - _CLOCK_SKEW_SECONDS, UTC)
        filters = [
            {"name": "deviceArn", "operator": "EQUAL", "values": [self._arn]},
            {"name": "createdAt", "operator": "GT", "values": [f"{start:%Y-%m-%dT%H:%M:%S}.000Z"]},
        ]
        with self._explained():
            search = self._session(self._region).braket_client.get_paginator("search_quantum_tasks")
            for task in search.paginate(filters=filters).search("quantumTasks"):
                if task.get("tags", {}).get(TAG_KEY) == tag:
                    return str(task["quantumTaskArn"])
        return None

    def collect(self, job: Job, job_id: str) -> Outcome | None:
        with self._explained():
            # A simulator's task stays in the region that it was sent from.
            session = self._session(job_id.split(":")[3])
            task = session.get_quantum_task(job_id)
            if task["status"] not in ("COMPLETED", "FAILED", "CANCELLED"):
                return None
            outcome = _ended(task, session.s3_client, job)
        return replace(outcome, failure=outcome.failure and self._without_secrets(outcome.failure))

    def check_open(self) -> None:
        if self.status == "RETIRED":
            raise QlegoError(
                f"{self._name} is retired and takes no new tasks, so nothing was sent. "
                f"Choose another {setting('backend.device')}."
            )

    def _home_region(self) -> str:
        region: str | None = os.environ.get("AWS_REGION") or boto3.Session().region_name
        if region not in SIMULATOR_REGIONS:
            raise QlegoError(
                f"{self._name} runs in your AWS region, "
                f"{f'and {region} has none' if region else 'and none is set'}. "
                f"Set AWS_REGION to one of {', '.join(SIMULATOR_REGIONS)}."
            )
        return str(region)

    def _session(self, region: str) -> Any:
        if region not in self._sessions:
            self._sessions[region] = AwsSession(boto3.Session(region_name=region), config=_READING)
        self._note_credentials(self._sessions[region])
        return self._sessions[region]

    def _note_credentials(self, session: Any) -> None:
        """Learn what to keep out of messages. Credentials renew, so each call does this."""
        credentials = session.boto_session.get_credentials()
        if credentials is None:
            raise QlegoError(f"{self._name} needs AWS credentials, and none were found. {_LOG_IN}")
        frozen = credentials.get_frozen_credentials()
        self._secrets.update(filter(None, (frozen.access_key, frozen.secret_key, frozen.token)))

    @staticmethod
    def _default_bucket(session: Any) -> str:
        try:
            return str(session.default_bucket())
        except ValueError:
            raise QlegoError(
                "Another account has taken the name of your default S3 bucket for results. "
                "Set AMZN_BRAKET_OUT_S3_BUCKET to a bucket of your own."
            ) from None

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Sort botocore's errors by whether the call can have taken effect."""
        try:
            yield
        except errors.ClientError as error:
            status = error.response["ResponseMetadata"]["HTTPStatusCode"]
            # A simulator's quota is on the tasks running at once, so it clears by itself.
            if status == 429 or (status == 402 and self._profile().kind != "QPU"):
                raise RateLimited(f"HTTP {status}") from None
            # A conflict means that the client token has made a task already.
            if status in (408, 409) or status >= 500:
                raise NoReply(f"HTTP {status}") from None
            raise QlegoError(self._without_secrets(self._refusal(error, status))) from None
        except (
            errors.ConnectionError,
            errors.HTTPClientError,
            errors.IncompleteReadError,
        ) as error:
            raise NoReply(type(error).__name__) from None
        except errors.CredentialRetrievalError:
            # Its words are a credential helper's output, which may hold a key.
            raise QlegoError(f"Your AWS credentials can't be fetched. {_LOG_IN}") from None
        except errors.BotoCoreError as error:
            words = self._without_secrets(str(error)).rstrip(".")
            raise QlegoError(f"AWS isn't set up for {self._name}: {words}. {_LOG_IN}") from None

    def _refusal(self, error: Any, status: int) -> str:
        details = error.response["Error"]
        first = (error.response.get("programSetValidationFailures") or [{}])[0].get("errors", [])
        words = " ".join([details.get("Message", ""), *first]).rstrip(". ")
        advice = "Check that your AWS credentials are current and may use Braket and S3."
        return (
            f"AWS refused {error.operation_name} for {self._name} ({details.get('Code')}): {words}."
            + (f" {advice}" if status in (401, 403) else "")
        )

    def _without_secrets(self, text: str) -> str:
        # A wrong signature is answered with the request as AWS read it, session token and all.
        for secret in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(secret, "[credential]")
        return text


def _ended(task: dict[str, Any], s3: Any, job: Job) -> Outcome:
    """As in the SDK's cost tracker, a completed task is billed in full and any other is free.

    But circuits that did run in a failed or cancelled program set are kept, and so are counted.
    """
    completed = task["status"] == "COMPLETED"
    in_parts = task.get("actionMetadata", {}).get("actionType") == PROGRAM_SET
    reason = task.get("failureReason") or f"its status is {task['status']}"
    free = Outcome(failure=reason, circuits_billed=0)
    if not (completed or in_parts):
        return free
    bucket, directory = task["outputS3Bucket"], task["outputS3Directory"]
    try:
        outcome = read_outcome(s3, bucket, directory, job)
    except (s3.exceptions.NoSuchKey, s3.exceptions.NoSuchBucket):
        gone = Outcome(failure=f"its results are gone from s3://{bucket}/{directory}")
        return gone if completed else free
    if completed:
        return outcome
    if not outcome.failure:
        return free
    ran = sum(len(shots) > 0 for shots in outcome.bits)
    return replace(outcome, failure=f"{reason.rstrip('.')}; {outcome.failure}", circuits_billed=ran)
