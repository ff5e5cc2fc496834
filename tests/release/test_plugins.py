"""The four plugins that release 0.1.0's `new-plugin` wrote keep working, unchanged."""

import runpy

import pytest

from qlego_core import load
from tests.release.programs import KINDS, RELEASE, SIZE, run, table

pytestmark = pytest.mark.usefixtures("no_report", "released_plugins")


@pytest.mark.parametrize("kind", KINDS)
def test_it_passes_the_checks_and_its_own_test(kind):
    assert run(f"check-block my-{kind}")["passed"]
    (written,) = (RELEASE / "plugins" / kind).glob("tests/*.py")
    runpy.run_path(written)["test_a_model_with_it_learns_to_tell_two_clusters_apart"]()


@pytest.mark.parametrize(
    "flags",
    [
        "--feature my-feature --encoder my-encoder --head my-head --backend my-backend --shots 500",
        "--feature my-feature --encoder my-encoder --head vqc --noise depolarizing=0.01",
        "--head my-head",
        "--head vqc --backend my-backend",
    ],
)
def test_it_assembles_with_the_others_and_with_todays_blocks(flags):
    summary = run(f"assemble --data table.csv {SIZE} {flags}")
    assert sum(name.startswith("my-") for name in summary["blocks"].values()) == flags.count("my-")
    assert load(summary["run"]).predict_proba(table()[0]).sum(axis=1) == pytest.approx(1)
