"""IBM Quantum's REST service on loopback, for the real client to talk to.

`python ibm_loopback.py PORT WORDS...` runs `qlego WORDS...` against such a server.
"""

import json
import os
import re
import socket
import sys
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import metadata, resources
from typing import Any
from unittest import mock
from urllib.parse import parse_qs, urlsplit

import jwt
import pytest
import qiskit_ibm_runtime as runtime
from qiskit_aer import AerSimulator
from qiskit_aer.primitives import SamplerV2
from requests.adapters import HTTPAdapter

KEY = "key-that-only-this-server-knows"
INSTANCE = "crn:v1:bluemix:public:quantum-computing:us-east:a/account:secret-instance::"
QUBITS = 8
# No qubit of the stored snapshot has this error, so it shows where today's calibration is used.
READOUT_ERROR = 0.04

OLD_RUNTIME = tuple(map(int, runtime.__version__.split(".")[:2])) < (0, 48)
needs_a_current_runtime = pytest.mark.skipif(OLD_RUNTIME, reason="it refuses real devices")


def qlego_command():
    return metadata.entry_points(group="console_scripts")["qlego"].load()


@contextmanager
def confined_to(port):
    """Hand every HTTP request to the server on `port`, and refuse any other connection."""
    send, connect, resolve = HTTPAdapter.send, socket.socket.connect, socket.getaddrinfo

    def check(address):
        if tuple(address[:2]) != ("127.0.0.1", port):
            # No `except Exception` in a client can swallow this.
            raise SystemExit(f"A connection to {address} was stopped.")

    def redirected(adapter, request, **how):
        request.url = f"http://127.0.0.1:{port}{request.path_url}"
        return send(adapter, request, **how | {"proxies": {}})

    def checked_connect(self, address):
        check(address)
        return connect(self, address)

    def checked_resolve(*address, **how):
        check(address)
        return resolve(*address, **how)

    with (
        mock.patch.object(HTTPAdapter, "send", redirected),
        mock.patch.object(socket.socket, "connect", checked_connect),
        mock.patch.object(socket, "getaddrinfo", checked_resolve),
        # Without this the client inspects the whole stack on every request.
        mock.patch.dict(os.environ, USAGE_DATA_OPT_OUT="True"),
    ):
        yield


@dataclass
class Received:
    """A job that the server accepted. `shots` is for each circuit."""

    body: dict
    circuit: Any
    circuits: int
    shots: int
    result: str
    status: str
    seconds: float = 2
    pending: float = 0


