"""The real AWS client against a loopback server: right results, clear messages, no task twice."""

import logging
from dataclasses import replace

import boto3
import numpy as np
import pytest
from braket.aws import AwsQuantumTask

from qlego_core import Circuit, Gate, Noise, Pauli, QlegoError, Request, Slot

pytestmark = pytest.mark.filterwarnings("ignore:.*reports no calibration")

THROTTLED = (429, "ThrottlingException", "Rate exceeded")
TIMED_OUT = (504, "", "Endpoint request timed out")
HUNG_UP = (None, "", "")

# Qubit 0 is flipped in the second and third rows, and qubit 1 in the third.
FLIPS = Request(
    Circuit(2, (Gate("RX", (0,), Slot(0)), Gate("RY", (1,), Slot(1)))),
    np.pi * np.array([[0.0, 0], [1, 0], [1, 1]]),
    np.zeros(0),
    shots=100,
)
FLIPPED = [[1, 1], [-1, 1], [-1, -1]]

# Every gate, distant pairs in both directions, an idle qubit, and every basis.
SCRAMBLED = Circuit(
    4,
    (
        Gate("RY", (3,), Slot(0)),
        Gate("H", (1,)),
        Gate("RZ", (1,), Slot(0, shared=True, scale=-0.5)),
        Gate("S", (1,)),
        Gate("X", (0,)),
        Gate("CNOT", (3, 0)),
        Gate("RX", (0,), 0.6),
        Gate("CZ", (1, 3)),
    ),
    (Pauli("Z", (0,)), Pauli("Z", (3,)), Pauli("Z", (2,)), Pauli("X", (1,)), Pauli("YY", (0, 1))),
)


def scrambled_values(turn, shared):
    """In closed form: qubit 3 is the only control, so its two branches never interfere."""
    phase, lean = np.pi / 2 - shared / 2, np.cos(turn)
    return [-np.cos(0.6) * lean, lean, 1, np.cos(phase) * lean, np.sin(0.6) * np.sin(phase)]


@pytest.mark.parametrize("device", ["garnet", "forte", "sv1"])
def test_what_is_sent_computes_the_circuit(device, aws, authorised):
    request = Request(SCRAMBLED, np.array([[0.7], [2.2]]), np.array([1.5]), shots=4000)
    backend = authorised(request, device)
    expected = np.array([scrambled_values(turn, 1.5) for turn in (0.7, 2.2)])
    assert backend.run(request) == pytest.approx(expected, abs=4 / np.sqrt(4000))
    estimate = backend.estimate(SCRAMBLED, 4000, [2])
    assert aws.received == {key: getattr(estimate, key) for key in aws.received}
    assert len({task["clientToken"] for task in aws.tasks}) == len(aws.tasks)


@pytest.mark.parametrize("device", ["garnet", "forte", "sv1"])
def test_the_sdk_reads_the_same_results(device, aws, authorised, monkeypatch):
    monkeypatch.setattr(boto3, "DEFAULT_SESSION", None)
    request = replace(FLIPS, per_sample=np.array([[0.9, 2.0]]))
    values = authorised(request, device).run(request)
    result = AwsQuantumTask(aws.tasks[0]["quantumTaskArn"]).result()
    entry = result if device == "sv1" else result[0][0]
    by_qubit = dict(zip(entry.measured_qubits, 1 - 2 * entry.measurements.mean(0), strict=True))
    assert values[0] == pytest.approx([by_qubit[0], by_qubit[1]])


def test_dm1_applies_every_channel(authorised):
    gates = (Gate("X", (0,)), Gate("H", (1,)), Gate("CZ", (1, 2)))
    circuit = Circuit(3, gates, (Pauli("Z", (0,)), Pauli("X", (1,))))
    noise = Noise(depolarizing=0.09, dephasing=0.1, damping=0.19, two_qubit=0.15, readout=0.05)
    request = Request(circuit, np.zeros((1, 0)), np.zeros(0), shots=20_000, noise=noise)
    expected = [0.9 * (0.19 - 0.81 * 0.88), 0.9 * 0.88 * 0.8 * 0.9 * 0.84]
    assert authorised(request, "dm1").run(request)[0] == pytest.approx(expected, abs=0.025)


def test_a_circuit_with_no_angles_is_sent_once_for_each_row(aws, authorised):
    request = Request(Circuit(2, (Gate("X", (1,)),)), np.zeros((3, 0)), np.zeros(0), shots=10)
    assert authorised(request).run(request).tolist() == [[1, -1]] * 3
    assert aws.received == {"jobs": 1, "circuits": 3, "shots": 30}


