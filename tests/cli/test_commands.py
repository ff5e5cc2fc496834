import csv
import io
import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from qlego_core import registry
from qlego_core.cli.main import COMMANDS, main
from tests.support import QUICK, blobs, overridden, qlego, qlego_json, refusal, write_blobs

pytestmark = pytest.mark.usefixtures("no_report")

HEAVY = {"torch", "numpy", "numba", "pandas", "pennylane", "qiskit", "braket", "quimb", "timm"}


@pytest.fixture(autouse=True)
def in_a_folder_with_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_blobs("blobs.npz")


ASSEMBLE = ["assemble", *QUICK, "--data", "blobs.npz", "--epochs", 3]


@pytest.mark.parametrize(
    "words", ["--help", "list-blocks", "list-blocks --json", "assemble --help"]
)
def test_help_and_listing_import_nothing_heavy(words):
    script = (
        "import sys; from qlego_core.cli.main import main;"
        "main(sys.argv[1:], standalone_mode=False); print(*sys.modules, file=sys.stderr)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, *words.split()], capture_output=True, text=True
    )
    assert "qlego_core.registry" in done.stderr.split()
    assert not HEAVY & set(done.stderr.split())


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help_and_a_debug_flag(name):
    assert "--debug" in qlego(name, "--help").stdout


def test_the_shell_completes_commands_and_block_names():
    def complete(line):
        words = {"COMP_WORDS": line, "COMP_CWORD": str(len(line.split()) - 1)}
        result = CliRunner().invoke(main, env={"_QLEGO_COMPLETE": "bash_complete", **words})
        return result.stdout.split()

    assert complete("qlego ass") == ["plain,assemble"]
    assert complete("qlego assemble --head reu") == ["plain,reupload"]


def test_the_listing_has_its_fixed_keys():
    listed = json.loads(qlego("list-blocks", "--kind", "encoder", "--json").stdout)
    assert [block["name"] for block in listed] == ["amplitude", "angle", "dense", "iqp", "tpe"]
    assert set(listed[0]) == {"kind", "name", "summary", "provider", "available", "reason"}


def test_describe_shows_a_block_s_own_options_and_the_core_s():
    shown = qlego("describe", "reupload").stdout
    assert all(word in shown for word in ("head.entangler", "chain, ring", "head.readout"))


def test_json_is_one_object_with_the_fixed_keys():
    summary = qlego_json(*ASSEMBLE)
    assert summary["schema_version"] == 1
    assert summary["blocks"] == {
        "feature": "raw",
        "encoder": "tpe",
        "head": "reupload",
        "backend": "sim",
    }
    assert summary["data"] == {
        "train": 58,
        "validation": 14,
        "test": 18,
        "classes": 2,
        "labels": [0, 1],
    }
    assert summary["parameters"] == {
        "quantum": 30,
        "classical_trained": 0,
        "classical_frozen": 9,
        "before_encoder": 0,
    }
    assert summary["executed_on"].startswith("simulation")
    assert summary["test"].keys() >= {
        "accuracy",
        "balanced_accuracy",
        "roc_auc",
        "average_precision",
        "loss",
    }
    again = qlego_json("evaluate", summary["run"])
    assert again == summary | {"warnings": again["warnings"]}
    (warning,) = again["warnings"]
    assert "predicts one class for 100% of the test samples" in warning


def test_a_dry_run_draws_and_counts_and_writes_nothing(tmp_path):
    result = qlego(*ASSEMBLE, "--gradient", "spsa", "--shots", 10, "--dry-run", "--json")
    plan = json.loads(result.stdout)
    assert "q2 ─RY(x)─RX─RY─RZ───⊕" in result.stderr
    assert plan["memory_bytes"] > 0
    assert plan["estimate"]["shots"] == 10 * (3 * (3 * 58 + 14) + 18)
    assert [path.name for path in tmp_path.iterdir()] == ["blobs.npz"]


