"""Braket, S3 and STS on loopback, and an environment in which boto3 can find nothing else."""

import json
import os
import threading
import time
import zlib
from collections import defaultdict
from datetime import UTC, datetime
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import numpy as np
import pytest
from botocore.loaders import create_loader
from braket.default_simulator import DensityMatrixSimulator, StateVectorSimulator
from braket.ir.openqasm import Program, ProgramSet
from braket.schema_common import BraketSchemaBase

from qlego_braket.backend import Braket
from qlego_core.remote import Budget

SECRETS = {
    "AWS_ACCESS_KEY_ID": "dummy-access-key",
    "AWS_SECRET_ACCESS_KEY": "dummy-secret-key",
    "AWS_SESSION_TOKEN": "dummy-session-token",
}
ACCOUNT = "000000000000"

# Each boto3 session would otherwise read AWS's API models from disk again.
shared_loader = cache(create_loader)

# What GetDevice says of each: qubits, shots, and a program set's circuits and total shots.
LIMITS = {
    "sv1": (34, [0, 100_000], None),
    "dm1": (17, [0, 100_000], None),
    "Cepheus-1-108Q": (107, [10, 50_000], (100, 200_000)),
    "Forte-1": (36, [100, 5_000], (100, 100_000)),
    "Garnet": (20, [1, 20_000], (100, 200_000)),
    "Ibex-Q1": (12, [1, 2_000], (100, 10_000)),
}


class Refusal(Exception):
    """The status, code and message of an error from AWS."""


def document(schema, **fields):
    return {"braketSchemaHeader": {"name": f"braket.{schema}", "version": "1"}, **fields}


