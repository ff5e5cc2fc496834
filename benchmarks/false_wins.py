"""How often `compare` calls `kernel` better than an SVM that, well tuned, is as good.

python benchmarks/false_wins.py

Each problem is generated, in two columns, at several finenesses. The yardstick is an RBF SVM with a
wide grid and 3-fold cross-validation. A win over the built-in SVM is false if `kernel` does not
also beat the yardstick.
"""

import warnings

import numpy as np
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from qlego_core import QlegoWarning, compare

SAMPLES, SEEDS, FINENESSES = 500, 5, (3, 5, 7)
BUILT_IN = "rbf svm, unprojected"
PROBLEMS = {
    "checkerboard": lambda x, k: np.floor(k * x).sum(axis=1) % 2 == 1,
    "stripes": lambda x, k: np.sin(np.pi * k * (x[:, 0] + x[:, 1])) > 0,
    "rings": lambda x, k: np.sin(2 * np.pi * k * np.hypot(*(x - 0.5).T)) > 0,
    "wave": lambda x, k: x[:, 1] > 0.5 + 0.4 * np.sin(2 * np.pi * k * x[:, 0]),
}


def main() -> None:
    grid = {"C": [1, 30, 1000], "gamma": [0.25, 1, 4, 16, 64]}
    yardstick = {"yardstick": make_pipeline(StandardScaler(), GridSearchCV(SVC(), grid, cv=3))}
    false = []
    for number, (name, label) in enumerate(PROBLEMS.items()):
        for k in FINENESSES:
            x = np.random.default_rng([number, k]).random((SAMPLES, 2))
            # One epoch, since the heads that are trained by descent play no part here.
            with warnings.catch_warnings(action="ignore", category=QlegoWarning):
                study = compare(
                    x, label(x, k), head="kernel", seeds=SEEDS, epochs=1, estimators=yardstick
                )
            means = study.cells.set_index("name")["mean"]
            wins = study.comparisons.set_index("b").verdict == "better"
            false.append(wins[BUILT_IN] and not wins["yardstick"])
            scores = "  ".join(
                f"{cell} {means[cell]:.3f}" for cell in ("kernel", BUILT_IN, *yardstick)
            )
            print(f"{name} {k}: {scores}{'  FALSE WIN' if false[-1] else ''}", flush=True)
    print(f"False wins: {sum(false)} of {len(false)}")


if __name__ == "__main__":
    main()
