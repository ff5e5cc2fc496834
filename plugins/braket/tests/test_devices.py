"""Prices, limits and calibration: stored, overridden, and as the device reports them."""

import json

import numpy as np
import pytest
from braket.device_schema import standardized_gate_model_qpu_device_properties_v1 as by_qubit
from braket.device_schema import standardized_gate_model_qpu_device_properties_v3 as whole
from braket.devices import Devices
from hypothesis import given, settings
from hypothesis import strategies as st

from qlego_braket.backend import Braket
from qlego_braket.devices import CATALOGUE
from qlego_braket.program import MAX_ACTION_BYTES, action, rows_that_fit
from qlego_core import Circuit, Gate, Noise, QlegoError, QlegoWarning, Request, Slot
from qlego_core.remote import Job

pytestmark = pytest.mark.filterwarnings("ignore:.*reports no calibration")


def turns(qubits=1, layers=1):
    gates = (Gate("RY", (slot % qubits,), Slot(slot)) for slot in range(qubits * layers))
    return Circuit(qubits, tuple(gates))


def rows(count, shots=100):
    return Request(turns(), np.zeros((count, 1)), np.zeros(0), shots=shots)


def test_the_catalogue_has_every_gate_device_that_the_sdk_names():
    makers = (Devices.Amazon, Devices.AQT, Devices.IonQ, Devices.IQM, Devices.Rigetti)
    current = {arn.value for maker in makers for arn in maker if not arn.name.startswith("_")}
    assert {profile.arn for profile in CATALOGUE.values()} == current


@pytest.mark.parametrize(
    ("device", "jobs", "usd"),
    [
        ("cepheus", 3, 0.9 + 250_000 * 0.000425),
        ("GARNET", 3, 0.9 + 250_000 * 0.00145),
        ("arn:aws:braket:eu-north-1::device/qpu/iqm/Emerald", 3, 0.9 + 250_000 * 0.0016),
        ("Forte-1", 3, 0.9 + 250_000 * 0.08),
        ("ibex", 25, 7.5 + 250_000 * 0.0235),
        ("sv1", 250, 250 * 3 / 60 * 0.075),
    ],
)
def test_each_device_has_its_own_price_with_a_date(device, jobs, usd, aws):
    estimate = Braket(device=device).estimate(turns(), 1000, [250])
    assert (estimate.circuits, estimate.shots, estimate.jobs) == (250, 250_000, jobs)
    assert estimate.usd == pytest.approx(usd)
    assert "October 2026" in estimate.rates
    assert aws.calls == []


def test_prices_and_limits_can_be_overridden():
    backend = Braket(device="forte", usd_per_job=1, usd_per_shot=0.5, min_shots=1, shots_per_job=20)
    estimate = backend.estimate(turns(), 10, [5])
    assert (estimate.jobs, estimate.usd) == (3, 3 + 25)
    assert "as you set" in estimate.rates
    timed = Braket(device="dm1", seconds_per_job=30, usd_per_minute=2).estimate(turns(), 10, [5])
    assert (timed.qpu_seconds, timed.usd) == (150, 5)


def test_a_wide_simulation_is_forecast_in_hours_and_not_at_the_minimum():
    assert Braket(device="sv1").estimate(turns(34, 34), 10, [1]).qpu_seconds == 7200
    assert Braket(device="dm1").estimate(turns(17, 68), 10, [1]).qpu_seconds == 7200


def test_a_simulator_counts_its_real_time_against_the_cap(aws, authorised):
    aws.milliseconds = 60_000
    backend = authorised(rows(1), "sv1", cap=0.076)
    backend.run(rows(1))
    with pytest.raises(QlegoError, match=r"60.0 QPU seconds.*over .*max_usd.: 0.076}"):
        backend.run(rows(1, shots=101))
    assert len(aws.tasks) == 1


@settings(max_examples=8, derandomize=True, deadline=None, database=None)
@given(st.integers(1, 40), st.integers(0, 30), st.sampled_from(["garnet", "forte"]))
def test_the_rows_that_fit_do_fit(qubits, layers, device):
    profile = CATALOGUE[device]
    ring = tuple(Gate("CZ", (qubit - 1, qubit)) for qubit in range(1, qubits))
    circuit = Circuit(qubits, turns(qubits, layers).gates + ring)
    count = rows_that_fit(circuit, Noise(), profile.maker)
    longest = np.full((count, qubits * layers), -1.2345678901234567e-100)
    job = Job(circuit=circuit, basis="X" * qubits, angles=longest, shots=1, noise=Noise(), seed=1)
    assert 0.25 * MAX_ACTION_BYTES < len(action(job, profile)) <= MAX_ACTION_BYTES


def test_large_circuits_are_split_by_size():
    backend = Braket(device="cepheus")
    assert backend.estimate(turns(20, 19), 100, [100]).jobs == 1
    assert backend.estimate(turns(100, 30), 100, [100]).jobs == 2


