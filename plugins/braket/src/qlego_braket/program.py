"""From a qlego circuit to Braket's instructions, and to the OpenQASM action of one task."""

import json
import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple

from qlego_braket.devices import PROGRAM, PROGRAM_SET, Profile
from qlego_core import Circuit, Noise, QlegoError, Slot, setting
from qlego_core.remote import Job, qasm_program

MAX_ACTION_BYTES = 5_000_000
MAX_IONQ_GATES = 2_000

# Each channel's pragma, with the highest probability that DM1 takes for it.
_CHANNELS = {
    "depolarizing": ("depolarizing", 3 / 4),
    "dephasing": ("phase_flip", 1 / 2),
    "damping": ("amplitude_damping", 1.0),
    "two_qubit": ("two_qubit_depolarizing", 15 / 16),
}
_TO_Z = {"X": ("ry", -math.pi / 2), "Y": ("rx", math.pi / 2)}

# The longest that JSON writes an angle, an input's name, and the headers around one program.
_ANGLE_BYTES = len("-1.2345678901234567e-100, ")
_NAME_BYTES = len('"a1000000": [], ')
_HEADER_BYTES = 300


class Step(NamedTuple):
    """A gate or channel, by Braket's name. A `Slot` is a column of the job's angles."""

    name: str
    qubits: tuple[int, ...]
    argument: Slot | float | None = None


def steps(
    circuit: Circuit, basis: str, noise: Noise, maker: str = "amazon", scale: int = 1
) -> Iterator[Step]:
    """The gates with their noise, folded to `scale`, then the rotations that bring `basis` to Z.

    A simulator repeats each gate's channels, as `sim` does. A QPU's compiler merges one-qubit
    gates into pulses of its own, so there the two-qubit gates are folded, between barriers.
    """
    # SV1 and DM1 refuse a gap in the qubits used, and IonQ has no identity gate to fill one.
    used = {qubit for gate in circuit.gates for qubit in gate.qubits}
    yield from (Step("rz", (qubit,), 0.0) for qubit in range(circuit.qubits) if qubit not in used)
    columns = count()
    for gate in circuit.gates:
        if gate.name == "CZ" and maker == "ionq":
            hadamard = Step("h", gate.qubits[1:])
            yield from (hadamard, Step("cnot", gate.qubits), hadamard)
        else:
            angle = Slot(next(columns)) if isinstance(gate.angle, Slot) else gate.angle
            yield (step := Step(gate.name.lower(), gate.qubits, angle))
            if maker != "amazon" and len(gate.qubits) == 2:
                yield from (Step("barrier", gate.qubits), step) * (scale - 1)
        for channel, probability in [*noise.channels(gate.qubits).items()] * scale:
            yield Step(_CHANNELS[channel][0], gate.qubits, probability)
    for qubit, letter in enumerate(basis):
        if letter != "Z":
            name, angle_to_z = _TO_Z[letter]
            yield Step(name, (qubit,), angle_to_z)


def action(job: Job, profile: Profile) -> str:
    """One program with a list of values for each input, where the device takes program sets."""
    source = _source(job.circuit, job.basis, job.noise, profile.maker, job.scale)
    columns = {f"a{index}": column for index, column in enumerate(job.angles.T.tolist())}
    if profile.circuits_per_job == 1:
        inputs = {name: value for name, (value,) in columns.items()}
        return json.dumps(_document(PROGRAM, source=source, inputs=inputs))
    # With no inputs to count, a program stands for one circuit.
    copies = 1 if columns else len(job.angles)
    programs = [_document(PROGRAM, source=source, inputs=columns)] * copies
    return json.dumps(_document(PROGRAM_SET, programs=programs))


@lru_cache(maxsize=64)
def rows_that_fit(circuit: Circuit, noise: Noise, maker: str, scale: int = 1) -> int:
    """How many sets of angles one action has room for, whatever they are and in any basis."""
    source = _source(circuit, "X" * circuit.qubits, noise, maker, scale)
    slots = len(circuit.slots)
    program = len(json.dumps(source)) + slots * _NAME_BYTES + _HEADER_BYTES
    return (MAX_ACTION_BYTES - program) // (slots * _ANGLE_BYTES or program)


def check_limits(circuit: Circuit, noise: Noise, profile: Profile, scale: int = 1) -> None:
    """Refuse here what the service would, before a model is trained for it."""
    smaller = f"Lower {setting('layers')} or {setting('qubits')}."
    for qubits in {gate.qubits for gate in circuit.gates}:
        for channel, probability in noise.channels(qubits).items():
            if probability > (most := _CHANNELS[channel][1]):
                raise QlegoError(
                    f"{profile.name} takes {channel} up to {most:g}, not {probability:g}. "
                    "Lower it, or use backend.device=local."
                )
    if profile.maker == "ionq" and (gates := _ionq_gates(circuit)) > MAX_IONQ_GATES:
        raise QlegoError(
            f"The circuit has {gates:,} gates, and {profile.name} takes at most "
            f"{MAX_IONQ_GATES:,}. {smaller}"
        )
    if rows_that_fit(circuit, noise, profile.maker, scale) < 1:
        raise QlegoError(
            f"The circuit's {len(circuit.gates):,} gates don't fit in the "
            f"{MAX_ACTION_BYTES // 10**6} MB of a Braket task. {smaller}"
        )


def room_for(circuit: Circuit, qubits: int, maker: str) -> int:
    """The copies that fit on so many qubits, with one to spare between any two."""
    room = (qubits + 1) // (circuit.qubits + 1)
    return min(room, MAX_IONQ_GATES // _ionq_gates(circuit, "X")) if maker == "ionq" else room


def _ionq_gates(circuit: Circuit, letter: str = "Z") -> int:
    return sum(1 for _ in steps(circuit, letter * circuit.qubits, Noise(), "ionq"))


@lru_cache(maxsize=16)
def _source(circuit: Circuit, basis: str, noise: Noise, maker: str, scale: int) -> str:
    pragmas = {name for name, _ in _CHANNELS.values()}
    statements = []
    for name, qubits, argument in steps(circuit, basis, noise, maker, scale):
        value = f"a{argument.index}" if isinstance(argument, Slot) else argument
        called = f"#pragma braket noise {name}" if name in pragmas else name
        statements.append((called, qubits, value))
    inputs = [f"input float a{index};" for index in range(len(circuit.slots))]
    text = qasm_program(circuit.qubits, statements, [*inputs, f"bit[{circuit.qubits}] b;"], None)
    # Qubit by qubit, as the SDK writes it for every device.
    return text + "\n".join(f"b[{qubit}] = measure q[{qubit}];" for qubit in range(circuit.qubits))


def _document(schema: str, **fields: Any) -> dict[str, Any]:
    return {"braketSchemaHeader": {"name": schema, "version": "1"}, **fields}