@pytest.mark.parametrize(
    ("device", "rows", "shots", "sizes"),
    [("garnet", 721, 2, [100] * 7 + [21]), ("ibex", 12, 2000, [5, 5, 2])],
)
def test_work_is_split_to_the_limits_in_order(device, rows, shots, sizes, aws, authorised):
    # Each row spells its own number in flipped qubits, which the server can read off unparsed.
    aws.measure = lambda program, shots: np.tile(np.sign([*program.inputs.values()]), (shots, 1))
    digits = np.arange(rows)[:, None] >> np.arange(10) & 1
    circuit = Circuit(10, tuple(Gate("RX", (qubit,), Slot(qubit)) for qubit in range(10)))
    request = Request(circuit, np.pi * digits, np.zeros(0), shots=shots)
    assert (authorised(request, device).run(request) == 1 - 2 * digits).all()
    assert [task["circuits"] for task in aws.tasks] == sizes


def test_finished_work_is_not_fetched_again(aws, authorised):
    assert authorised(FLIPS).run(FLIPS).tolist() == FLIPPED
    again = authorised(FLIPS)
    aws.calls.clear()
    assert again.run(FLIPS).tolist() == FLIPPED
    assert aws.calls == []


@pytest.mark.parametrize(
    ("ending", "words"),
    [
        ({"status": "FAILED", "failureReason": "Compilation failed"}, "Compilation failed"),
        ({"status": "CANCELLED"}, "CANCELLED"),
        ({"outputS3Directory": "emptied"}, "results are gone from s3://amazon-braket-eu-north-1"),
    ],
)
def test_a_failed_task_is_reported_and_only_it_is_sent_again(ending, words, aws, authorised):
    aws.on_create = lambda: len(aws.tasks) == 2 and aws.tasks[1].update(ending)
    with pytest.raises(QlegoError, match=f"quantum-task/1 on Garnet failed: .*{words}"):
        authorised(FLIPS, circuits_per_job=2).run(FLIPS)
    assert len(aws.tasks) == 2
    assert authorised(FLIPS, circuits_per_job=2).run(FLIPS).tolist() == FLIPPED
    assert [task["circuits"] for task in aws.tasks] == [2, 1, 1]


def test_throttling_is_waited_out(aws, authorised):
    aws.before.update(device=[THROTTLED], create=[THROTTLED] * 3, task=[THROTTLED] * 12)
    aws.before["file"] = [(503, "SlowDown", "Reduce your request rate")] * 4
    assert authorised(FLIPS).run(FLIPS).tolist() == FLIPPED
    assert (aws.calls.count("create"), len(aws.tasks)) == (4, 1)


def test_a_full_quota_is_waited_out_only_on_a_simulator(aws, authorised):
    full = (402, "ServiceQuotaExceededException", "Too many tasks")
    aws.before["create"] = [full, None, full]
    assert authorised(FLIPS, "sv1").run(FLIPS).tolist() == FLIPPED
    aws.before["create"] = [full]
    with pytest.raises(QlegoError, match="Too many tasks"):
        authorised(FLIPS).run(FLIPS)
    assert len(aws.tasks) == 3


@pytest.mark.parametrize("loss", [TIMED_OUT, HUNG_UP])
def test_a_task_whose_reply_was_lost_is_found(loss, aws, authorised):
    aws.after["create"] = [None, loss]
    assert authorised(FLIPS, circuits_per_job=2).run(FLIPS).tolist() == FLIPPED
    assert (aws.calls.count("create"), len(aws.tasks)) == (2, 2)


def test_a_lost_task_is_found_later_behind_newer_ones(aws, authorised):
    aws.after["create"], aws.unlisted = [TIMED_OUT], True
    with pytest.raises(QlegoError, match=r"HTTP 504.*not sent again"):
        authorised(FLIPS).run(FLIPS)
    aws.unlisted, other = False, replace(FLIPS, per_sample=np.zeros((3, 2)))
    backend = authorised(FLIPS)
    backend.run(other)
    assert backend.run(FLIPS).tolist() == FLIPPED
    assert (aws.calls.count("create"), len(aws.tasks)) == (2, 2)


def test_the_client_token_covers_a_task_that_is_never_listed(aws, authorised):
    aws.after["create"], aws.unlisted = [TIMED_OUT], True
    with pytest.raises(QlegoError, match="HTTP 504"):
        authorised(FLIPS).run(FLIPS)
    assert authorised(FLIPS).run(FLIPS).tolist() == FLIPPED
    assert (aws.calls.count("create"), len(aws.tasks)) == (2, 1)


