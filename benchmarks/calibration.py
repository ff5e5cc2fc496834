"""How often `compare` calls a difference, in simulated studies whose truth is known.

python benchmarks/calibration.py [STUDIES]
python benchmarks/calibration.py --whole [STUDIES]
python benchmarks/calibration.py --own [STUDIES]
python benchmarks/calibration.py --walks [STUDIES]

Each study draws a new data set, and on each of ten seeds fits two nearest-mean classifiers, whose
trials go through `compare`'s own test. The two see the same signal through noise that is partly
their own, and each fit is jittered as a seed jitters a head. The first is right 90% of the time.

With --whole, each study is `compare` itself on five seeds, with every control, the ablation and
their tuning. Its table's labels have nothing to do with the features, so every finding is false.
With --own it is the same, for a torch model with a PennyLane layer as the head.

With --walks, each study is a table of 400 days of autoregressions or random walks, which qlego
splits as `compare` does. Two ridge regressions, on two columns each, are equally good unless a
gap is added.
"""

import argparse
import warnings
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.signal import lfilter
from scipy.stats import binomtest, bootstrap, norm
from torch import nn

import qlego_core
from qlego_core.analysis.studies.evidence import Evidence, Pair, compare
from qlego_core.analysis.studies.trial import Record, Trial
from qlego_core.data.reading import from_arrays
from qlego_core.data.splitting import rolling_places
from qlego_core.data.timing import time_order
from qlego_core.training.metrics import Scores

SEEDS, COLUMNS, ACCURACY, JITTER, GROUP_SHIFT = 10, 8, 0.9, 0.05, 0.3


@dataclass(frozen=True)
class Design:
    """`tested` of the `samples` are the test split. `shared` is the two models' common noise.

    With `groups`, each is left out in turn, and shifts what each model sees in its own way.
    `trained` is the size that training is cut to.
    """

    fixed_test: bool
    samples: int = 2000
    tested: int = 400
    shared: float = 0.8
    groups: int = 0
    trained: int | None = None


def fit_and_test(x, y, train, test, seed, random) -> Trial:
    means = [x[train][y[train] == label].mean(axis=0) for label in (0, 1)]
    direction = (means[1] - means[0]) / np.linalg.norm(means[1] - means[0])
    margin = (x[test] - sum(means) / 2) @ (direction + JITTER * random.standard_normal(COLUMNS))
    record = Record(
        executed_on="numpy",
        classical_parameters=COLUMNS,
        test=Scores(accuracy=np.mean((margin > 0) == y[test])),
        seed=seed,
        fitted=len(train),
        feature_origin="simulated",
        frozen_parameters=0,
    )
    return Trial(record, np.stack([-margin, margin], axis=1), y[test])


def calls_a_difference(design: Design, gap: float, random: np.random.Generator) -> bool:
    y = np.arange(design.samples) % 2
    common, *own = random.standard_normal((3, design.samples, COLUMNS))
    views = {}
    for name, accuracy, noise in zip("ab", (ACCURACY, ACCURACY - gap), own, strict=True):
        views[name] = design.shared**0.5 * common + (1 - design.shared) ** 0.5 * noise
        views[name][:, 0] += (2 * y - 1) * norm.ppf(accuracy)
        if design.groups:
            shifts = GROUP_SHIFT * random.standard_normal((design.groups, COLUMNS))
            views[name] += shifts.repeat(design.tested, axis=0)
    trials: dict[str, list[Trial]] = {name: [] for name in views}
    for seed in range(design.groups or SEEDS):
        order = np.roll(np.arange(len(y)), -seed * design.tested if design.groups else 0)
        if not (design.fixed_test or design.groups):
            order = random.permutation(len(y))
        test, train = np.split(order, [design.tested])
        train = np.sort(train)[:: len(train) // design.trained] if design.trained else train
        for name, x in views.items():
            trials[name].append(fit_and_test(x, y, train, test, seed, random))
    pool = design.samples - design.tested
    evidence = Evidence("accuracy", trials, fixed_test=design.fixed_test, pool=pool)
    return compare([Pair(evidence, "a", "b")])[0].significant


def share_called(design: Design, gap: float, studies: int) -> float:
    random = np.random.default_rng(0)
    return float(np.mean([calls_a_difference(design, gap, random) for _ in range(studies)]))


def main(studies: int) -> None:
    print("| Test split | Shared noise | Called under the null | Found, with a 5-point gap |")
    print("|---" * 4 + "|")
    for design in (
        Design(False),
        Design(False, shared=0),
        Design(False, trained=40),
        Design(False, groups=5),
        Design(True, tested=1000),
        Design(True, tested=1000, shared=0),
        Design(True),
        Design(True, shared=0),
    ):
        kind = "fixed" if design.fixed_test else "a group" if design.groups else "resplit"
        split = f"{kind}, {design.tested:,} of 2,000"
        split += f", trained on {design.trained}" if design.trained else ""
        null, power = (share_called(design, gap, studies) for gap in (0, 0.05))
        print(f"| {split} | {design.shared:.0%} | {null:.1%} | {power:.1%} |", flush=True)


@cache
def own_circuit():
    import pennylane as qml

    from qlego_pennylane import jit

    @jit
    @qml.qnode(qml.device("default.qubit", wires=2))
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, wires=range(2))
        qml.StronglyEntanglingLayers(weights, wires=range(2))
        return [qml.expval(qml.Z(wire)) for wire in range(2)]

    return circuit


