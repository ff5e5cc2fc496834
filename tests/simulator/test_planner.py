"""The choice of method, its forecast, and refusals."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from qlego_core import Circuit, Gate, Noise, Pauli, QlegoError, Slot
from qlego_core.simulator import resources
from qlego_core.simulator.backend import Simulator
from qlego_core.simulator.methods.base import Method
from qlego_core.simulator.record import METHODS, SIM
from tests.simulator.circuits import EVERY_CHANNEL, assert_same, layered, outcome, request_for


@pytest.mark.parametrize(
    ("circuit", "noise", "words"),
    [
        (layered(20, 6), Noise(), "exact, sliding window of 6 qubits"),
        (layered(156, 6, reupload=True), EVERY_CHANNEL, "exact, sliding window of 6 qubits"),
        (layered(200, 6, "none"), EVERY_CHANNEL, "exact, sliding window of 1 qubit)"),
        (layered(20, 6, "ring"), Noise(readout=0.1), "exact, state vector"),
        (layered(10, 12), Noise(), "exact, state vector"),
        (layered(10, 6, "ring"), EVERY_CHANNEL, "exact, full density matrix"),
        (layered(20, 4, "ring"), Noise(), "exact, contraction"),
        (layered(20, 6, "ring"), EVERY_CHANNEL, "exact, contraction"),
        (layered(256, 7, "ring"), EVERY_CHANNEL, "exact, contraction"),
        (layered(13, 7, "ring"), EVERY_CHANNEL, "256 noise trajectories a sample"),
        (layered(20, 8, "ring"), EVERY_CHANNEL, "256 noise trajectories a sample, standard error"),
    ],
)
def test_the_plan_names_the_cheapest_method_and_fits_the_budget(circuit, noise, words):
    plan = Simulator().plan(request_for(circuit, 5000, noise=noise))
    assert plan.executed_on.startswith("simulation")
    assert words in plan.executed_on
    assert 0 < plan.memory_bytes <= 2e9


def test_the_plan_mentions_shots():
    assert "1,024 shots" in Simulator().plan(request_for(layered(2, 1), shots=1024)).executed_on


def test_gates_that_no_observable_sees_cost_nothing():
    circuit = Circuit(100, layered(100, 12).gates, [Pauli("Z", (0,))])
    assert Simulator().plan(request_for(circuit)).memory_bytes < 1e7


@pytest.mark.parametrize("qubits", [30, 256])
@pytest.mark.parametrize("noise", [Noise(), EVERY_CHANNEL])
def test_what_cannot_fit_is_refused_with_a_forecast_and_a_way_out(qubits, noise):
    with pytest.raises(QlegoError, match=rf"{qubits} qubits.* needs \S+ GB.*entangler.: .chain"):
        Simulator().run(request_for(layered(qubits, 8, "ring"), noise=noise))


def test_the_budget_that_a_refusal_suggests_is_enough():
    request = request_for(layered(27, 8, "ring"))
    with pytest.raises(QlegoError) as refusal:
        Simulator().plan(request)
    suggested = float(str(refusal.value).split('{"backend.memory_gb": ')[1].split("}")[0])
    assert Simulator(memory_gb=suggested).plan(request).memory_bytes <= suggested * 1e9


def test_a_chain_of_nine_layers_fits_at_the_widest_as_refusals_promise():
    plan = Simulator().plan(request_for(layered(256, 9), noise=EVERY_CHANNEL))
    assert "exact" in plan.executed_on


@pytest.mark.parametrize(
    ("circuit", "noise", "options"),
    [
        (layered(30, 6), EVERY_CHANNEL, {}),
        (layered(15, 3, "ring"), Noise(), {"method": "statevector"}),
        (layered(30, 4, "ring"), EVERY_CHANNEL, {}),
        (layered(12, 3, "ring"), EVERY_CHANNEL, {"method": "trajectories", "trajectories": 8}),
    ],
)
def test_the_forecast_is_close_to_the_peak(circuit, noise, options):
    backend, request = Simulator(**options), request_for(circuit, 32, noise=noise)
    outcome(backend, request)
    resources._idle.clear()
    tracemalloc.start()
    outcome(backend, request)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert 0.4 < peak / backend.plan(request).memory_bytes < 1.1


def test_options_that_cannot_be_honoured_are_errors():
    with pytest.raises(QlegoError, match="Did you mean 'window'"):
        Simulator(method="windows")
    with pytest.raises(QlegoError, match=r"can't use backend\.trajectories"):
        Simulator(method="window", trajectories=10)
    with pytest.raises(QlegoError, match="can't apply noise to gates"):
        Simulator(method="statevector").plan(request_for(layered(2, 1), noise=EVERY_CHANNEL))


def test_the_declared_defaults_are_the_constructors():
    declared = Simulator(**{option.name: option.default for option in SIM.options})
    assert vars(declared) == vars(Simulator())


def test_arrays_of_the_wrong_shape_are_refused():
    request = request_for(layered(3, 1))
    with pytest.raises(QlegoError, match=r"shape \(batch, 3\) and \(9,\)"):
        Simulator().run(replace(request, shared=request.shared[:-1]))
    with pytest.raises(QlegoError, match=r"cotangents of shape \(3, 3\)"):
        Simulator().run_with_vjp(request)[1](request.per_sample[:, :1])


class OneRotation(Method):
    """A whole method: ⟨Z⟩ after a single RY."""

    reach = "needs one RY"
    description, saved, scratch, cost = "a cosine", 0, 0, 1

    @classmethod
    def propose(cls, simulation):
        method, program = cls(), simulation.in_paulis
        method.program = program
        return method if program and [each.axis for each in program.rotations] == [2] else None

    def forward(self, angles, space, seed):
        return np.cos(angles)

    def backward(self, angles, space, seed, cotangents):
        return -np.sin(angles) * cotangents


def test_a_new_method_is_one_module_and_one_line(monkeypatch):
    monkeypatch.setitem(METHODS, "cosine", f"{__name__}:OneRotation")
    request = request_for(Circuit(1, [Gate("RY", (0,), Slot(0, scale=1.5))]))
    assert "a cosine" in Simulator(memory_gb=0.7).plan(request).executed_on
    expected = outcome(Simulator(method="window"), request)
    assert_same(outcome(Simulator(memory_gb=0.7), request), expected, 1e-6)
    with pytest.raises(QlegoError, match="method=cosine needs one RY"):
        Simulator(method="cosine").plan(request_for(layered(2, 1)))
