"""`jit` beside the QNode that it is given."""

import copy
import math
import pickle
import time
import warnings
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pennylane as qml
import pytest
import torch
from pennylane import numpy as pnp

from qlego_core import QlegoError, QlegoWarning
from qlego_pennylane import TorchLayer, jit
from qlego_pennylane.bridge import freezing

DEVICE = qml.device("default.qubit")
SCALES = pnp.array([0.5, 1.5, 2.5], requires_grad=False)


def qnode(gates, measure=lambda: qml.expval(qml.Z(0) @ qml.X(2)), **settings):
    def circuit(w, x):
        gates(w, x)
        qml.StronglyEntanglingLayers(w.reshape(1, 3, 3), range(3))
        return measure()

    return qml.QNode(circuit, qml.device("default.qubit", wires=3), **settings)


def embedded(w, x):
    qml.AngleEmbedding(x, range(3))


def numbers(seed):
    generator = np.random.default_rng(seed)
    return generator.uniform(0.1, 0.9, 9), generator.uniform(0.1, 0.9, 3)


def total(results):
    leaves = qml.pytrees.flatten(results)[0]
    return sum((k + 1) * qml.math.sum(leaf * leaf) for k, leaf in enumerate(leaves))


def evaluated(circuit, library, w, x):
    """The results, and their gradient in the weights."""
    if library == "numpy":
        return circuit(w, x), 0
    if library == "torch":
        w, x = torch.tensor(w, requires_grad=True), torch.tensor(x)
        return (results := circuit(w, x)), torch.autograd.grad(total(results), w)[0]
    if library == "autograd":
        w, x = pnp.array(w), pnp.array(x, requires_grad=False)
        return circuit(w, x), qml.grad(lambda w: total(circuit(w, x)))(w)
    jax = pytest.importorskip("jax")
    with jax.experimental.enable_x64():
        w, x = jax.numpy.array(w), jax.numpy.array(x)
        return circuit(w, x), jax.jit(jax.grad(lambda w: total(circuit(w, x))))(w)


def assert_same(found, expected):
    (found, layout), (expected, other) = map(qml.pytrees.flatten, (found, expected))
    assert layout == other
    for a, b in zip(found, expected, strict=True):
        assert qml.math.shape(a) == qml.math.shape(b)
        np.testing.assert_allclose(*qml.math.unwrap([a, b]), atol=1e-9)


def assert_frozen(circuit, library):
    frozen = jit(circuit)
    with warnings.catch_warnings():
        warnings.simplefilter("error", QlegoWarning)
        evaluated(frozen, library, *numbers(0))
        found = evaluated(frozen, library, *numbers(1))
    assert_same(found, expected := evaluated(circuit, library, *numbers(1)))
    return found, expected


MEASUREMENTS = {
    "one": lambda: qml.expval(qml.Z(1)),
    "list": lambda: [qml.expval(qml.Z(0)), qml.var(qml.X(1))],
    "tuple": lambda: (qml.probs([2, 0]), qml.expval(2 * qml.Y(1) + qml.H(0))),
    "nested": lambda: {"a": [qml.probs(op=qml.X(0))], "b": qml.probs()},
}


@pytest.mark.parametrize("library", ["numpy", "autograd", "torch"])
@pytest.mark.parametrize("name", MEASUREMENTS)
def test_it_returns_what_the_qnode_would(name, library):
    pairs = assert_frozen(qnode(embedded, MEASUREMENTS[name]), library)
    found, expected = (qml.pytrees.flatten(results)[0] for results, _ in pairs)
    assert [(type(r), r.dtype) for r in found] == [(type(r), r.dtype) for r in expected]


def test_it_returns_lightnings_types_for_its_qnode():
    function = qnode(embedded, MEASUREMENTS["tuple"]).func
    circuit = qml.QNode(function, qml.device("lightning.qubit", wires=3))
    arguments = [torch.tensor(each) for each in numbers(0)]
    torch.testing.assert_close(jit(circuit)(*arguments), circuit(*arguments))


