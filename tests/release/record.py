"""How `tests/fixtures/release-0.1.0` was made. It is never made again.

It runs only on commit c7d7569: copy this folder into a checkout of that commit, and run

    python -m tests.release.record

`record_blocks` and `record_third_party_plans` are called there by hand.
"""

import contextlib
import inspect
import json
import lzma
import pickle
import shlex
import shutil
import tempfile
from importlib import metadata
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import torch

from qlego_core import load, registry
from qlego_core.features.fitting import cache_identity
from qlego_core.making import make_block
from qlego_core.studies import running
from tests.release import programs
from tests.release.programs import RELEASE, run
from tests.support import blobs, qlego

TRIALS_BEFORE_THE_STOP = 9


def write(name, value):
    text = json.dumps(value, indent=1, ensure_ascii=False, default=sorted)
    (RELEASE / f"{name}.json").write_text(text + "\n")


def make_data(folder):
    random = np.random.default_rng(0)
    x, y = blobs(60, columns=4)
    table = pd.DataFrame((x + random.normal(0, 3, x.shape)).round(2), columns=list("abcd"))
    table.loc[3, "b"] = None
    table["colour"] = random.choice(["red", "green", "blue"], len(y))
    table.assign(label=np.array(["no", "yes"])[y]).to_csv(folder / "table.csv", index=False)
    x, y = blobs(60, classes=3, columns=5)
    np.savez(folder / "arrays.npz", x=np.float32(x + random.normal(0, 2, x.shape)), y=y)
    y = np.arange(40) % 2
    np.savez(folder / "images.npz", x=random.integers(0, 256, (40, 8, 8), np.uint8), y=y)
    flanks = ["".join(random.choice(list("ACGT"), 16)) for _ in y]
    reads = [s[:5] + "TGACTC" + s[11:] if bound else s for s, bound in zip(flanks, y, strict=True)]
    pd.DataFrame({"sequence": reads, "label": y}).to_csv(folder / "dna.csv", index=False)
    with contextlib.chdir(folder):
        small = "--set feature.steps=2 --set feature.bond=2 --set feature.window=2"
        run(f"pretrain ttn --data dna.csv {small} --out ttn.safetensors")


def record_classifiers():
    numbers = {}
    for name in programs.CLASSIFIERS:
        model, x, y = programs.classifier(name)
        numbers[name] = programs.fitted_numbers(model.fit(x, y), x)
        (RELEASE / f"pickles/classifier-{name}.pickle").write_bytes(pickle.dumps(model))
        if name in ("vqc", "noisy"):
            model.save(f"saved-{name}")
            loaded = pickle.dumps(load(f"saved-{name}"))
            (RELEASE / f"pickles/loaded-{name}.pickle").write_bytes(loaded)
    return numbers


def record_layers():
    for name in programs.LAYERS:
        torch.save(programs.layer(name), RELEASE / f"pickles/layer-{name}.pt")
        torch.save(programs.layer(name).state_dict(), RELEASE / f"pickles/weights-{name}.pt")
    return {name: programs.layer_numbers(programs.layer(name)) for name in programs.LAYERS}


def record_study():
    """Stop it as Ctrl-C would, keep the folder, then let it finish."""
    run_trial, started = running.run_trial, iter(range(TRIALS_BEFORE_THE_STOP))

    def until_stopped(*arguments):
        if next(started, None) is None:
            raise KeyboardInterrupt
        return run_trial(*arguments)

    with mock.patch.object(running, "run_trial", until_stopped):
        qlego(*shlex.split(programs.STUDY), code=130)
    shutil.copytree("runs", RELEASE / "stopped-study", ignore=shutil.ignore_patterns(".*"))
    return run(programs.STUDY)


def record_plans(commands):
    """The key of each trial that a command plans."""
    survey, keys = running.StudyFolder.survey, {}

    def noting(folder, plans, *, redo):
        assert not any(cell.error for cell in plans[0].cells), [c.error for c in plans[0].cells]
        keys[command] = [cell.key(plans[0].study.seeds[0]) for cell in plans[0].cells]
        return survey(folder, plans, redo=redo)

    with mock.patch.object(running.StudyFolder, "survey", noting):
        for command in commands:
            run(command)
    return keys


def record_blocks():
    """`qlego_core/migrations/trials.json.xz`: what a trial's key hashed of each block."""
    found = {}
    for entry in registry.entries():
        block = make_block(entry.kind, entry.name, {})
        code = Path(inspect.getfile(type(block.instance))).read_bytes().decode("latin-1")
        found[f"{entry.kind}.{entry.name}"] = {
            "options": list(block.stored_options),
            "made_by": [entry.provider, metadata.version(entry.provider)],
            "code": cache_identity(block)[3] if entry.kind == "feature" else code,
        }
    return lzma.compress(json.dumps(found, indent=1).encode())


def record_third_party_plans():
    """As `record_plans`, once the four plugins are installed."""
    write("third-party-trial-keys", record_plans(programs.THIRD_PARTY_PLANS))


def record():
    study = record_study()
    numbers = {
        "fit": record_classifiers(),
        "layer": record_layers(),
        "assemble": {name: programs.assembled_numbers(name) for name in programs.ASSEMBLIES},
        "compare": programs.study_numbers(study),
    }
    write("numbers", numbers)
    write("trial-keys", record_plans(programs.PLANS))
    for kind in programs.KINDS:
        qlego("new-plugin", f"my-{kind}", "--kind", kind, "--out", RELEASE / f"plugins/{kind}")


if __name__ == "__main__":
    for name in ("data", "pickles"):
        (RELEASE / name).mkdir(parents=True)
    make_data(RELEASE / "data")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        shutil.copytree(RELEASE / "data", Path(), dirs_exist_ok=True)
        record()
