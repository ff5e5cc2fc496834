"""How often `compare` calls a difference, in simulated studies whose truth is known.

python benchmarks/calibration.py [STUDIES]

Each study draws a new data set, and on each of ten seeds fits two nearest-mean classifiers, whose
trials go through `compare`'s own test. The two see the same signal through noise that is partly
their own, and each fit is jittered as a seed jitters a head. The first is right 90% of the time.
"""

import sys
from dataclasses import dataclass

import numpy as np
from scipy.stats import norm

from qlego_core.analysis.studies.evidence import Evidence, Pair, compare
from qlego_core.analysis.studies.trial import Record, Trial
from qlego_core.training.metrics import Scores

SEEDS, COLUMNS, ACCURACY, JITTER = 10, 8, 0.9, 0.05


@dataclass(frozen=True)
class Design:
    """`tested` of the `samples` are the test split. `shared` is the two models' common noise."""

    fixed_test: bool
    samples: int = 2000
    tested: int = 400
    shared: float = 0.8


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
    trials: dict[str, list[Trial]] = {name: [] for name in views}
    for seed in range(SEEDS):
        order = np.arange(len(y)) if design.fixed_test else random.permutation(len(y))
        test, train = np.split(order, [design.tested])
        for name, x in views.items():
            trials[name].append(fit_and_test(x, y, train, test, seed, random))
    evidence = Evidence("accuracy", trials, fixed_test=design.fixed_test)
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
        Design(True, tested=1000),
        Design(True, tested=1000, shared=0),
        Design(True),
        Design(True, shared=0),
    ):
        split = f"{'fixed' if design.fixed_test else 'resplit'}, {design.tested:,} of 2,000"
        null, power = (share_called(design, gap, studies) for gap in (0, 0.05))
        print(f"| {split} | {design.shared:.0%} | {null:.1%} | {power:.1%} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 500)