def test_it_runs_under_jax():
    assert_frozen(qnode(lambda w, x: embedded(w, qml.math.arcsin(x) * w[0])), "jax")


def in_place_on_a_number(w, x):
    for wire, angle in enumerate(x):
        angle = angle + 0
        angle *= 2
        qml.RY(angle, wire)


NUMPY_STYLES = {
    "functions": lambda w, x: embedded(w, np.arcsin(x) * pnp.cos(w[:3]) + np.pi / x.size),
    "an outside array": lambda w, x: embedded(w, SCALES * x + x[::-1] * SCALES[0]),
    "a list": lambda w, x: embedded(w, [x[2], x[0] ** 2, 0.3]),
    "a new array": lambda w, x: embedded(w, pnp.sin(pnp.array([w[0] * x[1], x[0], w[1]]))),
    "products": lambda w, x: embedded(w, pnp.dot(w.reshape(3, 3), x) / np.linalg.norm(x)),
    "math": lambda w, x: qml.RX(math.atan(x[0]), 0),
    "rearranging": lambda w, x: embedded(
        w, np.repeat(np.split(x, 3)[1], 3) / np.max(x) + np.std(x)
    ),
    "a state made by gates": lambda w, x: qml.adjoint(qml.StatePrep)(
        x[:2] - 0.5, 0, normalize=True
    ),
    "a float": lambda w, x: qml.RX(float(x[0]) * w[0], 0),
    "a plain array": lambda w, x: embedded(w, np.array([x[0] * 2, x[1], 0.5])),
    "a whole number": lambda w, x: qml.X(int(3 * x[0])) if x[1] else None,
    "a copy": lambda w, x: embedded(w, x.astype(float).copy()),
    "items": lambda w, x: [qml.RX(x[0].item(), 0), qml.RY(x.tolist()[1], 1)],
    "bits": lambda w, x: qml.BasisState(1 * (x > 0.5), range(3)),
    "amplitudes": lambda w, x: qml.AmplitudeEmbedding(x, range(3), pad_with=0.1),
    "an inverse": lambda w, x: qml.adjoint(qml.IQPEmbedding)(x, range(3)),
    "a branch": lambda w, x: qml.X(0) if x[1] > 0.5 else qml.H(0),
    "a number changed in place": in_place_on_a_number,
}


@pytest.mark.parametrize("name", NUMPY_STYLES)
def test_code_for_numpy_is_frozen(name):
    assert_frozen(qnode(NUMPY_STYLES[name]), "autograd")


def test_a_wire_may_come_from_an_array():
    assert_frozen(qnode(lambda w, x: qml.X(np.sum(1 * (x > 0.5)) % 3)), "numpy")


def test_an_observable_may_be_an_argument():
    @qml.qnode(qml.device("default.qubit"))
    def circuit(w, x):
        qml.Rot(*w[:3], 0)
        return qml.expval(qml.Hermitian(qml.math.outer(x[:2], x[:2]), 0))

    assert_frozen(circuit, "autograd")


@pytest.mark.parametrize("rows", [(), (2,)])
def test_amplitudes_and_coefficients_have_their_gradients(rows):
    @qml.qnode(qml.device("default.qubit"))
    def circuit(w, x):
        qml.StatePrep(torch.stack([w[:2] * x[0], w[2:4]]) if rows else w[:2], 0)
        qml.Rot(*w[3:6], 1)
        qml.CRX(x[0], [0, 1])
        return qml.probs(op=qml.X(0)), qml.expval(w[6] * qml.Y(1) + w[7] * qml.Z(0)), qml.probs(1)

    assert_frozen(circuit, "torch")


@dataclass
class Settings:
    gate: str = "RX"