def test_a_task_that_never_arrived_is_sent_on_the_next_try(aws, authorised):
    aws.before["create"] = [TIMED_OUT]
    with pytest.raises(QlegoError, match="HTTP 504"):
        authorised(FLIPS).run(FLIPS)
    assert authorised(FLIPS).run(FLIPS).tolist() == FLIPPED
    assert len(aws.tasks) == 1


def test_a_queue_time_out_keeps_the_tasks_even_from_another_region(aws, authorised, monkeypatch):
    aws.status = "QUEUED"
    with pytest.raises(QlegoError, match=r"backend.timeout=0.*keeps its place"):
        authorised(FLIPS, "sv1", timeout=0).run(FLIPS)
    aws.status = "COMPLETED"
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    assert authorised(FLIPS, "sv1").run(FLIPS).tolist() == FLIPPED
    assert len(aws.tasks) == 3


def test_a_refused_program_set_gives_its_first_reason(aws, authorised):
    reasons = {"programSetValidationFailures": [{"programIndex": 0, "errors": ["Too deep."]}]}
    aws.before["create"] = [(400, "ValidationException", "Validation failed.", reasons)]
    with pytest.raises(QlegoError, match=r"\(ValidationException\): Validation failed. Too deep.$"):
        authorised(FLIPS).run(FLIPS)
    assert aws.tasks == []


KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")


@pytest.mark.parametrize(
    ("device", "changes", "words"),
    [
        ("garnet", dict.fromkeys(KEYS), "Garnet needs AWS credentials.*aws configure"),
        ("sv1", dict.fromkeys(KEYS), "sv1 needs AWS credentials"),
        ("garnet", {"AWS_SECRET_ACCESS_KEY": None}, "missing: AWS_SECRET_ACCESS_KEY"),
        ("garnet", {"AWS_PROFILE": "typo"}, r"profile \(typo\) could not be found"),
        ("sv1", {"AWS_DEFAULT_REGION": None}, "none is set. Set AWS_REGION to one of us-east-1"),
        ("sv1", {"AWS_REGION": "eu-north-1"}, "eu-north-1 has none"),
    ],
)
def test_a_missing_account_or_region_is_explained(
    device, changes, words, aws, authorised, monkeypatch
):
    for name, value in changes.items():
        monkeypatch.setenv(name, value) if value else monkeypatch.delenv(name)
    with pytest.raises(QlegoError, match=words):
        authorised(FLIPS, device)
    assert aws.calls == []


def test_a_qpu_needs_no_region_and_takes_the_bucket_given(aws, authorised, monkeypatch):
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    monkeypatch.setenv("AMZN_BRAKET_OUT_S3_BUCKET", "amazon-braket-mine")
    assert authorised(FLIPS).run(FLIPS).tolist() == FLIPPED
    assert aws.tasks[0]["outputS3Bucket"] == "amazon-braket-mine"
    assert "bucket" not in aws.calls


@pytest.mark.parametrize(
    ("operation", "refusals", "words"),
    [
        ("device", [TIMED_OUT] * 3, r"isn't answering \(HTTP 504\)"),
        ("bucket", [(409, "BucketAlreadyExists", "Taken")], "AMZN_BRAKET_OUT_S3_BUCKET"),
        ("bucket", [(403, "AccessDenied", "Access Denied")], "CreateBucket.*may use Braket and S3"),
    ],
)
def test_a_failure_to_connect_is_explained(operation, refusals, words, aws, authorised):
    aws.before[operation] = list(refusals)
    with pytest.raises(QlegoError, match=words):
        authorised(FLIPS)


def test_credentials_that_aws_echoes_are_never_repeated(aws, authorised, secrets, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    echo = f"The canonical request was {' '.join(secrets)}"
    aws.before["create"] = [(403, "InvalidSignatureException", echo)]
    aws.on_create = lambda: aws.tasks[0].update(status="FAILED", failureReason=echo)
    said = []
    for _ in range(2):
        with pytest.raises(QlegoError, match=r"request was \[credential\]") as raised:
            authorised(FLIPS).run(FLIPS)
        said.append(str(raised.getrepr(style="native", chain=True)))
    said += [caplog.text, (tmp_path / "journal" / "journal.jsonl").read_text()]
    assert not [secret for secret in secrets if secret in "".join(said)]
