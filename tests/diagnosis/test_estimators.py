"""Each estimator on a case whose answer is known."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from qlego_core.analysis.diagnosis import plateau, refits
from qlego_core.analysis.diagnosis.examination import Step, share_out
from qlego_core.analysis.diagnosis.shots import measure_shots, shots_needed
from qlego_core.features.extraction import Part
from qlego_core.runs.config import RunConfig
from qlego_core.runs.widths import at_widths
from qlego_core.training import theory
from qlego_core.training.assembly import assemble
from qlego_core.training.checkpoint import Checkpoint, Epoch
from qlego_core.training.model import weights_of
from qlego_core.training.objectives.classification import Classification
from qlego_core.training.spec import RunSpec
from qlego_core.training.surface import Surface


def model(head="vqc", qubits=4, layers=2, **flags):
    blocks = {"feature": "raw", "head": head, "qubits": qubits, "layers": layers}
    config = RunConfig.from_flags(blocks | {"batch_size": 32} | flags)
    return assemble(RunSpec(**dict(config)), Classification("ab", np.arange(2)))


def features(rows, columns):
    return torch.randn(rows, columns, generator=torch.Generator().manual_seed(0))


@given(st.integers(0, 999))
def test_a_quadratic_has_the_norms_of_its_matrix(seed):
    generator = torch.Generator().manual_seed(seed)
    matrix = torch.randn(5, 5, generator=generator, dtype=torch.float64)
    matrix, weights = matrix + matrix.T, torch.randn(3, 5, generator=generator, dtype=torch.float64)
    first, second = theory.derivative_norms(lambda w: w @ matrix, weights, generator)
    np.testing.assert_allclose(first, (weights @ matrix).norm(dim=1))
    np.testing.assert_allclose(second, torch.linalg.eigvalsh(matrix).abs().max().item(), rtol=1e-6)


def test_a_linear_head_at_zero_has_the_constants_of_logistic_regression():
    """With p = ½, the gradient's length is √(s/2) and the Hessian's norm s/2, for s = |x|² + 1."""
    assembly, x = model("linear"), features(16, 4).numpy()
    zero = {name: 0 * array for name, array in weights_of(assembly.model).items()}
    last = Epoch.model_construct(distance=0.25)
    trained = Checkpoint(0.1, zero, zero, zero, history=[last])
    found = theory.measure_constants(assembly, Part(x, np.arange(16) % 2, np.arange(16)), trained)
    size = (x**2).sum(axis=1) + 1
    assert found.lipschitz == pytest.approx(np.sqrt(np.mean(size / 2)), rel=1e-4)
    assert found.smoothness == pytest.approx(np.sqrt(np.mean((size / 2) ** 2)), rel=0.01)
    assert found.radius == 0.25


def test_the_rate_and_the_bounds_by_hand():
    constants = theory.Constants(lipschitz=3, smoothness=2, radius=2)  # so √(L² + β²R²) is 5
    assert constants.learning_rate(100) == pytest.approx(2 / 500)
    assert constants.theorem3_bound(100) == pytest.approx(8 + 10 / 10)
    assert constants.theorem4_bound(100, tau=0.5) == pytest.approx(8 + 10 / 100 + 0.004 * 10)


def test_rademacher_complexity_of_classes_from_one_function_to_all():
    start = torch.zeros(64)
    assert refits.rademacher(lambda w: 0 * w + 1, start, 64, seed=0)[0] == 0
    assert refits.rademacher(torch.sin, start, 64, seed=0)[0] == pytest.approx(1, abs=0.01)
    # The constants from -1 to 1 reach the mean of the signs.
    found = [
        refits.rademacher(lambda w: w.sin().expand(64), start[:1], 64, s)[0] for s in range(10)
    ]
    assert np.mean(found) == pytest.approx(math.sqrt(2 / math.pi / 64), rel=0.3)


def test_shot_error_and_tau_match_the_binomial_variance_and_the_readouts_shrinkage():
    surface, x = Surface(model(noise="readout=0.1")), features(400, 4)
    with torch.no_grad():
        noisy = surface.executor()(*surface.model.slots(x))
    found = measure_shots(surface, x, used=256)
    variance = (1 - noisy.square()).mean().item()
    for error in found.errors:
        assert error.measured == pytest.approx(math.sqrt(variance / error.shots), rel=0.06)
    assert found.bias == pytest.approx(theory.rms(noisy.norm(dim=1)) * 0.2 / 0.8, rel=1e-4)
    assert found.tau == pytest.approx(
        math.hypot(found.bias, math.sqrt(4 * variance / 256)), rel=0.05
    )


def test_the_shots_needed_keep_a_margins_sign_19_times_in_20():
    z = torch.tensor(np.random.default_rng(0).binomial(16, 0.55, (1, 20_000, 1)) / 8 - 1)
    needed = shots_needed(torch.tensor([[0.1, -0.1]]), torch.cat([z, -z], dim=2), 16)[1]
    shots = round(needed.item())
    assert stats.binom.sf(shots / 2, shots, 0.55) == pytest.approx(0.95, abs=0.01)


def test_the_shots_needed_hold_the_correlations_between_qubits():
    """With no rotations, a chain copies its first qubit to all. So they err as one."""
    surface = Surface(model(qubits=4, layers=1, options={"head.readout": "linear"}))
    with torch.no_grad():
        for weights in surface.model.head.parameters():
            weights.zero_()
        surface.model.readout = torch.nn.Linear(4, 2, bias=False)
        surface.model.readout.weight.copy_(torch.tensor([[1.0], [-1.0]]).expand(2, 4))
        x = torch.tensor([2.0, -30, -30, -30]).expand(40, 4)
        z = surface.executor()(*surface.model.slots(x))[0, 0].item()
    needed = measure_shots(surface, x, used=None).needed_for_half
    assert needed == pytest.approx(1.645**2 * (1 - z**2) / z**2, rel=0.1)


def test_one_qubit_has_the_gradient_variance_of_its_closed_form():
    """⟨Z⟩ = cos a cos b cos x - sin b sin x. Its squared slopes average to ½ at x = 0."""
    zero_angle = torch.full((600, 1), -30.0)
    assembly = model(qubits=1, layers=1, options={"head.readout": "linear"})
    assert plateau.gradient_variance(assembly, zero_angle, seed=0) == pytest.approx(0.5, rel=0.1)


@pytest.mark.parametrize(("entangler", "vanishes"), [("ring", True), ("chain", False)])
def test_the_rings_plateau_is_told_from_the_chain(entangler, vanishes):
    widths = at_widths(model(layers=6, options={"head.entangler": entangler}))
    variances = {a.spec.qubits: plateau.gradient_variance(a, features(16, 4), 0) for a in widths}
    assert plateau.variance_trend(variances, 16).plateau is vanishes


@given(st.lists(st.floats(1e-4, 2), min_size=1, max_size=6), st.integers(1, 100))
def test_a_plan_keeps_to_its_seconds(costs, seconds):
    steps = share_out([Step(str(n), cost, 8, 500) for n, cost in enumerate(costs)], seconds)
    assert sum(step.samples * step.seconds_each for step in steps) <= seconds + 1e-9
    assert all(step.samples == 0 or 8 <= step.samples <= 500 for step in steps)