def test_it_takes_any_signature_and_traces_again_for_all_but_arrays_and_floats():
    calls = []

    @qml.qnode(qml.device("default.qubit"))
    def circuit(angles, *more, wire=0, settings, observable=None):
        calls.append(1)
        getattr(qml, settings.gate)(angles["a"][0] + angles["b"] * sum(more), wire)
        return qml.expval(observable or qml.Z(0))

    frozen, settings = jit(circuit), Settings()

    def traces(*args, **kwargs):
        calls.clear()
        found, count = frozen(*args, settings=settings, **kwargs), len(calls)
        assert found == pytest.approx(circuit(*args, settings=settings, **kwargs))
        return count > 1

    assert traces({"a": [0.1], "b": np.array(0.2)}, 0.3, 0.4)
    assert not traces(angles := {"a": [0.5], "b": np.array(0.6)}, 0.7, 0.8)
    assert traces(angles, 0.7, 0.8, wire=1)
    assert traces(angles, 0.7, 2)
    assert traces(angles, 0.7, 2, observable=qml.Y(0))
    assert traces(angles, 0.7, 2, observable=qml.X(0))
    settings.gate = "RZ"
    assert traces(angles, 0.7, 0.8)


def test_autograd_may_follow_a_list_or_a_dict_whole():
    @qml.qnode(qml.device("default.qubit"))
    def circuit(angles):
        qml.RX(angles["a"][0] * angles["a"][1][0], 0)
        return qml.expval(qml.Z(0))

    angles = {"a": [0.3, np.array([2.0])]}
    assert_same(*(qml.grad(each, argnums=0)(angles) for each in (jit(circuit), circuit)))


@pytest.mark.filterwarnings("ignore:jit can't freeze")
def test_whole_numbers_stay_exact():
    @jit
    @qml.qnode(qml.device("default.qubit"))
    def circuit(w, keys):
        qml.RX(w * (keys[0] % 2 + (keys[1] * 3) % 2), 0)
        return qml.expval(qml.Z(0))

    for keys, odd in ([2**24 + 1, 2], 1), ([2**24 + 2, 2**60], 0), ([2**60 + 1, 2**24 + 1], 2):
        assert circuit(torch.tensor(1.0), torch.tensor(keys)) == pytest.approx(math.cos(odd), 1e-6)


@pytest.mark.parametrize("kind", [qml.AdamOptimizer, qml.QNGOptimizer, qml.SPSAOptimizer])
def test_pennylanes_optimisers_take_it(kind):
    @qml.qnode(qml.device("default.qubit", wires=2))
    def circuit(w):
        qml.RY(w[0], 0)
        qml.RX(w[1], 0)
        return qml.expval(qml.Z(0))

    def trained(cost):
        np.random.seed(0)
        optimiser, w = kind(3) if kind is qml.SPSAOptimizer else kind(), pnp.array([0.3, 0.9])
        for _ in range(3):
            w, value = optimiser.step_and_cost(cost, w)
        return w, value

    assert_same(trained(jit(circuit)), trained(circuit))


def test_it_serves_as_a_kernel():
    @qml.qnode(qml.device("default.qubit"))
    def overlap(a, b, w):
        qml.AngleEmbedding(a * w, range(2))
        qml.adjoint(qml.AngleEmbedding)(b * w, range(2))
        return qml.probs()

    def slope(circuit):
        x, y = pnp.array([[0.1, 0.5], [0.9, 0.2], [0.4, 1.4]], requires_grad=False), [1, -1, 1]
        alignment = qml.kernels.target_alignment
        return qml.grad(lambda w: alignment(x, y, lambda a, b: circuit(a, b, w)[0]))(pnp.ones(2))

    assert_same(slope(jit(overlap)), slope(overlap))