class Aws:
    """Keeps each device's limits, and runs a task's OpenQASM through Braket's own interpreter.

    `before` and `after` hold, for each operation, the refusals to answer its next calls with,
    before or after it takes effect. `status` is what every task reports.

    Each new task takes the next of `fates`: its own status, and what befalls some of its circuits,
    by their number. That is "retryable", "final" or "cancelled".
    """

    def __init__(self):
        self.limits, self.described, self.capabilities = dict(LIMITS), {}, {}
        self.before, self.after = defaultdict(list), defaultdict(list)
        self.tasks, self.files, self.calls = [], {}, []
        self.status, self.unlisted = "COMPLETED", False
        self.milliseconds, self.fates = 2, []
        self.on_create = lambda: None
        self.lock = threading.Lock()

    @property
    def received(self):
        circuits, shots = (sum(task[key] for task in self.tasks) for key in ("circuits", "shots"))
        return {"jobs": len(self.tasks), "circuits": circuits, "shots": shots}

    def answer(self, operation, *arguments):
        with self.lock:
            self.calls.append(operation)
            if self.before[operation] and (refusal := self.before[operation].pop(0)):
                raise Refusal(*refusal)
            reply = getattr(self, operation)(*arguments)
            if self.after[operation] and (refusal := self.after[operation].pop(0)):
                raise Refusal(*refusal)
            return reply

    def identity(self):
        result = f"<GetCallerIdentityResult><Account>{ACCOUNT}</Account></GetCallerIdentityResult>"
        return f"<GetCallerIdentityResponse>{result}</GetCallerIdentityResponse>"

    def bucket(self):
        return ""

    def device(self, arn):
        if arn.split("/")[-1] not in self.limits:
            raise Refusal(404, "ResourceNotFoundException", f"Device {arn} not found")
        qubits, shots, sets = self.limits[arn.split("/")[-1]]
        action = {"braket.ir.openqasm.program": {}}
        if sets:
            names = ("maximumExecutables", "maximumTotalShots")
            action["braket.ir.openqasm.program_set"] = dict(zip(names, sets, strict=True))
        own = {"service": {"shotsRange": shots}, "paradigm": {"qubitCount": qubits}}
        capabilities = json.dumps(own | {"action": action} | self.capabilities)
        return {"deviceStatus": "ONLINE", "deviceCapabilities": capabilities} | self.described

    def create(self, sent, region):
        for task in self.tasks:
            if task["clientToken"] == sent["clientToken"]:
                if any(task[key] != value for key, value in sent.items()):
                    raise Refusal(409, "ConflictException", "Idempotency token reused")
                return {"quantumTaskArn": task["quantumTaskArn"]}
        action = BraketSchemaBase.parse_raw_schema(sent["action"])
        circuits = action.num_executables if isinstance(action, ProgramSet) else 1
        self._validate(sent, action, circuits, region)
        number = len(self.tasks)
        task = sent | {
            "quantumTaskArn": f"arn:aws:braket:{region}:{ACCOUNT}:quantum-task/{number}",
            "outputS3Directory": f"{sent['outputS3KeyPrefix']}/{number}",
            "createdAt": datetime.now(UTC).isoformat(),
            "circuits": circuits,
        }
        self.tasks.append(task)
        self._store(task, action, sent["shots"] // circuits)
        self._spoil(task, *(self.fates.pop(0) if self.fates else ()))
        self.on_create()
        return {"quantumTaskArn": task["quantumTaskArn"]}

    def search(self, query, region):
        """One task a page, newest first. Like the real search, it has no filter on tags."""
        tasks = [] if self.unlisted else self.tasks[::-1]
        for rule in query["filters"]:
            name, (value,) = rule["name"], rule["values"]
            if (name, rule["operator"]) == ("deviceArn", "EQUAL"):
                tasks = [task for task in tasks if task[name] == value]
            elif (name, rule["operator"]) == ("createdAt", "GT"):
                parse = datetime.fromisoformat
                tasks = [task for task in tasks if parse(task[name]) > parse(value)]
            else:
                raise Refusal(400, "ValidationException", "Invalid search filters supplied.")
        page = int(query.get("nextToken", 0))
        more = {"nextToken": str(page + 1)} if page + 1 < len(tasks) else {}
        return {"quantumTasks": tasks[page : page + 1], **more}

    def task(self, arn, region):
        if arn.split(":")[3] != region:
            raise Refusal(404, "ResourceNotFoundException", "No such task in this region")
        task = self.tasks[int(arn.split("/")[-1])]
        kind = json.loads(task["action"])["braketSchemaHeader"]["name"]
        return {"status": self.status, "actionMetadata": {"actionType": kind}} | task

    def file(self, path):
        if path not in self.files:
            raise Refusal(404, "NoSuchKey", "The specified key does not exist.")
        return self.files[path]

    def measure(self, program, shots):
        """(shots, qubits) of bits. The same program always gives the same."""
        simulator = (
            DensityMatrixSimulator() if "noise" in program.source else StateVectorSimulator()
        )
        circuit = simulator.parse_program(program).circuit
        touched = {qubit for step in circuit.instructions for qubit in step.targets}
        assert touched == set(range(circuit.num_qubits)), "SV1 and DM1 need contiguous qubits"
        state = simulator.initialize_simulation(qubit_count=len(touched), shots=0, batch_size=1)
        state.evolve(circuit.instructions)
        random = np.random.default_rng(zlib.crc32(program.json().encode()))
        weights = state.probabilities / state.probabilities.sum()
        outcomes = random.choice(len(weights), shots, p=weights)
        return np.array(np.unravel_index(outcomes, [2] * len(touched))).T

    def _spoil(self, task, status=None, circuits=None):
        task |= {"status": status} if status else {}
        task["ran"] = list(range(task["circuits"]))
        folder = f"/{task['outputS3Bucket']}/{task['outputS3Directory']}/"
        circuits = {row: fate for row, fate in (circuits or {}).items() if row in task["ran"]}
        if status in ("FAILED", "CANCELLED") and not circuits:
            self.files = {k: file for k, file in self.files.items() if not k.startswith(folder)}
            task["ran"] = []
        for row, fate in circuits.items():
            if self.files.pop(name := f"{folder}programs/0/executables/{row}.json", None):
                task["ran"].remove(row)
                why = {"failureReason": "Device error", "category": "DEVICE"}
                failure = document(
                    "task_result.program_set_executable_failure",
                    inputsIndex=row,
                    failureMetadata=why | {"retryable": fate == "retryable"},
                )
                self.files |= {} if fate == "cancelled" else {name: failure}

    def _validate(self, sent, action, circuits, region):
        arn = sent["deviceArn"]
        _, (fewest, most), sets = self.limits[arn.split("/")[-1]]
        each, rest = divmod(sent["shots"], circuits)
        fits = sets and circuits <= sets[0] and sent["shots"] <= sets[1]
        rules = {
            "region": arn.split(":")[3] in ("", region),
            "shots": fewest <= each <= most and not rest,
            "program set": fits or not isinstance(action, ProgramSet),
            "size": len(sent["action"]) <= 5_000_000,
            "gate": not ("ionq" in arn and "cz " in sent["action"]),
        }
        for what, kept in rules.items():
            if not kept:
                raise Refusal(400, "ValidationException", f"The task's {what} is not supported")

    def _measured(self, task, program, shots):
        bits = self.measure(program, shots)
        # The qubits are listed out of order, as a device is free to.
        qubits = np.roll(np.arange(bits.shape[1]), 1)
        bits, listed = bits[:, qubits], {"measuredQubits": qubits.tolist()}
        if "ionq" not in task["deviceArn"]:
            return listed | {"measurements": bits.tolist()}
        outcomes, counts = np.unique(bits, axis=0, return_counts=True)
        names = ("".join(map(str, outcome)) for outcome in outcomes)
        return listed | {"measurementProbabilities": dict(zip(names, counts / shots, strict=True))}

    def _store(self, task, action, shots):
        location = [task["outputS3Bucket"], task["outputS3Directory"]]
        ids = {"id": task["quantumTaskArn"], "deviceId": task["deviceArn"]}
        if isinstance(action, ProgramSet):
            files = self._program_set_files(task, action, shots, ids, location)
        else:
            timed = document("task_result.simulator_metadata", executionDuration=self.milliseconds)
            result = document(
                "task_result.gate_model_task_result",
                taskMetadata=ids | {"shots": shots},
                additionalMetadata={"action": action.dict(), "simulatorMetadata": timed},
                **self._measured(task, action, shots),
            )
            files = {"results.json": result}
        self.files |= {"/".join(["", *location, name]): file for name, file in files.items()}

    def _program_set_files(self, task, action, shots, ids, location):
        files, counts = {}, action.num_executables_per_program
        for number, (program, count) in enumerate(zip(action.programs, counts, strict=True)):
            names = [f"executables/{index}.json" for index in range(count)]
            for index, name in enumerate(names):
                inputs = {key: values[index] for key, values in program.inputs.items()}
                measured = self._measured(
                    task, Program(source=program.source, inputs=inputs), shots
                )
                files[f"programs/{number}/{name}"] = document(
                    "task_result.program_set_executable_result", inputsIndex=index, **measured
                )
            files[f"programs/{number}/program.json"] = program.dict()
            files[f"programs/{number}/results.json"] = document(
                "task_result.program_result",
                executableResults=names,
                source="program.json",
                additionalMetadata={},
            )
        files["metadata.json"] = document(
            "task_result.program_set_task_metadata",
            requestedShots=task["shots"],
            successfulShots=task["shots"],
            totalFailedExecutables=0,
            programMetadata=[{"executables": [{}] * count} for count in counts],
            **ids,
        )
        files["results.json"] = document(
            "task_result.program_set_task_result",
            taskMetadata="metadata.json",
            programResults=[f"programs/{number}/results.json" for number in range(len(counts))],
            s3Location=location,
        )
        return files


class Handler(BaseHTTPRequestHandler):
    def respond(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = unquote(urlsplit(self.path).path)
        _, _, region, service, _ = self.headers["Authorization"].split("/", 4)
        if service == "sts":
            call = ["identity"]
        elif service == "s3":
            call = ["file", path] if self.command == "GET" else ["bucket"]
        elif self.command == "POST":
            call = ["create" if path == "/quantum-task" else "search", json.loads(body), region]
        else:
            _, kind, arn = path.split("/", 2)
            call = ["device", arn] if kind == "device" else ["task", arn, region]
        status, code = 200, ""
        try:
            reply = self.server.aws.answer(*call)
        except Refusal as refusal:
            status, code, message, *more = refusal.args
            reply = {"message": message} | dict(*more)
            if service == "s3":
                reply = f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"
        if status is None:
            return
        content = (reply if isinstance(reply, str) else json.dumps(reply)).encode()
        self.send_response(status)
        self.send_header("x-amzn-ErrorType", code)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = respond

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 32

    def handle_error(self, *_):
        """A client that was killed is no error, and any other shows as a lost connection."""


@pytest.fixture(scope="session")
def server():
    with Server(("127.0.0.1", 0), Handler) as serving:
        threading.Thread(target=serving.serve_forever, daemon=True).start()
        yield serving
        serving.shutdown()


@pytest.fixture(autouse=True)
def aws(server, monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("AWS_", "AMZN_", "BRAKET_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    files = ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG")
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_DEFAULT_REGION": "us-west-2",
        "QLEGO_CACHE_DIR": str(tmp_path / "cache"),
    }
    for name, value in (settings | SECRETS | {f: str(tmp_path / f) for f in files}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(time, "sleep", lambda _: None)
    monkeypatch.setattr("botocore.session.create_loader", shared_loader)
    server.aws = Aws()
    return server.aws


@pytest.fixture
def secrets():
    return list(SECRETS.values())


@pytest.fixture
def authorised(tmp_path):
    """Makes a new backend that may run `request`. All share one journal, as after a restart."""

    def make(request, device="garnet", cap=10_000.0, **options):
        backend = Braket(device=device, **options)
        estimate = backend.estimate(request.circuit, request.shots, [len(request.per_sample)])
        backend.authorise(Budget(max_usd=cap), estimate, tmp_path / "journal")
        return backend

    return make
