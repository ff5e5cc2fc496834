"""The heads on public data, beside the published figures.

python benchmarks/scoreboard.py [ROW...] [--validate] [--only REGEX] [--set NAME=VALUE]

Each result is printed and added to the record as it comes, and is not computed again. Delete the
record after changing a head. With --validate the training rows are scored in folds, and no test
row is, which is the way to try a change.

For regression, `auto` picks the head on the first split's training rows, and the other splits get
that head. With `--set head=auto` each split picks its own, which takes several times as long.
"""

import argparse
import csv
import json
import re
import resource
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from commands import PUBLIC
from sklearn.datasets import make_classification
from sklearn.linear_model import RidgeCV
from sklearn.metrics import accuracy_score, root_mean_squared_error
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from qlego_core import LegoClassifier, LegoRegressor

# A name, then the training and the test rows, whose last column is the label.
Sets = Iterator[tuple[str, np.ndarray, np.ndarray]]


def benchmark_sets(public: Path) -> Sets:
    with np.load(public / "qml-benchmarks/sets.npz") as arrays:
        for name in dict.fromkeys(key.rpartition("/")[0] for key in arrays):
            yield name, arrays[f"{name}/train"], arrays[f"{name}/test"]


def mnist(public: Path) -> Sets:
    files = (np.load(public / f"mnist-3-5/{split}.npz") for split in ("train", "test"))
    yield "mnist", *(np.column_stack([file["x"], file["y"]]) for file in files)


def generated(public: Path) -> Sets:
    x, y = make_classification(60_000, 20, n_informative=10, random_state=0)
    yield "generated", *np.split(np.column_stack([x, y]), [50_000])


def standard_splits(name: str, public: Path) -> Sets:
    table = np.loadtxt(public / f"regression/{name}.csv", delimiter=",", skiprows=1)
    tests = json.loads((public / f"regression/{name}_test_rows.json").read_text())
    for number, rows in enumerate(tests):
        yield f"{name}-{number}", np.delete(table, rows, axis=0), table[rows]


@dataclass(frozen=True)
class Row:
    sets: Callable[[Path], Sets]
    settings: dict
    target: str
    regression: bool = False


ROWS = {
    "kernel": Row(benchmark_sets, {"head": "kernel"}, "0.880"),
    "dressed": Row(benchmark_sets, {"head": "dressed", "tune": 20}, "0.860"),
    "vqc": Row(benchmark_sets, {"head": "vqc"}, "0.79"),
    "auto": Row(benchmark_sets, {"head": "auto"}, "past 0.889"),
    "mnist": Row(mnist, {"head": "auto"}, "0.974"),
    "large": Row(generated, {"head": "kernel"}, "2 minutes and 2 GB"),
    "concrete": Row(partial(standard_splits, "concrete"), {"head": "auto"}, "4.82", True),
    "energy": Row(partial(standard_splits, "energy"), {"head": "auto"}, "0.50", True),
}


def measure(row: Row, changes: dict, train: np.ndarray, test: np.ndarray) -> dict:
    model = (LegoRegressor if row.regression else LegoClassifier)()
    model.set_params(**row.settings | changes)
    metric = root_mean_squared_error if row.regression else accuracy_score

    def score(estimator) -> float:
        estimator.fit(train[:, :-1], train[:, -1])
        return float(metric(test[:, -1], estimator.predict(test[:, :-1])))

    start = time.process_time()
    result = {"score": score(model), "cpu": time.process_time() - start, "won": model.best_params_}
    if row.regression:
        result["ridge"] = score(make_pipeline(StandardScaler(), RidgeCV(np.logspace(-4, 3, 15))))
    return result | {"gigabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9}


def cases(row: Row, args: argparse.Namespace) -> Sets:
    for name, train, test in row.sets(args.public):
        if not re.search(args.only, name):
            continue
        if not args.validate:
            yield name, train, test
        folds = KFold(5, shuffle=True, random_state=0).split(train)
        for number, (rest, fold) in enumerate(islice(folds, args.validate)):
            yield f"{name}/fold-{number}", train[rest], train[fold]


def results_of(title: str, args: argparse.Namespace) -> dict[str, dict]:
    changes = {name.replace(".", "__"): value for name, value in args.set}
    results = {}
    for name, train, test in cases(ROWS[title], args):
        key = [title, name, changes]
        kept = map(json.loads, args.record.read_text().splitlines())
        if not (result := next((line for line in kept if line["key"] == key), None)):
            result = {"key": key, **measure(ROWS[title], changes, train, test)}
            with args.record.open("a") as record:
                print(json.dumps(result), file=record)
        won = result["won"] or ""
        print(f"  {name}: {result['score']:.4f}, {result['cpu']:.1f} CPU-s {won}", flush=True)
        results[name] = result
        if won and ROWS[title].regression and "head" not in changes:
            changes = {name.replace(".", "__"): value for name, value in won.items()} | changes
    return results


def summarise(title: str, results: list[dict], *, validated: bool) -> None:
    row, scores = ROWS[title], np.array([result["score"] for result in results])
    words = f"{title}: {'RMSE' if row.regression else 'accuracy'} {scores.mean():.4f}"
    if row.regression and len(scores) > 1:
        words += f" ± {scores.std(ddof=1) / len(scores) ** 0.5:.3f}"
    if row.regression:
        words += f", ridge regression {np.mean([result['ridge'] for result in results]):.4f}"
    print(
        f"{words}, on {len(results)} {'validation folds' if validated else 'test splits'} "
        f"(target: {row.target}), {sum(result['cpu'] for result in results):.0f} CPU-s, "
        f"the process's peak {max(result['gigabytes'] for result in results):.2f} GB"
    )
    if row.settings["head"] == "auto":
        for won, count in Counter(str(r["won"]) for r in results if r["won"]).most_common():
            print(f"  {count} won by {won}")


def by_family(results: dict[str, dict], public: Path) -> None:
    with (public / "qml-benchmarks/published.csv").open() as file:
        svm = [r for r in csv.DictReader(file) if r["model"] == "SVC" and r["set"] in results]
    for family in dict.fromkeys(line["family"] for line in svm):
        lines = [line for line in svm if line["family"] == family]
        ours = np.mean([results[line["set"]]["score"] for line in lines])
        theirs = np.mean([float(line["test_accuracy"]) for line in lines])
        print(f"  {family}, {len(lines)} sets: {ours:.3f}; the published SVM {theirs:.3f}")


def setting(text: str) -> tuple[str, object]:
    name, _, value = text.partition("=")
    try:
        return name, json.loads(value)
    except json.JSONDecodeError:
        return name, value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)}")
    parser.add_argument(
        "--validate", type=int, nargs="?", const=5, default=0, help="score so many of 5 folds"
    )
    parser.add_argument("--only", default="", help="the sets whose names match")
    parser.add_argument("--set", type=setting, action="append", default=[], help="an argument")
    parser.add_argument("--record", type=Path, default=Path("runs/scoreboard.jsonl"))
    parser.add_argument("--public", type=Path, default=PUBLIC, help="the folder of public data")
    args = parser.parse_args()
    if unknown := set(args.rows) - set(ROWS):
        parser.error(f"there is no row {', '.join(sorted(unknown))}")
    args.record.parent.mkdir(parents=True, exist_ok=True)
    args.record.touch()
    warnings.simplefilter("ignore", UserWarning)
    for title in args.rows or ROWS:
        if results := results_of(title, args):
            summarise(title, list(results.values()), validated=bool(args.validate))
            by_family(results, args.public)


if __name__ == "__main__":
    main()
