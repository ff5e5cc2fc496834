"""The machine code that runs tiny circuits under `jax.jit`, against the simulator."""

import numpy as np
import pytest

import qlego_core as q
from qlego_core import Circuit, CompiledCircuit, Gate, Slot
from qlego_pennylane.bridge.interfaces import call

jax = pytest.importorskip("jax")

NAMES = [
    *((name, 1) for name in ("H", "S", "X", "Y", "T", "SX", "RX", "RY", "RZ", "PHASE")),
    *((name, 2) for name in ("CNOT", "CZ", "CH", "ISWAP", "CRY", "CPHASE", "RZX", "XY")),
    ("TOFFOLI", 3),
]
OUTPUTS = [
    q.Pauli("YZ", (2, 0)),
    q.PauliSum([(0.5, q.Pauli("X", (1,))), (-2, q.Pauli("ZY", (0, 1)))], 0.25),
    q.Hermitian([[1, 2j], [-2j, 0]], (2,)),
    q.Projector([1, 0], (2, 0)),
    q.Projector([0.6, 0.8j], (1,)),
    q.Probabilities((2, 1)),
]


def random_circuit(random, preparation):
    gates = [Gate(preparation, (2, 0), Slot(1))] if preparation else []
    for name, width in (NAMES[place] for place in random.permutation(len(NAMES))):
        slot = Slot(random.integers(9), scale=random.normal(), offset=random.normal())
        has_angle = name[0] == "R" or name in ("PHASE", "CRY", "CPHASE", "XY")
        angle = (slot if random.random() < 0.8 else random.normal()) if has_angle else None
        gates.append(Gate(name, tuple(random.permutation(3)[:width]), angle))
    return Circuit(3, gates, OUTPUTS, sample_slots=9)


def jitted(compiled, slots, cotangent):
    def both(slots, cotangent):
        values, pullback = jax.vjp(lambda rows: call(compiled, rows, np.zeros(0)), slots)
        return values, *pullback(cotangent)

    return jax.block_until_ready(jax.jit(both)(slots, cotangent))


@pytest.mark.parametrize(
    ("seed", "preparation", "dtype"),
    [(0, None, "f8"), (1, None, "f4"), (2, "AMPLITUDES", "f8"), (3, "STATE", "f8")],
)
def test_values_and_gradients_are_the_simulators_with_no_call_of_it(
    seed, preparation, dtype, monkeypatch
):
    random = np.random.default_rng(seed)
    compiled = CompiledCircuit(random_circuit(random, preparation))
    slots, cotangent = random.normal(size=(2, 11, 9)).astype(dtype)
    slots[0] = 0
    values, pullback = compiled.run_with_vjp(slots.astype(float), np.zeros(0))
    expected = values, pullback(cotangent)[0]
    monkeypatch.delattr(CompiledCircuit, "run_with_vjp")
    with jax.experimental.enable_x64(dtype == "f8"):
        found = jitted(compiled, slots, cotangent)
    for pair in zip(found, expected, strict=True):
        assert pair[0].dtype == dtype
        np.testing.assert_allclose(*pair, atol=1e-12 if dtype == "f8" else 1e-5)


@pytest.mark.parametrize(
    ("rows", "output", "settings"),
    [
        (0, q.Pauli("Z", (0,)), {}),
        (50_000, q.Pauli("Z", (0,)), {}),
        (2, q.Variance(q.Pauli("Z", (0,))), {}),
        (2, q.Pauli("Z", (0,)), {"noise": "depolarizing=0.3"}),
    ],
)
def test_what_is_not_tiny_pure_and_linear_is_still_right(rows, output, settings):
    compiled = CompiledCircuit(Circuit(1, [Gate("RY", (0,), Slot(0))], [output]), **settings)
    slots = np.linspace(1, 2, rows)[:, None]
    values, pullback = compiled.run_with_vjp(slots, np.zeros(0))
    with jax.experimental.enable_x64():
        found = jitted(compiled, slots, slots)
    np.testing.assert_allclose(found, [values, pullback(slots)[0]], atol=1e-12)
