"""`Estimator` and `Sampler` beside Qiskit's own, and in Qiskit Machine Learning's models."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister, transpile
from qiskit.circuit import Parameter, library
from qiskit.circuit.random import random_circuit
from qiskit.primitives import StatevectorEstimator, StatevectorSampler
from qiskit.quantum_info import SparseObservable, SparsePauliOp
from qiskit.transpiler import CouplingMap

from qlego_core import CompiledCircuit, QlegoError
from qlego_qiskit import Estimator, Sampler

MODEL = library.zz_feature_map(3).compose(library.efficient_su2(3, reps=1))
MEASURED = MODEL.measure_all(inplace=False)
VALUES = np.random.default_rng(0).uniform(-2, 2, (2, 3, MODEL.num_parameters))
SUM = SparsePauliOp(["IXZ", "YZI", "III"], [0.5, -1, 2])
X, Y = np.random.default_rng(1).uniform(0, 2, (8, 2)), np.arange(8) % 2


def learning(module):
    return pytest.importorskip(f"qiskit_machine_learning.{module}")


def counts(circuit, **how):
    return Sampler(seed=0, **how).run([circuit]).result()[0].join_data().get_counts()


def test_the_estimator_broadcasts_every_form_of_pub_as_qiskits_does():
    named = dict(zip(MODEL.parameters[::-1], VALUES[0].T, strict=True))
    pubs = [
        (MODEL, SUM, VALUES[0, 0]),
        (MODEL, [["ZZI"], [{"XIY": 2.0}]], VALUES),
        (MODEL, SUM, VALUES[1, 1]),
        (MODEL, "III", named),
        (MODEL.assign_parameters(VALUES[0, 2]), [SUM, SparseObservable("XIZ")]),
        (MODEL, SUM, VALUES[0, 1], 0.0),
    ]
    ours, theirs = (each.run(iter(pubs)).result() for each in (Estimator(), StatevectorEstimator()))
    for found, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(found.data.evs, expected.data.evs, atol=1e-12, strict=True)
        assert not found.data.stds.any()


@settings(max_examples=10)
@given(st.integers(0, 1000), st.integers(1, 5))
def test_a_seed_gives_qiskits_shots_of_any_circuit_in_any_registers(seed, qubits):
    circuit = random_circuit(qubits, 2, max_operands=min(3, qubits), seed=seed)
    circuit.add_register(ClassicalRegister(2, "a"), ClassicalRegister(9, "b"))
    bits = np.random.default_rng(seed).permutation(11)[: max(1, qubits - 1)]
    circuit.measure(range(qubits)[-len(bits) :], bits.tolist())
    ours, theirs = (
        cls(seed=seed).run([circuit], shots=40).result()[0] for cls in (Sampler, StatevectorSampler)
    )
    assert (ours.data.a, ours.data.b) == (theirs.data.a, theirs.data.b)
    assert ours.join_data().get_counts() == theirs.join_data().get_counts()


@pytest.mark.parametrize("most", [2**24, 20])
def test_the_sampler_takes_arrays_of_values_and_a_generator(monkeypatch, most):
    monkeypatch.setattr("qlego_qiskit.sampler._MOST_VALUES", most)
    pubs = [(MEASURED, VALUES), (MEASURED, VALUES[0, 0], 7), (MEASURED, VALUES[0, 1], 7)]
    ours, theirs = (
        cls(seed=np.random.default_rng(3)).run(pubs).result()
        for cls in (Sampler, StatevectorSampler)
    )
    assert [each.data.meas for each in ours] == [each.data.meas for each in theirs]
    assert ours[0].data.meas.get_int_counts((1, 2)) == theirs[0].data.meas.get_int_counts((1, 2))


def test_pubs_of_one_circuit_are_one_request_even_when_they_are_bound(monkeypatch):
    sizes, run = [], CompiledCircuit.run
    monkeypatch.setattr(CompiledCircuit, "run", lambda *a: sizes.append(len(a[1])) or run(*a))
    bound = [(MODEL.assign_parameters(row), SUM) for row in VALUES[0]]
    Estimator().run(bound)
    Sampler().run([(MEASURED, row) for row in VALUES[0]] * 2)
    assert sizes == [3, 6]


def test_a_circuit_that_is_changed_in_place_is_read_again():
    circuit, estimator = QuantumCircuit(1), Estimator()
    circuit.ry(angle := Parameter("a"), 0)

    def value(*values):
        return estimator.run([(circuit, "Z", values)]).result()[0].data.evs

    assert value(1.0) == pytest.approx(np.cos(1))
    circuit.assign_parameters({angle: 2 * angle}, inplace=True)
    assert value(1.0) == pytest.approx(np.cos(2))
    circuit.x(0)
    assert value(1.0) == pytest.approx(-np.cos(2))


def test_an_observable_that_is_changed_in_place_is_read_again():
    estimator, observable = Estimator(), SUM.copy()
    before = estimator.run([(MODEL, observable, VALUES)]).result()[0].data.evs
    observable.coeffs[:] *= 2
    after = estimator.run([(MODEL, observable, VALUES)]).result()[0].data.evs
    np.testing.assert_allclose(after, 2 * before)


def test_a_raw_feature_vector_runs_again_and_again():
    raw, estimator = learning("circuit.library").raw_feature_vector(2), Estimator()
    for state, z in ([0.6, 0.8], -0.28), ([3, 0], 1):
        assert estimator.run([(raw, "Z", state)]).result()[0].data.evs == pytest.approx(z)


def test_a_precision_takes_shots_whose_error_is_within_stds():
    pub = (MODEL, SUM, np.tile(VALUES[0, 0], (300, 1)))
    exact = Estimator().run([pub], precision=0.1).result()[0]
    sampled = Estimator(default_precision=0.1, seed=0).run([pub]).result()[0]
    assert (exact.metadata["shots"], sampled.metadata["shots"]) == (None, 100)
    errors = (sampled.data.evs - exact.data.evs) / sampled.data.stds
    assert 0.5 < errors.std() < 1.1


def test_noise_and_measurements_in_mid_circuit_are_sampled():
    circuit = QuantumCircuit(QuantumRegister(2), ClassicalRegister(3))
    circuit.h(0)
    circuit.measure(0, 0)
    with circuit.if_test((circuit.clbits[0], 1)):
        circuit.x(1)
    circuit.reset(0)
    circuit.measure([1, 0], [1, 2])
    assert counts(circuit, default_shots=None) == pytest.approx({"000": 0.5, "011": 0.5})
    flip = QuantumCircuit(2)
    flip.x(0)
    flip.measure_all()
    found = counts(flip, noise="readout=0.1", default_shots=4000)
    assert found["01"] / 4000 == pytest.approx(0.81, abs=4 * (0.81 * 0.19 / 4000) ** 0.5)


def test_a_wide_circuit_is_sampled():
    chain = QuantumCircuit(20)
    chain.h(0)
    chain.cx(range(18), range(1, 19))
    chain.measure_all()
    assert set(counts(chain, default_shots=30)) == {20 * "0", "0" + 19 * "1"}


def test_a_circuit_that_was_transpiled_for_a_device_runs_on_the_qubits_that_it_uses():
    placed = transpile(
        MODEL,
        coupling_map=CouplingMap.from_line(60),
        basis_gates=["cz", "rz", "sx"],
        initial_layout=[41, 43, 42],
        seed_transpiler=0,
    )
    pubs = [(placed, SUM.apply_layout(placed.layout), VALUES[0]), (MODEL, SUM, VALUES[0])]
    wide, plain = Estimator().run(pubs).result()
    np.testing.assert_allclose(wide.data.evs, plain.data.evs, atol=1e-9)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: Sampler().run([(MEASURED, [1.0])]), ValueError, "inconsistent"),
        (lambda: Sampler().run([(MEASURED, VALUES)], shots=0), ValueError, "positive"),
        (lambda: Estimator().run([(MODEL, "ZZ", VALUES)]), ValueError, "number of qubits"),
        (lambda: Estimator().run([(MODEL, SUM, np.nan * VALUES)]), QlegoError, "NaN"),
        (lambda: Estimator(default_precision=-1), QlegoError, "0 or more"),
        (lambda: Sampler(noise="readuot=0.1"), QlegoError, "readout"),
    ],
)
def test_bad_arguments_are_named(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_a_copy_of_a_used_primitive_works():
    sampler = Sampler(seed=1)
    first = sampler.run([(MEASURED, VALUES)]).result()[0].data.meas
    for other in copy.deepcopy(sampler), pickle.loads(pickle.dumps(sampler)):
        assert other.run([(MEASURED, VALUES)]).result()[0].data.meas == first


@pytest.mark.parametrize("model", ["VQC", "VQR"])
def test_a_variational_model_trains_to_the_same_weights(model):
    make, optimizer = getattr(learning("algorithms"), model), learning("optimizers").ADAM
    ours = (
        {"sampler": Sampler(default_shots=None)} if model == "VQC" else {"estimator": Estimator()}
    )
    given = {"ansatz": library.real_amplitudes(2, reps=1), "initial_point": np.arange(4) / 3}
    given["feature_map"] = library.zz_feature_map(2, reps=1)
    fitted = [
        make(optimizer=optimizer(maxiter=1, lr=0.3), **given, **primitive).fit(X[:2], Y[:2])
        for primitive in (ours, {})
    ]
    np.testing.assert_allclose(fitted[0].weights, fitted[1].weights, atol=1e-4)
    assert fitted[0].fit_result.fun == pytest.approx(fitted[1].fit_result.fun)


def test_a_kernel_is_qiskits():
    kernel, fidelity = learning("kernels").FidelityQuantumKernel, learning("state_fidelities")
    for ours, theirs in (
        (Sampler(default_shots=None), learning("primitives").QMLSampler()),
        (Sampler(seed=2), StatevectorSampler(seed=2)),
    ):
        found, expected = (
            kernel(feature_map=library.zz_feature_map(2), fidelity=fidelity.ComputeUncompute(each))
            for each in (ours, theirs)
        )
        np.testing.assert_allclose(found.evaluate(X[:5]), expected.evaluate(X[:5]), atol=1e-9)