def test_the_mlp_is_sized_to_the_quantum_head():
    plan = qlego_json(
        *overridden(ASSEMBLE, "--head", "mlp", "--qubits", 20, "--layers", 6, "--dry-run")
    )
    assert plan["parameters"]["quantum"] == 0
    assert plan["parameters"]["classical_trained"] == pytest.approx(360, abs=12)


def test_flags_win_over_the_config_which_wins_over_the_preset(tmp_path):
    (tmp_path / "study").mkdir()
    write_blobs("study/own.npz", samples=100)
    (tmp_path / "study/run.toml").write_text(
        'preset = "paper"\nhead = "reupload"\ndata = "own.npz"\nlayers = 2\n'
        "batch-size = 8\nqubits = 5\n"
        'epochs = 1\n[set]\nhead.entangler = "none"\nencoder.squash = "tanh"\n',
        encoding="utf-8-sig",
    )
    flags = ["--config", "study/run.toml", "--qubits", 3, "--set", "head.entangler=ring"]
    assert qlego_json("assemble", *flags, "--out", "run")["data"]["test"] == 20
    config = json.loads((tmp_path / "run/manifest.json").read_text())["config"]
    assert [config[key] for key in ("qubits", "layers", "lr", "batch_size")] == [3, 2, 0.001, 8]
    assert config["options"].items() >= {("head.entangler", "ring"), ("encoder.squash", "tanh")}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"qbits = 3", "Did you mean 'qubits'"),
        (b"qubits = = 3", "line 1"),
        (b"# qubits = 3", "holds no settings"),
        (b"data = ''", "gives data no value"),
        ("qubits = 3".encode("utf-16"), "not UTF-8"),
        (b'qubits = "many"', "qubits = 'many'"),
    ],
)
def test_a_faulty_config_names_the_cause(content, cause, tmp_path):
    (tmp_path / "run.toml").write_bytes(content)
    assert cause in refusal("assemble", "--config", "run.toml")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--head reuplod", "Did you mean 'reupload'? Choices: auto, dressed, kernel, linear, mlp"),
        ("--set head.entangle=ring", "Did you mean 'head.entangler'"),
        ("--set entangler=ring", "names no kind"),
        ("--set head.entangler", "has no value"),
        ("--gradient spas", "Did you mean 'spsa'"),
        ("--noise 0.1", "not CHANNEL=PROBABILITY"),
        ("--head linear --shots 10", "classical and runs no circuit"),
        ("--max-usd 5", "backend.max_usd"),
        ("--qubits 257", "less than or equal to 256"),
        ("--layers 65", "less than or equal to 64"),
        ("--shots 1000001", "less than or equal to 1000000"),
        ("--lr nan", "lr = 'nan'"),
        ("--test-data=", "--test-data is empty"),
        ("--qubits 60 --layers 20 --set head.entangler=ring", "head.entangler=chain"),
        ("--config nowhere.toml", "No such file or directory: nowhere.toml"),
    ],
)
def test_a_mistake_is_refused_with_its_cause_before_any_work(flags, cause, tmp_path):
    assert cause in refusal(*overridden(ASSEMBLE, *flags.split()))
    assert not (tmp_path / "runs").exists()


def test_debug_lets_the_error_through():
    assert "reuplod" in str(
        qlego(*overridden(ASSEMBLE, "--head", "reuplod", "--debug"), code=1).exception
    )


def test_the_core_alone_runs_a_quantum_model_and_says_how_to_get_the_rest(monkeypatch):
    core = tuple(entry for entry in registry.entries() if entry.provider == "qlego-learn")
    imposter = replace(core[-2], name="vqc", provider="someone-elses")
    installed = type(registry.entries())((*core, imposter))
    installed.data = [entry for entry in registry.entries().data if entry.provider == "qlego-learn"]
    monkeypatch.setattr("qlego_core.registry.discovery.entries", lambda: installed)
    blocks = qlego_json("assemble", "--data", "blobs.npz", "--epochs", 1)["blocks"]
    assert (blocks["feature"], blocks["head"]) == ("raw", "reupload")
    assert 'pip install "./plugins/timm"' in refusal(*overridden(ASSEMBLE, "--feature", "resnet18"))


