"""From shots to expectations, and readout mitigation."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qlego_core import Noise, Pauli, QlegoError
from qlego_core.conformance import reference
from qlego_core.conformance.probes import EVERY_GATE, request_for
from qlego_core.remote.mitigation import mitigate, readout_of, with_factors
from tests.remote.mock import Cloud, measure

BIASED = Noise(readout=(0.15, 0.02, 0.1), readout_bias=(0.12, -0.02, -0.08))


def test_observables_that_agree_on_every_qubit_share_their_shots():
    assert EVERY_GATE.bases() == {"ZZZ": [0, 1, 2], "YXZ": [3, 4, 5, 6]}


@given(st.lists(st.tuples(st.floats(0, 0.45), st.floats(0, 0.45)), min_size=3, max_size=3))
def test_mitigating_exact_values_undoes_any_readout_error(errors):
    up, down = np.array(errors).T
    noise = Noise(readout=tuple((down + up) / 2), readout_bias=tuple((down - up) / 2))
    request = request_for(EVERY_GATE, 2, None)
    read = replace(EVERY_GATE, observables=with_factors(EVERY_GATE.observables))
    measured = reference.expectations(replace(request, circuit=read, noise=noise))
    mitigated = mitigate(measured, EVERY_GATE.observables, readout_of(noise, 3))
    np.testing.assert_allclose(mitigated, reference.expectations(request), atol=1e-9)


def test_stored_shots_are_mitigated_by_the_calibration_of_their_day(tmp_path):
    cloud, request = Cloud(BIASED), request_for(EVERY_GATE, 2, 40_000)
    first = measure(cloud, tmp_path, request, mitigation=True)
    noisy = reference.expectations(replace(request, noise=BIASED))
    np.testing.assert_allclose(first.raw, noisy, atol=0.025)
    np.testing.assert_allclose(first.mitigated, reference.expectations(request), atol=0.04)
    cloud.noise = Noise()
    later = measure(cloud, tmp_path, request, mitigation=True)
    np.testing.assert_array_equal(later.mitigated, first.mitigated)


def test_what_cannot_be_mitigated_is_refused_before_it_is_paid_for(tmp_path):
    with pytest.raises(QlegoError, match="at most 10 qubits"):
        with_factors([Pauli(11 * "Z", tuple(range(11)))])
    cloud = Cloud(Noise(readout=0.5))
    with pytest.raises(QlegoError, match=r"0\.5 or more"):
        measure(cloud, tmp_path, request_for(EVERY_GATE, 1, 10), mitigation=True)
    assert cloud.jobs == []
