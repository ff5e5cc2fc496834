"""Every gate and output can be drawn, and a long circuit is drawn whole."""

import numpy as np

from qlego_core import Circuit, Gate, Pauli, Probabilities, Slot
from qlego_core.analysis.reports.circuit import circuit_plot
from qlego_core.circuit.drawing import draw_circuit
from tests.circuit.support import UNITARY, random_gate, random_outputs


def test_each_kind_of_gate_has_its_own_symbols():
    gates = [
        Gate("AMPLITUDES", (0, 1), Slot(0)),
        Gate("RZX", (2, 0), Slot(0, shared=True)),
        Gate("CRY", (1, 2), 0.5),
        Gate("CSWAP", (0, 1, 2)),
        Gate("MEASURE", (0,)),
        Gate("X", (2,), cond={0: 1}),
    ]
    assert draw_circuit(Circuit(3, gates, [Pauli("X", (1,)), Probabilities((2,))])).split("\n") == [
        "q0 ─╭AMPLITUDES(x)─╭RZX:1─────────●─M─╭if 1─",
        "q1 ─╰AMPLITUDES(x)───┼───────●────×─────┼─── ⟨X⟩",
        "q2 ────────────────╰RZX:0─RY(0.5)─×─────╰X── ⟨bit⟩",
    ]


def test_a_long_circuit_continues_below():
    circuit = Circuit(2, 200 * [Gate("H", (0,)), Gate("CNOT", (0, 1))])
    drawing = draw_circuit(circuit, 60, whole=True)
    assert (drawing.count("H"), drawing.count("⊕"), drawing.count("⟨Z⟩")) == (200, 200, 2)
    assert max(map(len, drawing.splitlines())) <= 60
    assert draw_circuit(circuit, 60).endswith("more rows")


def test_the_figure_holds_the_whole_table():
    rng = np.random.default_rng(0)
    gates = [random_gate(name, 3, rng) for name in (*UNITARY, "KRAUS", "MEASURE", "RESET")]
    assert "cut off" not in circuit_plot(Circuit(3, gates, random_outputs(3, rng))).caption