def test_a_model_that_gives_one_class_says_where_to_look():
    (warning,) = qlego_json(*ASSEMBLE, "--noise", "readout=0.5", "--lr", 1e-30)["warnings"][-1:]
    for part in ("one class", "majority rate 50", "Saturated", "Gradient norm", "look at the head"):
        assert part in warning


def test_on_imbalanced_data_the_ranking_scores_lead():
    x, y = blobs(200)
    rare = (y == 0) | (np.arange(200) < 40)
    np.savez("rare.npz", x=x[rare], y=y[rare])
    shown = qlego(*overridden(ASSEMBLE, "--data", "rare.npz")).stdout
    assert shown.index("majority rate 0.833") < shown.index("ROC-AUC") < shown.index("accuracy")


def test_scoring_the_training_data_is_flagged():
    qlego(*ASSEMBLE, "--out", "run")
    assert "flatter" in qlego_json("evaluate", "run", "--data", "blobs.npz")["warnings"][0]
    fresh = qlego_json("evaluate", "run", "--data", write_blobs("new.npz", seed=1), "--limit", 7)
    assert fresh["data"]["test"] == 7
    assert not any("trained on" in warning for warning in fresh["warnings"])


def test_users_text_stays_text_in_the_terminal_and_in_predictions():
    x, y = blobs(classes=3)
    table = pd.DataFrame(x, columns=[*"abc"]).assign(
        id=[f"@row{n}" for n in range(90)], label=np.array(["=1+1", "[red]", "a\x1b[2J"])[y]
    )
    table.to_csv("odd.csv", index=False)
    shown = qlego(*overridden(ASSEMBLE, "--data", "odd.csv", "--out", "run")).stdout
    assert r"=1+1, [red], a\x1b[2J" in shown
    qlego("predict", "run", "odd.csv", "--out", "out.csv")
    written = pd.read_csv("out.csv")
    assert list(written) == ["id", "prediction", "p_=1+1", "p_[red]", "p_a\x1b[2J"]
    assert written["id"][0] == "'@row0"
    assert "=1+1" not in set(written["prediction"])
    assert "would be lost" in refusal("predict", "run", "odd.csv", "--out", "odd.csv")


def test_numeric_labels_stay_numbers_in_predictions():
    x, y = blobs()
    np.savez("signs.npz", x=x, y=2 * y - 1)
    qlego(*overridden(ASSEMBLE, "--data", "signs.npz", "--epochs", 10, "--lr", 0.2, "--out", "run"))
    rows = list(csv.reader(io.StringIO(qlego("predict", "run", "signs.npz", "--limit", 2).stdout)))
    assert [row[1] for row in rows] == ["prediction", "-1", "1"]


def test_output_is_utf8_whatever_the_locale():
    result = CliRunner(charset="cp1252").invoke(main, [*map(str, ASSEMBLE), "--dry-run"])
    assert "raw → tpe" in result.stdout_bytes.decode()


@pytest.mark.usefixtures("no_report")
def test_a_run_whose_groups_are_text_is_saved(tmp_path):
    rows = "".join(f"{n % 7},{n % 5},lab {n // 4},{n % 2}\n" for n in range(60))
    (path := tmp_path / "labs.csv").write_text("a,b,lab,label\n" + rows)
    flags = ["--data", path, "--group-column", "lab", "--head", "linear", "--epochs", 1]
    trained = qlego_json("assemble", *flags, "--out", tmp_path / "run")
    assert qlego_json("evaluate", tmp_path / "run")["test"]["loss"] == pytest.approx(
        trained["test"]["loss"]
    )
