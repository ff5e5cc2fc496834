"""Batches, threads and memory."""

import gc
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from qlego_core import Circuit, Noise
from qlego_core.simulator import planner, resources
from qlego_core.simulator.backend import Simulator
from tests.simulator.circuits import (
    EVERY_CHANNEL,
    assert_same,
    cotangents_for,
    layered,
    outcome,
    request_for,
)

TRAJECTORIES = {"method": "trajectories", "trajectories": 16}
EXACT_CASES = [
    ({"method": "window"}, layered(12, 5), EVERY_CHANNEL),
    ({"method": "statevector"}, layered(10, 4, "ring"), Noise()),
    ({"method": "statevector"}, layered(14, 3, "ring"), Noise()),
]
CASES = [
    *EXACT_CASES,
    (TRAJECTORIES, layered(6, 3, "ring"), EVERY_CHANNEL),
    (TRAJECTORIES, layered(8, 3, "ring"), Noise(depolarizing=0.05)),
]


@pytest.mark.parametrize(("options", "circuit", "noise"), CASES)
def test_results_do_not_depend_on_the_thread_count(options, circuit, noise, monkeypatch):
    request, results = request_for(circuit, 101, noise=noise, shots=100), []
    for threads in 1, 3:
        monkeypatch.setattr(resources, "thread_count", lambda threads=threads: threads)
        results.append(outcome(Simulator(**options), request))
    assert_same(*results, 0)


@pytest.mark.parametrize(("options", "circuit", "noise"), EXACT_CASES)
def test_a_sample_gives_the_same_alone_and_in_a_batch(options, circuit, noise):
    backend, request = Simulator(**options), request_for(circuit, 43, noise=noise)
    alone = backend.run(replace(request, per_sample=request.per_sample[-1:]))
    np.testing.assert_allclose(alone, backend.run(request)[-1:], atol=1e-7)


@pytest.mark.parametrize(("options", "circuit", "noise"), EXACT_CASES)
def test_a_batch_beyond_the_budget_is_chunked_to_the_same_result(options, circuit, noise):
    request, tight = request_for(circuit, 300, noise=noise), Simulator(**options, memory_gb=0.001)
    assert tight.plan(request).memory_bytes <= 1e6 < Simulator(**options).plan(request).memory_bytes
    assert_same(outcome(tight, request), outcome(Simulator(**options), request), 1e-5)


@pytest.mark.parametrize(("options", "circuit", "noise"), CASES)
def test_a_pullback_outlives_other_requests_and_changes_to_its_inputs(options, circuit, noise):
    backend, request = Simulator(**options), request_for(circuit, 9, noise=noise)
    _, pullback = backend.run_with_vjp(request)
    first = pullback(cotangents_for(request))
    request.shared[:] += 1
    outcome(backend, request)
    assert_same(pullback(cotangents_for(request)), first, 0)


@pytest.mark.parametrize("method", ["window", "statevector", "trajectories"])
def test_an_empty_batch_and_an_empty_circuit_run(method):
    backend = Simulator(method=method)
    noise = Noise() if method == "statevector" else Noise(damping=0.1)
    values, d_per_sample, d_shared = outcome(backend, request_for(layered(2, 1), 0, noise=noise))
    assert (values.shape, d_per_sample.shape, d_shared.tolist()) == ((0, 2), (0, 2), [0] * 6)
    np.testing.assert_allclose(outcome(backend, request_for(Circuit(2, []), noise=noise))[0], 1)


@pytest.mark.parametrize("shots", [None, 10])
def test_a_nan_stays_in_its_own_sample(shots):
    request = request_for(layered(3, 2), shots=shots)
    request.per_sample[1, 0] = np.nan
    assert np.isnan(Simulator().run(request)).any(axis=1).tolist() == [False, True, False]


def test_several_threads_may_call_at_once():
    requests = [request_for(layered(10, 5), batch) for batch in range(60, 68)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda request: outcome(Simulator(), request), requests))
    for result, request in zip(together, requests, strict=True):
        assert_same(result, outcome(Simulator(), request), 0)


def test_an_error_on_any_thread_reaches_the_caller(monkeypatch):
    monkeypatch.setattr(resources, "thread_count", lambda: 3)
    with pytest.raises(ZeroDivisionError):
        resources.for_each(lambda index: 1 / (index - 50), count=100, threads=3)


def test_memory_is_flat_over_many_steps():
    request = request_for(layered(12, 6), 8, noise=EVERY_CHANNEL)
    outcome(Simulator(), request)
    resources._idle.clear()
    readings = []
    tracemalloc.start()
    for _ in range(50):
        outcome(Simulator(), request)
        readings.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert readings[-1] < 1.1 * readings[4]


def test_successive_models_leave_bounded_caches(monkeypatch):
    monkeypatch.setattr(resources, "MAX_IDLE_BYTES", 200_000)
    monkeypatch.setattr(resources, "_KEPT_BY_A_THREAD", 0)
    for index in range(50):
        noise = Noise(damping=0.001 * index)
        outcome(Simulator(), request_for(layered(4, 2 + index % 3), 1 + 5 * index, noise=noise))
    gc.collect()
    assert planner._compile.cache_info().currsize <= planner.CACHED_CIRCUITS
    assert sum(block.nbytes for block in resources._idle) <= 200_000


def test_an_equal_circuit_is_not_compiled_again():
    Simulator().plan(request_for(layered(7, 2)))
    misses = planner._compile.cache_info().misses
    Simulator().plan(request_for(layered(7, 2), 50))
    assert planner._compile.cache_info().misses == misses