def test_it_has_second_derivatives():
    circuit, (w, x) = qnode(lambda w, x: embedded(w, x * w[0] ** 2)), numbers(0)
    hessian = torch.autograd.functional.hessian
    expected = hessian(lambda w: circuit(w, torch.tensor(x)), torch.tensor(w))
    frozen = jit(circuit)
    assert_same(hessian(lambda w: frozen(w, torch.tensor(x)), torch.tensor(w)), expected)
    slope = qml.grad(lambda w: frozen(w, x))
    assert_same(qml.grad(lambda w: slope(w)[0])(pnp.array(w)), expected[0])
    scaled = qml.grad(lambda s: qml.grad(lambda w: s * frozen(w, x))(pnp.array(w))[0])
    assert_same(scaled(pnp.array(2.0)), slope(pnp.array(w))[0])


def test_a_trainable_tensor_from_outside_is_read_at_every_call():
    weight = torch.nn.Parameter(torch.tensor(0.3))

    @jit
    @qml.qnode(qml.device("default.qubit"))
    def circuit():
        qml.RX(weight, 0)
        return qml.expval(qml.Z(0))

    for _ in range(3):
        weight.data += 1
        assert torch.autograd.grad(circuit(), weight)[0].item() == pytest.approx(
            -weight.sin().item()
        )


@pytest.mark.parametrize("library", ["autograd", "torch"])
def test_a_differentiated_value_from_outside_keeps_its_gradient(library):
    held = [0.5]

    @qml.qnode(qml.device("default.qubit"))
    def circuit(x):
        qml.RX(held[0] * x[0], 0)
        return qml.expval(qml.Z(0))

    def model(circuit):
        return lambda w, x: (held.__setitem__(0, w[0] ** 2), circuit(x))[1]

    frozen = model(jit(circuit))
    with pytest.warns(QlegoWarning, match="none of its arguments|traced arrays"):
        found = evaluated(frozen, library, *numbers(0))
    assert_same(found, evaluated(model(circuit), library, *numbers(0)))


class Clipped(torch.autograd.Function):
    forward = staticmethod(lambda context, values: values.clone())
    backward = staticmethod(lambda context, slopes: slopes.clamp(-5, 5))


# Each does on a stand-in what it does on a real array, if both are zero.
HIDDEN_BY_ZEROS = {
    "NumPy's std": ("autograd", lambda w, x: x.std()),
    "NumPy's repeat": ("autograd", lambda w, x: x.repeat(2)[1]),
    "half precision": ("torch", lambda w, x: x.half()[0].double()),
    "data": ("torch", lambda w, x: w.data[0] * w[1] * (x[0] > 0.1)),
    "a backward of its own": ("torch", lambda w, x: 100 * Clipped.apply(w)[0]),
}


@pytest.mark.filterwarnings("ignore:jit can't freeze")
@pytest.mark.parametrize("name", HIDDEN_BY_ZEROS)
def test_a_first_call_on_zeros_hides_nothing(name):
    library, angle = HIDDEN_BY_ZEROS[name]
    frozen = jit(circuit := qnode(lambda w, x: qml.RX(angle(w, x), 0)))
    evaluated(frozen, library, np.zeros(9), np.zeros(3))
    assert_same(*(evaluated(each, library, *numbers(0)) for each in (frozen, circuit)))


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.tensor(0.3))
        self.circuit = jit(qml.QNode(self.gates, qml.device("default.qubit")))

    def gates(self):
        qml.RX(self.weight, 0)
        return qml.expval(qml.Z(0))

    def forward(self):
        return self.circuit()


@pytest.mark.filterwarnings("ignore:jit can't freeze")
def test_a_parameter_that_is_replaced_is_followed_at_once():
    model, other = Model(), torch.tensor(1.0)
    for _ in range(5):
        model()
    slopes = torch.func.grad(lambda p: torch.func.functional_call(model, p))({"weight": other})
    assert slopes["weight"] == pytest.approx(-math.sin(1))
    for _ in range(5):
        model()
    model.weight = torch.nn.Parameter(other)
    model().backward()
    assert model.weight.grad == pytest.approx(-math.sin(1))


