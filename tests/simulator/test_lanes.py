"""Other processors' vectors. `QLEGO_LANES=8 pytest tests/simulator` tries one width throughout."""

import os
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import unitary_group

from qlego_core import Circuit, Gate, Pauli, Probabilities, Slot
from qlego_core.simulator.backend import Simulator
from qlego_core.simulator.kernels.simd import LANES
from qlego_core.simulator.methods import base
from tests.simulator.circuits import (
    EVERY_CHANNEL,
    assert_same,
    brick_wall,
    layered,
    outcome,
    request_for,
)

ELSEWHERE = """
import pickle, sys
from tests.simulator.circuits import outcome
sys.stdout.buffer.write(pickle.dumps([outcome(*case) for case in pickle.load(sys.stdin.buffer)]))
"""


def every_sweep(qubits):
    phases = [
        gate
        for pair in zip(range(qubits - 2), range(2, qubits), strict=True)
        for gate in (Gate("CNOT", pair), Gate("RZ", pair[1:], Slot(pair[0])), Gate("CZ", pair))
    ]
    gates = [
        Gate("AMPLITUDES", (3, 1), Slot(0)),
        *layered(qubits, 3, "ring").gates,
        Gate("UNITARY", (5, 0, 2), matrix=unitary_group.rvs(8, random_state=0)),
        *phases,
        *brick_wall(qubits, 1).gates,
    ]
    return Circuit(qubits, gates, [Pauli("XY", (0, 4)), Pauli("Z", (2,)), Probabilities((3, 1))])


@pytest.mark.parametrize("lanes", sorted({4, 8, 16} - {LANES}))
def test_another_width_of_vector_gives_the_same(lanes):
    requests = request_for(every_sweep(8), 19, spread=0.5), request_for(every_sweep(14), spread=0.5)
    cases = [(Simulator(), replace(each, per_sample=each.per_sample / 4)) for each in requests]
    cases.append((Simulator(), request_for(layered(6, 3), 19, noise=EVERY_CHANNEL)))
    ring = request_for(layered(6, 3, "ring"), 19, noise=EVERY_CHANNEL)
    cases.append((Simulator(method="contraction"), ring))
    done = subprocess.run(
        [sys.executable, "-c", ELSEWHERE],
        input=pickle.dumps(cases),
        env=os.environ | {"QLEGO_LANES": str(lanes)},
        cwd=Path(__file__).parents[2],
        stdout=subprocess.PIPE,
        check=True,
    )
    for case, found in zip(cases, pickle.loads(done.stdout), strict=True):
        assert np.abs(found[2]).max() > 0.01
        assert_same(found, outcome(*case), 1e-5)


@pytest.mark.parametrize("method", ["window", "contraction"])
def test_a_state_beyond_the_cache_takes_narrower_vectors_to_the_same_result(method, monkeypatch):
    request, backend = (
        request_for(layered(6, 3, "ring"), 19, noise=EVERY_CHANNEL),
        Simulator(method=method),
    )
    expected = outcome(backend, request)
    monkeypatch.setattr(base, "_CACHED_BYTES", 0)
    backend = Simulator(method=method, memory_gb=1.5)  # another entry in the planner's cache
    assert backend._compile(request).method.tile == min(LANES, 8)
    assert_same(outcome(backend, request), expected, 1e-6)