class Ibm(ThreadingHTTPServer):
    """Runs jobs without noise. Each submission takes the next of `script`, then "Completed".

    An entry is the job's status, or 429 (turned away), 504 (accepted, with an error for a reply),
    "hang up" (accepted, with no reply) or "hold" (accepted, and no reply until `released`).

    A job takes `seconds_billed`, or the next of `bills`, and is stopped `overrun` seconds after its
    time limit, since IBM checks usage only now and then. Its usage is pending for the first
    `pending` reads, and is then given in the `fields` named. None drops a `configuration` field.
    `troubles` maps a path to its next replies: an HTTP status, or "stall".
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.jobs, self.posts = [], [], []
        self.seconds_billed, self.bills, self.out_of_time = 2, [], False
        self.pending, self.fields, self.troubles = 0, ("seconds", "units"), {}
        self.configuration, self.instances, self.billed_to = {}, [INSTANCE], []
        self.overrun = 0
        self.on_accept = lambda: None
        self.holding, self.released = threading.Event(), threading.Event()

    def totals(self):
        return {
            "jobs": len(self.jobs),
            "circuits": sum(job.circuits for job in self.jobs),
            "shots": sum(job.circuits * job.shots for job in self.jobs),
        }

    def post(self, path, body):
        self.posts.append(path)
        if path == "/identity/token":
            given = parse_qs(body)["apikey"][0]
            if given != KEY:
                return 400, {"errorMessage": f"The API key {given} could not be found."}
            now = int(time.time())
            return 200, {"access_token": jwt.encode({"iat": now, "exp": now + 3600}, 32 * "s")}
        if path.endswith("/resources/search"):
            item = {"tags": [], "service_plan_unique_id": "plan"}
            item["doc"] = {"extensions": {"backends": ["ibm_fez"]}}
            named = ({"crn": crn, "name": crn.split(":")[-3]} for crn in self.instances)
            return 200, {"items": [item | names for names in named]}
        return self._submit(body) if path == "/jobs" else (404, {})

    @property
    def billed(self):
        return sum(job.seconds for job in self.jobs)

    def get(self, path, query):
        if trouble := (self.troubles.get(path) or [None]).pop(0):
            if trouble == "stall":
                self.released.wait()
            return None if trouble == "stall" else (trouble, {})
        if match := re.fullmatch(r"/jobs/job(\d+)(/\w+)?", path):
            return self._about(int(match[1]), match[2])
        if path == "/jobs":
            tagged = [n for n, job in enumerate(self.jobs) if job.body["tags"] == query["tags"]]
            return 200, {"jobs": [self._about(n, None)[1] for n in tagged], "count": len(tagged)}
        dropped = {name for name, value in self.configuration.items() if value is None}
        described = (_small_fez()[0] | self.configuration).items()
        pages = {
            "/plan": {"metadata": {"pricing": {"type": "free"}}},
            "/backends": {"devices": [{"name": "ibm_fez"}]},
            "/backends/ibm_fez/configuration": {k: v for k, v in described if k not in dropped},
            "/backends/ibm_fez/properties": _small_fez()[1],
            "/backends/ibm_fez/status": {"state": True, "status": "active"},
            "/instances/usage": {"usage_limit_reached": self.out_of_time},
        }
        return (200, pages[path]) if path in pages else (404, {})

    def _submit(self, text):
        fate = self.script.pop(0) if self.script else "Completed"
        if fate in (400, 429):
            return fate, {"errors": [{"message": f"Turned away, with the key {KEY}"}]}
        body = json.loads(text)
        run = _run_executor if body["program_id"] == "executor" else _run_sampler
        status = fate if fate in ("Queued", "Failed", "Cancelled") else "Completed"
        seconds = self.bills.pop(0) if self.bills else self.seconds_billed
        if seconds > body.get("cost", seconds) + self.overrun:
            seconds, status = body["cost"] + self.overrun, "Cancelled - Ran too long"
        self.jobs.append(Received(body, *run(text), status, seconds, self.pending))
        self.on_accept()
        if fate == "hold":
            self.holding.set()
            self.released.wait()
        if fate in ("hang up", "hold"):
            return None
        reply = {"id": f"job{len(self.jobs) - 1}", "backend": body["backend"]}
        return (504, {}) if fate == 504 else (200, reply)

    def _about(self, number, part):
        if number >= len(self.jobs):
            return 404, {}
        job = self.jobs[number]
        if part == "/results":
            return 200, job.result if job.status == "Completed" else ""
        if part == "/metrics":
            job.pending -= 1
            seconds, status = (0, "pending") if job.pending >= 0 else (job.seconds, "complete")
            usage = {"status": status}
            if "seconds" in self.fields:
                usage["qpu_charge_time_seconds"] = seconds
            if "units" in self.fields:
                usage |= {"value": seconds * 0.016667, "unit": "resource_units"}
            return 200, {"usage": usage}
        reason = f"The fridge warmed up under {KEY}" if job.status == "Failed" else None
        state = {"status": job.status, "reason": reason}
        if job.status == "Cancelled - Ran too long":
            state = {"status": "Cancelled", "reason": "RAN TOO LONG", "reason_code": 1305}
        return 200, {
            "id": f"job{number}",
            "backend": job.body["backend"],
            "program": {"id": job.body["program_id"]},
            "state": state,
        }


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        self._reply(self.server.get(url.path.removeprefix("/api/v1"), parse_qs(url.query)))

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if self.path.endswith("/jobs"):
            self.server.billed_to.append(self.headers["Service-CRN"])
        self._reply(self.server.post(urlsplit(self.path).path.removeprefix("/api/v1"), body))

    def _reply(self, reply):
        if reply is None:
            return
        code, content = reply
        body = (content if isinstance(content, str) else json.dumps(content)).encode()
        self.send_response(code)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def _run_sampler(text):
    ((circuit, angles, shots),) = json.loads(text, cls=runtime.RuntimeDecoder)["params"]["pubs"]
    result = SamplerV2(seed=1).run([(circuit, angles, shots)]).result()
    return circuit, len(angles), shots, json.dumps(result, cls=runtime.RuntimeEncoder)


def _run_executor(text):
    """What the same Sampler code submits from runtime 0.52 on."""
    from ibm_quantum_schemas.executor import version_2_0 as schema
    from ibm_quantum_schemas.executor.version_2_0.models import CompressedTensorModel
    from qiskit_ibm_runtime.quantum_program.converters import quantum_program_from_2_0

    sent = schema.ParamsModel.model_validate(json.loads(text)["params"])
    program, _ = quantum_program_from_2_0(sent)
    program._semantic_role = None  # Or the result is decoded here, and not by the client.
    (item,) = program.items
    if hasattr(item, "samplex"):
        item.samplex.finalize()
    executor = runtime.Executor(AerSimulator(), {"simulator": {"seed_simulator": 1}})
    (arrays,) = executor.run(program).result()
    tensors = {name: CompressedTensorModel.from_numpy(array) for name, array in arrays.items()}
    result = schema.QuantumProgramResultModel(
        data=[{"results": tensors, "metadata": {}}],
        metadata={"chunk_timing": []},
        passthrough_data=sent.quantum_program.passthrough_data,
        semantic_role=sent.quantum_program.semantic_role,
    )
    # A twirled job has an axis of randomisations in front, which share its shots.
    shots = program.shots * item.size() // item.shape[-1]
    return item.circuit, item.shape[-1], shots, result.model_dump_json()


@cache
def _small_fez():
    """The configuration and properties of the first few qubits: all 156 take seconds to parse."""
    folder = resources.files(runtime) / "fake_provider/backends/fez"
    configuration, properties = (
        json.loads((folder / f"{name}_fez.json").read_text()) for name in ("conf", "props")
    )
    for part in (configuration, *configuration["gates"]):
        part["coupling_map"] = [on for on in part.get("coupling_map", []) if max(on) < QUBITS]
    configuration["n_qubits"] = QUBITS
    properties |= {
        "qubits": properties["qubits"][:QUBITS],
        "gates": [gate for gate in properties["gates"] if max(gate["qubits"]) < QUBITS],
        "general": [],
    }
    for reading in (reading for qubit in properties["qubits"] for reading in qubit):
        if reading["name"] in ("readout_error", "prob_meas0_prep1", "prob_meas1_prep0"):
            reading["value"] = READOUT_ERROR
    return configuration, properties


if __name__ == "__main__":
    with confined_to(int(sys.argv[1])):
        qlego_command()(sys.argv[2:])