def test_a_tensor_that_becomes_trainable_gets_its_gradient():
    model = Model()
    del model.weight
    model.weight = torch.tensor(1.0)
    for _ in range(5):
        model()
    model.weight.requires_grad_()
    model().backward()
    assert model.weight.grad == pytest.approx(-math.sin(1))


def test_an_arrays_labels_and_mask_count():
    circuit = qml.QNode(lambda row: layer_function(np.ones(1), row[0] + row.sum()), DEVICE)
    rows = [pd.Series([0.1, 0.5], labels) for labels in ([0, 1], [1, 0])]
    rows += [np.ma.array([1.0, 2.0], mask=[0, hidden]) for hidden in (0, 0, 1)]
    assert_same([*map(jit(circuit), rows)], [*map(circuit, rows)])


def test_a_trace_made_without_gradients_is_not_used_with_them():
    model, raw = Model(), torch.tensor(0.5, requires_grad=True)
    del model.weight
    with torch.no_grad():
        model.weight = 2 * raw
        model()
    model.weight = 2 * raw
    with pytest.warns(QlegoWarning, match="none of its arguments"):
        model().backward()
    assert raw.grad == pytest.approx(-2 * math.sin(1))


def test_the_guard_checks_after_a_pause(monkeypatch):
    held = [1.0]
    frozen = jit(qnode(lambda w, x: embedded(w, held[0] * x)))
    for _ in range(5):
        frozen(*numbers(0))
    held[0] = 2.0
    monkeypatch.setattr(freezing, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + 2))
    with pytest.raises(QlegoError, match="no longer does what jit traced"):
        frozen(*numbers(0))


def test_the_guard_goes_on_checking(monkeypatch):
    monkeypatch.setattr(freezing, "_PAUSE_SECONDS", math.inf)
    held, calls = [1.0], []
    frozen = jit(qnode(lambda w, x: (calls.append(1), embedded(w, held[0] * x))))
    results = [frozen(*numbers(0)) for _ in range(300)]
    assert len(calls) < 15
    held[0] = 1.001
    assert frozen(*numbers(0)) == results[0]
    with pytest.raises(QlegoError, match="no longer does what jit traced"):
        [frozen(*numbers(0)) for _ in range(128)]


@pytest.mark.parametrize(
    ("circuit", "cause"),
    [
        (qnode(lambda w, x: qml.RX(math.erf(x[0]), 0)), "Python number"),
        (qnode(lambda w, x: qml.RX(x[0] * isinstance(x, np.ndarray), 0)), "other gates"),
        (qnode(embedded, qml.state), "its own device"),
        (
            qml.QNode(
                lambda w, x: (qml.TRX(x[0], 0), qml.probs(0))[1], qml.device("default.qutrit", 1)
            ),
            "isn't for qubits",
        ),
        (qnode(lambda w, x: (qml.H(0), qml.Projector([1], 0))), "postselection"),
        (qml.transforms.split_non_commuting(qnode(embedded, MEASUREMENTS["tuple"])), "combines"),
    ],
)
def test_what_cannot_be_frozen_is_right_and_warns_once(circuit, cause):
    frozen = jit(circuit)
    with pytest.warns(QlegoWarning, match=cause) as caught:
        found = [frozen(*numbers(seed)) for seed in range(4)]
    assert [warning.category for warning in caught].count(QlegoWarning) == 1
    assert_same(found, [circuit(*numbers(seed)) for seed in range(4)])


def test_a_qnode_that_is_made_for_each_call_is_right_and_warns_once():
    def circuit(angle):
        qml.RX(angle, 0)
        return qml.expval(qml.Z(0))

    with pytest.warns(QlegoWarning, match="made anew") as caught:
        found = [jit(qml.QNode(circuit, DEVICE))(float(k)) for k in range(70)]
    assert len(caught) == 1
    assert found == pytest.approx(np.cos(range(70)))