def hybrid(features: int, outputs: int) -> nn.Module:
    from qlego_pennylane import TorchLayer

    layer = TorchLayer(own_circuit(), {"weights": (1, 2, 3)})
    return nn.Sequential(nn.Linear(features, 2), layer, nn.Linear(2, outputs))


def whole_study(number: int, model: dict) -> tuple[bool, float]:
    """Whether it calls any difference, and the share of its p-values under 0.05 before Holm."""
    random = np.random.default_rng(number)
    x, y = random.standard_normal((100, 4)), np.arange(100) % 2
    small = {**model, "epochs": 3, "batch_size": 32, "lr": 0.05}
    with warnings.catch_warnings(action="ignore", category=qlego_core.QlegoWarning):
        results = qlego_core.compare(x, y, **small, seeds=5).results
    tests = {(c["a"], c["b"]): c for c in results["comparisons"] + results["ablations"]}.values()
    return any(c["significant"] for c in tests), float(np.mean([c["p"] < 0.05 for c in tests]))


def whole(studies: int, model: dict) -> None:
    """A line every ten studies. Those of one study are related, so its comparisons count as one."""
    found = []
    for done in range(1, studies + 1):
        found.append(whole_study(done, model))
        if done % 10 == 0 or done == studies > 1:
            called, shares = np.array(found).T
            low, high = binomtest(int(called.sum()), done).proportion_ci(method="wilson")
            each = bootstrap([shares], np.mean, method="percentile", rng=0).confidence_interval
            print(
                f"{called.sum():.0f} of {done} studies called a difference ({low:.1%} to "
                f"{high:.1%}). Before Holm, {shares.mean():.1%} of comparisons had p under 0.05 "
                f"({each.low:.1%} to {each.high:.1%}).",
                flush=True,
            )


def rmse_trial(predicted, y, seed: int, fitted: int) -> Trial:
    record = Record(
        executed_on="numpy",
        classical_parameters=2,
        test=Scores(rmse=np.sqrt(np.mean((predicted - y) ** 2))),
        seed=seed,
        fitted=fitted,
        feature_origin="simulated",
        frozen_parameters=0,
    )
    return Trial(record, predicted, y)


def walk_study(memory: float, gap: float, seeds: int, random: np.random.Generator) -> list[bool]:
    """Whether drift is found, a difference is called with and without allowing for time, and the
    first model is called better than the last known value."""
    z = lfilter([1], [1, -memory], random.standard_normal((400, 5)), axis=0)
    y = z[:, 4] + gap * z[:, 0]
    corpus = from_arrays(z[:, :4], y, task="regression", time=np.arange(400))
    trials: dict[str, list[Trial]] = {"a": [], "b": [], "last": []}
    for seed, place in enumerate(rolling_places(corpus)[:seeds]):
        train, validation, test = (np.flatnonzero(place == part) for part in range(3))
        predicted = {"last": y[test - 1]}
        for name, x in (("a", z[:, :2]), ("b", z[:, 2:4])):
            x = (x - x[train].mean(axis=0)) / x[train].std(axis=0)
            weights = np.linalg.solve(x[train].T @ x[train] + np.eye(2), x[train].T @ y[train])
            predicted[name] = x[test] @ weights + y[train].mean()
        for name, values in predicted.items():
            trials[name].append(rmse_trial(values, y[test], seed, len(train) + len(validation)))
    rolling, plain = (Evidence("rmse", trials, fixed_test=False, periods=n) for n in (10, 0))
    pairs = Pair(rolling, "a", "b"), Pair(plain, "a", "b"), Pair(rolling, "a", "last")
    timed, untimed, last = (compare([pair])[0] for pair in pairs)
    drifts = time_order(replace(corpus, time_column=None)) is not None
    return [drifts, timed.significant, untimed.significant, last.verdict == "better"]


def walks(studies: int) -> None:
    print("| Memory | Gap | Seeds | Drift found | Called | Ignoring time | Beats the last value |")
    print("|---" * 7 + "|")
    for design in ((1, 0, 10), (1, 0, 5), (0.9, 0, 10), (0, 0, 10), (0.5, 0.6, 10)):
        random = np.random.default_rng(0)
        shares = np.mean([walk_study(*design, random) for _ in range(studies)], axis=0)
        print("|", " | ".join([*map(str, design), *(f"{s:.1%}" for s in shares)]), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", type=int, nargs="?", default=500)
    parser.add_argument("--whole", action="store_true")
    parser.add_argument("--own", action="store_true")
    parser.add_argument("--walks", action="store_true")
    arguments = parser.parse_args()
    if arguments.whole or arguments.own:
        vqc = {"head": "vqc", "qubits": 2, "layers": 1}
        whole(arguments.studies, {"head": hybrid} if arguments.own else vqc)
    else:
        (walks if arguments.walks else main)(arguments.studies)
