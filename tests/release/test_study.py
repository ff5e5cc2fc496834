"""The command that release 0.1.0 was stopped in goes on from the trials that it kept."""

import re
import shutil
from pathlib import Path

import pytest

from tests.release import programs
from tests.release.programs import RANDOM_START, RELEASE, SAME_TRAINING, STUDY, run
from tests.support import FIXTURES

# The release gave this control pca's components in place of the table, so its one trial is redone.
CORRECTED = "logistic regression, unprojected"


def test_a_stopped_study_is_found_and_finished_with_the_released_numbers():
    (folder,) = shutil.copytree(RELEASE / "stopped-study", Path("runs")).iterdir()
    kept = {path: path.stat().st_mtime_ns for path in folder.glob("trials/*")}
    plan = run(f"{STUDY} --dry-run")
    trials = 2 * len(plan["cells"])
    assert (len(kept), plan["trials"]) == (9, trials - 8)

    results = run(STUDY)
    assert Path(results["report"]).parent == folder
    assert len([*folder.glob("trials/*")]) == trials + 1
    assert {path: path.stat().st_mtime_ns for path in kept} == kept
    numbers = programs.study_numbers(results)
    corrected = programs.study_numbers(run(f"{STUDY} {RANDOM_START} --out anew"))[CORRECTED]
    for name, expected in (
        programs.recorded("numbers")["compare"] | {CORRECTED: corrected}
    ).items():
        assert numbers[name] == pytest.approx(expected, **SAME_TRAINING), name


def test_overwriting_a_released_study_takes_todays_defaults_for_good():
    shutil.copytree(RELEASE / "stopped-study", Path("runs"))
    alone = STUDY.replace("--controls", "--no-controls")
    anew = programs.study_numbers(run(f"{alone} --out anew"))
    assert programs.study_numbers(run(alone)) != anew
    assert programs.study_numbers(run(f"{alone} --overwrite")) == anew
    assert programs.study_numbers(run(alone)) == anew


def found(command, keys):
    """How many of the command's trials are taken from files of these names."""
    trials = Path("planned/trials")
    trials.mkdir(parents=True, exist_ok=True)
    for key in keys:
        shutil.copy(FIXTURES / "trial-format-1.safetensors", trials / f"{key}.safetensors")
    if "theorem3" in command:
        command = command.replace("--lr 0.05", "")
    return run(f"{command} --overwrite")["trials"] - run(command)["trials"]


@pytest.mark.parametrize(
    ("command", "keys"),
    programs.recorded("trial-keys").items(),
    ids=lambda value: value.partition("planned ")[2] if isinstance(value, str) else "",
)
def test_the_trials_of_every_block_are_found(command, keys):
    # A sweep of noise trains its two noiseless cells again, to test them under noise too.
    assert found(command, keys) == len(keys) - 2 * ("--noise none" in command)


@pytest.mark.usefixtures("released_plugins")
def test_the_trials_of_a_third_partys_blocks_are_found():
    ((command, keys),) = programs.recorded("third-party-trial-keys").items()
    assert found(command, keys) == len(keys) == 16


@pytest.mark.parametrize(
    "change", ["--epochs 4", "--tune 2", "--set feature.standardize=true", "--noise readout=0.1"]
)
def test_a_released_trial_is_not_taken_for_another(change):
    command = programs.PLANS[5]
    flag = change.split()[0]
    others = re.sub(r" --set feature\S+" if flag == "--set" else rf" {flag} \S+", "", command)
    assert found(f"{others} {change}", programs.recorded("trial-keys")[command]) == 0