def test_it_takes_noise_and_shots_and_ignores_diff_method():
    def circuit(angle):
        qml.RX(angle, 0)
        return qml.expval(qml.Z(0))

    plain, angle = qml.QNode(circuit, qml.device("default.qubit", seed=0)), pnp.array(1.0)
    assert jit(plain, noise="readout=0.1")(angle) == pytest.approx(0.8 * np.cos(1))
    assert qml.grad(jit(plain.update(diff_method="spsa")))(angle) == pytest.approx(-np.sin(1), 1e-9)
    for sampled in jit(shots=400)(plain), qml.set_shots(jit(plain), 400):
        assert 0 < abs(sampled(angle) - np.cos(1)) < 5 / 400**0.5
        assert 1e-6 < abs(qml.grad(sampled)(angle) + np.sin(1)) < 5 / 400**0.5


def test_it_gives_samples_and_counts():
    for measure in qml.sample, qml.counts:
        circuit = qml.QNode(
            lambda a, m=measure: (qml.RX(a, 1), m())[1],
            qml.device("default.qubit", wires=2),
            shots=5,
        )
        frozen = jit(circuit)
        for angle in 0.0, np.pi:
            np.testing.assert_equal(frozen(angle), circuit(angle))


def layer_function(inputs, weights):
    qml.RX(inputs[..., 0] * weights, 0)
    return qml.expval(qml.Z(0))


def test_it_is_still_a_qnode():
    circuit = qml.QNode(layer_function, qml.device("default.qubit"))
    frozen, x = jit(circuit, noise="readout=0.1"), torch.ones(2, 1)
    assert qml.draw(frozen)(x[0], 1.0) == qml.draw(circuit)(x[0], 1.0)
    marked = qml.QNode(lambda: (qml.Snapshot("a"), qml.expval(qml.Z(0)))[1], DEVICE)
    assert "a" in qml.snapshots(jit(marked))()
    copies = copy.deepcopy(frozen), pickle.loads(pickle.dumps(frozen)), frozen.update(max_diff=2)
    for other in frozen, *copies:
        for kind in TorchLayer, qml.qnn.TorchLayer:
            layer = kind(other, {"weights": 1})
            torch.testing.assert_close(layer(x), 0.8 * layer.weights.cos().expand(2))
    with pytest.raises(QlegoError, match="not to both"):
        TorchLayer(frozen, {"weights": 1}, shots=10)
    with pytest.raises(QlegoError, match="Write @jit above"):
        jit(layer_function)


@pytest.mark.parametrize("library", ["numpy", "autograd", "torch", "jax"])
def test_it_draws_and_exports_its_circuit(library):
    circuit = qnode(embedded, MEASUREMENTS["one"], interface="jax" if library == "jax" else "auto")
    frozen, (w, x) = jit(circuit), numbers(0)
    with pytest.raises(QlegoError, match="Give the arguments"):
        frozen.draw()
    arrays = {"numpy": np, "autograd": pnp, "torch": torch}.get(library)
    arrays = arrays or pytest.importorskip("jax").numpy
    frozen(arrays.asarray(w), arrays.asarray(x))
    assert frozen.draw() == frozen.draw(w, x)
    assert frozen.draw().count("RX") == 3
    assert f"rx({x[0]:.5f}"[:-1] in frozen.qasm()


@pytest.mark.parametrize("wrap", [lambda q: q, jit], ids=["called", "jit"])
@pytest.mark.parametrize("embedding", [qml.AngleEmbedding, qml.AmplitudeEmbedding])
def test_a_layer_draws_itself_before_its_first_call(embedding, wrap):
    @qml.qnode(qml.device("default.qubit", wires=2))
    def circuit(inputs, weights):
        embedding(inputs, range(2))
        qml.CRY(weights, [0, 1])
        return qml.expval(qml.Z(1))

    layer = TorchLayer(wrap(circuit), {"weights": ()})
    before = layer.draw()
    layer(torch.full((5, 2 if embedding is qml.AngleEmbedding else 4), 0.5))
    assert "RY" in before
    assert layer.draw() == before
