"""Reading an OpenQASM 3 file as an ansatz."""

import io
import re
from contextlib import redirect_stderr
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from qiskit import qasm3
from qiskit.circuit.library import real_amplitudes
from torch import Tensor

from qlego_core import Circuit, Gate, Pauli, QlegoError, Slot, setting
from qlego_qiskit.expressions import formula_of
from qlego_qiskit.gates import MAX_STEPS, Translation

MAX_BYTES = 500_000


class Program:
    """Its declared inputs are weights, but for those that are named as the encoder's angles."""

    def __init__(self, file: str | None, inputs: str, encoding: Circuit) -> None:
        self.name, self._qubits = file or "The default program", encoding.qubits
        circuit = _default(self._qubits) if file is None else _parsed(file, _text(file))
        if circuit.num_qubits != self._qubits:
            raise QlegoError(
                f"{file} has {circuit.num_qubits} qubits, and the model has {self._qubits}. "
                f"Use {setting('qubits', circuit.num_qubits)}."
            )
        names = sorted((parameter.name for parameter in circuit.parameters), key=_by_number)
        # Qiskit writes x[0] as _x_0_.
        found = (re.fullmatch(rf"_?{re.escape(inputs)}_?(\d+)_?", name) for name in names)
        self._inputs = {match[0]: int(match[1]) for match in found if match}
        self.weights = [name for name in names if name not in self._inputs]
        if beyond := [name for name, k in self._inputs.items() if k >= encoding.sample_slots]:
            raise QlegoError(
                f"{file} reads {beyond[0]}, and the encoder's {encoding.sample_slots} angles are "
                f"numbered from 0. If it is a weight, change {setting('head.inputs')}."
            )
        if not self.weights:
            raise QlegoError(f"{file} has no weights. Declare each as `input float[64] theta;`.")
        try:
            self._translation = Translation(circuit)
            self._formulas = [formula_of(angle, torch) for angle in self._translation.angles]
        except QlegoError as error:
            raise QlegoError(f"In {file}: {error}") from error

    def repeated(self, layers: int, weights: Tensor, x: Tensor) -> tuple[Circuit, list[Tensor]]:
        """In the form that a `TracedHead` takes. Each layer has weights of its own."""
        if layers * len(self._translation.gates) > MAX_STEPS:
            raise QlegoError(f"That is over {MAX_STEPS:,} gates. Lower {setting('layers')}.")
        gates: list[Gate] = []
        angles: list[Tensor] = []
        for own in weights.reshape(layers, -1):
            values = dict(zip(self.weights, own, strict=True))
            values |= {name: x[k] for name, k in self._inputs.items()}
            gates += (
                replace(g, angle=Slot(len(angles) + g.angle.index))
                if isinstance(g.angle, Slot)
                else g
                for g in self._translation.gates
            )
            angles += (formula(values) for formula in self._formulas)
        measured = tuple(Pauli("Z", (qubit,)) for qubit in self._translation.measured)
        return Circuit(self._qubits, tuple(gates), measured), angles


def _default(qubits: int) -> Any:
    return real_amplitudes(qubits, entanglement="linear", reps=1, skip_final_rotation_layer=True)


def _text(file: str) -> str:
    try:
        if (path := Path(file).expanduser()).stat().st_size > MAX_BYTES:
            raise QlegoError(f"{file} is over {MAX_BYTES:,} bytes, the limit for a program.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise QlegoError(f"Can't read {file}: {error.strerror}.") from error
    except UnicodeError as error:
        raise QlegoError(f"{file} isn't UTF-8 text. Save it as that.") from error


def _parsed(file: str, text: str) -> Any:
    if re.search(r"^\s*OPENQASM\s+2", text, re.MULTILINE):
        raise QlegoError(
            f"{file} is OpenQASM 2, which has no inputs to train. Write it with qiskit.qasm3.dump."
        )
    if huge := re.search(r"^\s*(qu)?bit\s*\[\s*\d{5,}\s*\]", text, re.MULTILINE):
        raise QlegoError(f"{file} declares {huge[0].strip()}, which is more than qlego runs.")
    try:
        # The parser prints some of its complaints, and leaves them out of its error.
        with redirect_stderr(io.StringIO()) as printed:
            return qasm3.loads(text)
    except Exception as error:
        cause = printed.getvalue().strip() or _explained(error)
        raise QlegoError(f"Can't read {file} as OpenQASM 3: {cause}") from error


def _explained(error: BaseException) -> str:
    """The place of a syntax error is only in the innermost of the parser's exceptions."""
    inner = next(iter(getattr(error.__cause__, "args", ())), None)
    if (token := getattr(inner, "offendingToken", None)) is None:
        return str(error) or "its syntax is wrong."
    return f"line {token.line} has an unexpected {token.text!r}."


def _by_number(name: str) -> list[Any]:
    """So that w2 comes before w10."""
    return [int(part) if k % 2 else part for k, part in enumerate(re.split(r"(\d+)", name))]
