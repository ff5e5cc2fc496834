"""A device's calibration, and the best path of qubits on it."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from qiskit.transpiler import Target
from qiskit_ibm_runtime import fake_provider

from qlego_core import QlegoError

GATES = ("rz", "sx", "x", "cz", "measure")

# IBM reports a dead coupler's error as 1. Anything near that is as useless.
DEAD = 0.3

_BEAM_WIDTH = 2000


class Chip:
    """`target` has only the native gates that work. `backend` is a snapshot or a real device."""

    def __init__(self, backend: Any) -> None:
        if "cz" not in backend.target:
            raise QlegoError(
                f"{backend.name} has no CZ gate, which qlego compiles to. Try ibm_fez."
            )
        self._full, self._properties = backend.target, backend.properties()
        self.calibrated = f"{self._properties.last_update_date:%B %Y}"
        self.qubits: int = backend.num_qubits
        configuration = backend.configuration()
        self.name: str = backend.name
        self.family: str = (configuration.processor_type or {}).get("family", "Heron")
        self.positions = [(x, y) for x, y in getattr(configuration, "coords", ())][: self.qubits]
        self.couplers = {(min(on), max(on)): self.error("cz", *on) for on in self._full["cz"]}
        resets = self._full.get("reset", {})
        longest_reset = max((self.seconds("reset", *qubit) for qubit in resets), default=0.0)
        self.seconds_between_shots: float = configuration.default_rep_delay + longest_reset
        self.working = [
            qubit
            for qubit in range(self.qubits)
            if max(self.error("sx", qubit), self.error("measure", qubit)) < DEAD
        ]
        self.target = self._restricted({qubit: qubit for qubit in self.working}, self.qubits)

    def error(self, gate: str, *qubits: int) -> float:
        """The gate's average infidelity: 1 where it is missing."""
        properties = self._full[gate].get(qubits)
        return 1.0 if properties is None or properties.error is None else float(properties.error)

    def seconds(self, gate: str, *qubits: int) -> float:
        properties = self._full[gate].get(qubits) if gate in self._full else None
        return float(properties.duration or 0.0) if properties else 0.0

    def coherence(self, qubit: int) -> tuple[float, float]:
        """T1 and T2, in seconds. They are measured apart, so T2 may be over what T1 allows."""
        reported = self._full.qubit_properties[qubit]
        t1 = reported.t1 or math.inf
        return t1, min(reported.t2 or math.inf, 2 * t1)

    def relaxation(self, qubit: int, seconds: float) -> tuple[float, float]:
        """What is left after so long of the population of |1⟩, and of the coherence."""
        t1, t2 = self.coherence(qubit)
        return math.exp(-seconds / t1), math.exp(-seconds / t2)

    def decay(self, qubit: int) -> float:
        """The average infidelity of an idle qubit, for each second."""
        t1, t2 = self.coherence(qubit)
        return (1 / t1 + 2 / t2) / 6

    def misread(self, qubit: int) -> tuple[float, float]:
        """The probabilities of reading 0 as 1, and 1 as 0."""
        reported = self._properties.qubit_property(qubit)
        either = (self.error("measure", qubit),)
        up, down = (reported.get(f"prob_{n}", either)[0] for n in ("meas1_prep0", "meas0_prep1"))
        return float(up), float(down)

    def stray_phases(self, first: int, second: int) -> tuple[float, float]:
        """The Z rotation that a CZ adds to each of its qubits. No calibration reports any."""
        return 0.0, 0.0

    def cut_to(self, qubits: Sequence[int]) -> Any:
        """A target of these qubits alone, numbered from 0."""
        return self._restricted({old: new for new, old in enumerate(qubits)}, len(qubits))

    def best_path(self, length: int, pulses: float, couplings: float) -> tuple[int, ...] | None:
        """The path with the least total error, by beam search, if one of that length is found.

        Each qubit will take `pulses` SX gates and a measurement, and each coupler `couplings` CZs.
        """
        own = {q: self.error("measure", q) + pulses * self.error("sx", q) for q in self.working}
        steps: dict[int, dict[int, float]] = defaultdict(dict)
        for first, second in self.target["cz"]:
            for here, there in ((first, second), (second, first)):
                steps[here][there] = own[there] + couplings * self.error("cz", first, second)
        beam: list[tuple[float, tuple[int, ...]]] = sorted((own[q], (q,)) for q in self.working)
        for _ in range(length - 1):
            longer = (
                (error + step, (*path, there))
                for error, path in beam
                for there, step in steps[path[-1]].items()
                if there not in path
            )
            beam = sorted(longer)[:_BEAM_WIDTH]
        return beam[0][1] if beam else None

    def _restricted(self, numbers: Mapping[int, int], size: int) -> Any:
        coherence = self._full.qubit_properties
        kept = coherence if size == self.qubits else [coherence[old] for old in numbers]
        target = Target(num_qubits=size, dt=self._full.dt, qubit_properties=kept)
        for gate in GATES:
            usable = {
                tuple(numbers[qubit] for qubit in qubits): properties
                for qubits, properties in self._full[gate].items()
                if all(qubit in numbers for qubit in qubits)
                and (gate != "cz" or self.error(gate, *qubits) < DEAD)
            }
            if usable:
                target.add_instruction(self._full.operation_from_name(gate), usable)
        return target


def snapshot_names() -> list[str]:
    """The Heron and Nighthawk snapshots that the installed runtime ships."""
    heron = ("fez", "marrakesh", "kingston", "torino", "aachen", "pittsburgh", "boston")
    known = (*heron, "miami", "berlin")
    return [f"fake_{name}" for name in known if hasattr(fake_provider, f"Fake{name.title()}")]


@cache
def snapshot(name: str) -> Chip:
    return Chip(getattr(fake_provider, name.title().replace("_", ""))())
