"""Shots one at a time, on the sliding window: each qubit is measured as it leaves.

The two-qubit gates at the circuit's end would widen the window. Between qubits that are measured in
Z they act on bits, so they are applied to the shots instead, and so are their errors and the
readout's.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from qlego_core._util.arrays import Array
from qlego_core.circuit import Circuit, Gate, Pauli
from qlego_core.circuit.noise import Noise
from qlego_core.protocols.backend import Request
from qlego_core.simulator.execution import Compiled, Execution
from qlego_core.simulator.methods.window import Window
from qlego_core.simulator.program import lower

_MARGIN = 1e-6  # no outcome is drawn whose probability is only rounding error


class WindowShots:
    """Measures each qubit of `letters` in its basis."""

    def __init__(
        self,
        circuit: Circuit,
        noise: Noise,
        letters: dict[int, str],
        dtype: np.dtype[Any],
        budget: int,
    ) -> None:
        body, tail, needed = _split_off_tail(circuit, letters)
        outputs = tuple(Pauli(letter, (qubit,)) for qubit, letter in needed.items())
        circuit = replace(circuit, gates=body, observables=outputs)
        program = lower(circuit, replace(noise, readout=0.0, readout_bias=0.0), fold=False)
        self._window = Window(program)
        self.compiled = Compiled(circuit, self._window, dtype, budget)
        self.cycles = self._window.cycles
        row = {qubit: place for place, qubit in enumerate(needed)}
        self._tail = [(g.name, [row[q] for q in g.qubits], noise.on_pair(*g.qubits)) for g in tail]
        self._readout = np.array([noise.on_qubit(qubit)[3:] for qubit in letters]).T[
            ..., None, None
        ]

    def __call__(self, request: Request, shots: int, random: np.random.Generator) -> Array:
        shape = self.compiled.terms, shots, len(request.per_sample)
        draws = random.random(shape, np.float32).clip(_MARGIN, 1 - _MARGIN)
        Execution(self.compiled, request, differentiable=False).sample(self._window, draws)
        bits = draws > 0.5
        for name, (first, second), error in self._tail:
            if name == "CNOT":
                bits[second] ^= bits[first]
            if error:  # 4 of the 15 errors flip the first bit alone, 4 both, and 4 the second alone
                draw, share = random.random(shape[1:]), 4 / 15 * error
                bits[first] ^= draw < 2 * share
                bits[second] ^= (share <= draw) & (draw < 3 * share)
        flip, bias = self._readout
        bits = bits[: len(flip)]
        if flip.any():
            bits ^= random.random(bits.shape) < np.where(bits, flip + bias, flip - bias)
        return bits


def _split_off_tail(
    circuit: Circuit, letters: dict[int, str]
) -> tuple[tuple[Gate, ...], list[Gate], dict[int, str]]:
    """The gates to simulate, those that act on bits, and every qubit to measure between them."""
    needed, body, tail = dict(letters), list[Gate](), list[Gate]()
    closed = {qubit for qubit, letter in letters.items() if letter != "Z"}
    for gate in reversed(circuit.gates):
        if gate.name in ("CNOT", "CZ") and closed.isdisjoint(gate.qubits):
            if not needed.keys().isdisjoint(gate.qubits):
                tail.append(gate)
                needed |= dict.fromkeys(gate.qubits, "Z")
        else:
            body.append(gate)
            closed.update(gate.qubits)
    return tuple(body[::-1]), tail[::-1], needed