@pytest.mark.parametrize(
    ("sets", "sizes"), [((4, 200_000), [4, 1]), ((100, 250), [2, 2, 1]), (None, [1] * 5)]
)
def test_lower_limits_that_the_device_reports_are_kept(sets, sizes, aws, authorised):
    aws.limits["Garnet"] = (20, [1, 20_000], sets)
    with pytest.warns(QlegoWarning, match="now reports"):
        backend = authorised(rows(5))
    assert backend.run(rows(5)).tolist() == [[1.0]] * 5
    assert [task["circuits"] for task in aws.tasks] == sizes


def test_a_higher_listed_price_cannot_break_the_cap(aws, authorised):
    cost = {"price": 0.5, "unit": "shot"}
    aws.capabilities = {"service": {"shotsRange": [1, 20_000], "deviceCost": cost}}
    with pytest.warns(QlegoWarning, match="usd_per_shot=0.5"):
        backend = authorised(rows(1), cap=1.0)
    with pytest.raises(QlegoError, match=r"\$50.30.*over .*max_usd.: 1}"):
        backend.run(rows(1))
    assert aws.tasks == []


def test_a_qpu_outside_the_catalogue_runs_by_its_arn(aws, authorised):
    aws.limits["One"] = (3, [1, 50_000], (100, 200_000))
    arn = "arn:aws:braket:eu-west-2::device/qpu/new/One"
    backend = authorised(rows(2), arn, usd_per_shot=0.01)
    assert backend.run(rows(2)).tolist() == [[1.0]] * 2
    assert backend.plan(rows(2)).executed_on == "quantum hardware on Amazon Braket: new/One"
    assert aws.tasks[0]["quantumTaskArn"].startswith("arn:aws:braket:eu-west-2:")
    assert backend.device().qubits == 3


def test_a_device_that_cannot_serve_is_named(aws, authorised):
    aws.described = {"deviceStatus": "OFFLINE"}
    with pytest.warns(QlegoWarning, match="Garnet is offline"):
        authorised(rows(1))
    aws.capabilities = {"action": {"braket.ir.ahs.program": {}}}
    with pytest.raises(QlegoError, match="runs no gate circuits"):
        authorised(rows(1))
    with pytest.raises(QlegoError, match=r"GetDevice.*Emerald not found"):
        authorised(rows(1), "emerald")


def fidelity(value, name="RANDOMIZED_BENCHMARKING", **more):
    return {"fidelity": value, "fidelityType": {"name": name}, **more}


def superconducting():
    """Three qubits and couplers, of which the second is the median."""
    time = {"value": 1e-5, "unit": "S"}
    qubits = {
        str(scale): {
            "T1": time,
            "T2": time,
            "oneQubitFidelity": [
                fidelity(1 - 0.001 * scale, "SIMULTANEOUS_RANDOMIZED_BENCHMARKING"),
                fidelity(0.005 * scale, "READOUT_ERROR_0_TO_1"),
                fidelity(0.015 * scale, "READOUT_ERROR_1_TO_0"),
                fidelity(1 - 0.01 * scale, "READOUT"),
            ],
        }
        for scale in (1, 2, 30)
    }
    couplers = {
        f"0-{scale}": {
            "twoQubitGateFidelity": [
                fidelity(1 - 0.004 * scale, gateName="CZ"),
                fidelity(1 - 0.01 * scale, gateName="Two_Qubit_Clifford"),
            ]
        }
        for scale in (1, 2, 30)
    }
    return by_qubit.StandardizedGateModelQpuDeviceProperties(
        oneQubitProperties=qubits, twoQubitProperties=couplers
    )


def ion_trap():
    return whole.StandardizedGateModelQpuDeviceProperties(
        singleQubitFidelity=[fidelity(0.998, unit="fraction")],
        twoQubitGateFidelity=[fidelity(0.992, unit="fraction")],
        readoutFidelity=[{"fidelity": 0.98, "unit": "fraction"}],
    )


@pytest.mark.parametrize(("properties", "bias"), [(superconducting, 0.01), (ion_trap, 0)])
def test_the_twin_of_a_qpu_has_its_median_errors(properties, bias, aws, authorised):
    aws.capabilities = {"standardized": json.loads(properties().json())}
    backend = authorised(rows(1), mitigation=True)
    twin = backend.twin_noise(turns(), Noise())
    found = (twin.depolarizing, twin.two_qubit, twin.readout, twin.readout_bias)
    assert found == pytest.approx((0.003, 0.01, 0.02, bias))
    measured = backend.measure(rows(1))
    assert (measured.raw, measured.mitigated) == (1, pytest.approx((1 - 2 * bias) / 0.96))


def test_a_qpu_with_no_calibration_says_so(authorised):
    with pytest.warns(QlegoWarning, match="twin has no noise"):
        authorised(rows(1))
    with pytest.raises(QlegoError, match="no readout error to undo"):
        authorised(rows(1), mitigation=True)
