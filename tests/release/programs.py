"""Programs written against release 0.1.0. `record.py` ran them then, and the tests run them now.

Every setting that shapes a number is given, so that a better default changes nothing here.
"""

import json
import shlex

import numpy as np
import pandas as pd
import torch

from qlego_core import LegoClassifier, Noise, QuantumLayer
from tests.support import FIXTURES, qlego_json

RELEASE = FIXTURES / "release-0.1.0"
KINDS = ("feature", "encoder", "head", "backend")

# The release's float32 sums may come in another order, and Adam magnifies that a little.
SAME_FUNCTION = {"abs": 1e-5}
SAME_TRAINING = {"abs": 1e-3}


def recorded(name):
    return json.loads((RELEASE / f"{name}.json").read_text())


def table():
    """Numbers, a gap and a column of text, with two classes as text."""
    x = pd.read_csv(RELEASE / "data/table.csv")
    return x, x.pop("label")


def arrays():
    with np.load(RELEASE / "data/arrays.npz") as file:
        return file["x"], file["y"]


def dna():
    frame = pd.read_csv(RELEASE / "data/dna.csv")
    return list(frame["sequence"]), frame["label"].to_numpy()


def network():
    module = torch.nn.Sequential(torch.nn.Linear(5, 6), torch.nn.Tanh())
    with torch.no_grad():
        for parameter in module.parameters():
            parameter.copy_(torch.arange(parameter.numel()).square().sin().view_as(parameter) / 2)
    return module


_SETTINGS = {"encoder": "tpe", "backend": "sim", "qubits": 3, "layers": 2}
_TRAINING = {"epochs": 3, "batch_size": 16, "lr": 0.05, "random_state": 7}
_RANDOM = {"head.start": "random"}
_POOLED = {"head.readout": "pooled", "head.entangler": "chain"}
_LINEAR = {"head.readout": "linear", "head.entangler": "ring"}
_NOISE = "depolarizing=0.01,dephasing=0.005,damping=0.02,two_qubit=0.02,readout=0.03"
_PROJECTED = {"feature.projection": "pca"}
_TRAIN = {"feature.bond": 2, "feature.window": 4, "feature.width": 3, "feature.steps": 5}

CLASSIFIERS = {
    "vqc": (table, {"feature": "pca", "head": "vqc", "options": _POOLED}),
    "noisy": (
        arrays,
        {"feature": "raw", "head": "reupload", "noise": _NOISE, "options": _LINEAR | _PROJECTED},
    ),
    "mlp": (arrays, {"feature": "raw", "head": "mlp", "options": {"head.hidden": 4} | _PROJECTED}),
    "module": (
        arrays,
        {"feature": network(), "encoder": "dense", "head": "vqc", "options": _LINEAR | _PROJECTED},
    ),
    "ttn": (dna, {"feature": "ttn", "head": "vqc", "options": _POOLED | _TRAIN}),
    "template": (
        table,
        {"feature": "pca", "head": "template", "options": {"head.readout": "pooled"}},
    ),
}


def classifier(name):
    """The unfitted model, its samples and its labels."""
    data, settings = CLASSIFIERS[name]
    if settings["head"] == "vqc":
        settings = settings | {"options": settings["options"] | _RANDOM}
    return LegoClassifier(**_SETTINGS | _TRAINING | settings), *data()


def fitted_numbers(model, x):
    return {
        "probabilities": model.predict_proba(x[:6]).tolist(),
        "losses": [epoch["validation_loss"] for epoch in model.history_],
    }


LAYERS = {
    "vqc": {"head": "vqc", "gradient": "exact"},
    "noisy": {"head": "reupload", "noise": _NOISE, "options": {"head.entangler": "ring"}},
    "uneven": {"head": "vqc", "noise": Noise(readout=(0.1, 0.02, 0.0), readout_bias=(0.05, 0, 0))},
    "shifted": {"head": "vqc", "gradient": "parameter-shift", "dtype": torch.float64},
    "spsa": {"head": "vqc", "gradient": "spsa", "dtype": torch.float64},
    "shots": {"head": "vqc", "gradient": "exact", "shots": 100, "dtype": torch.float64},
}


def layer(name, seed=3):
    return QuantumLayer(3, 2, backend="sim", seed=seed, **LAYERS[name])


def layer_numbers(module):
    """Its output, and the gradients of a weighted sum of that."""
    angles = torch.arange(6.0, dtype=module.weights.dtype).sin().view(2, 3).requires_grad_()
    output = module(angles)
    (output * torch.arange(1, 7).view(2, 3)).sum().div(10).backward()
    tensors = {"output": output, "input_grad": angles.grad, "weights_grad": module.weights.grad}
    return {name: tensor.tolist() for name, tensor in tensors.items()}


# Commands run in a copy of `data/`.
SIZE = "--qubits 3 --layers 2 --epochs 3 --patience 6 --batch-size 16 --lr 0.05 --seed 7"
_TABLE = f"--data table.csv --feature pca --encoder tpe --backend sim {SIZE}"
_VQC = f"{_TABLE} --head vqc --set head.readout=pooled --set head.entangler=chain"
ASSEMBLIES = {
    "vqc": _VQC,
    "noisy": f"{_VQC} --noise {_NOISE} --gradient exact",
    "theorem3": _VQC.replace("--lr 0.05", "--lr theorem3"),
    "linear": f"{_TABLE} --head linear",
    "dense": f"--data arrays.npz --feature raw --set feature.projection=random --encoder dense "
    f"--head reupload --set head.readout=first {SIZE}",
}
RANDOM_START = "--set head.start=random"  # as every head had in the release
STUDY = f"compare {_VQC} --seeds 2 --tune 2 --metric accuracy --controls --jobs 1"


def run(command):
    return qlego_json(*shlex.split(command))


def assembled_numbers(name):
    start = "" if name == "dense" else RANDOM_START
    summary = run(f"assemble {ASSEMBLIES[name]} {start} --out {name}")
    return {
        "losses": pd.read_csv(f"{name}/history.csv")["validation_loss"].tolist(),
        "test": [summary["test"][score] for score in ("accuracy", "roc_auc", "loss")],
    }


def study_numbers(results):
    return {cell["name"]: cell["scores"] + cell["tuned"] for cell in results["cells"]}


_DRY = f"compare {SIZE} --seeds 1 --tune 1 --no-controls --dry-run --out planned"
_TTN = "--data dna.csv --feature ttn --head vqc"
_PCA = "--data table.csv --feature pca"
PLANS = [
    f"{_DRY} {flags}"
    for flags in (
        f"{_PCA} --head vqc,reupload,template,linear,mlp --encoder tpe,dense",
        f"{_PCA} --head vqc --shots exact,100 --noise none --noise {_NOISE} --limit 6",
        f"{_PCA} --head vqc --backend pennylane,aer,heron,braket --gradient parameter-shift",
        f"{_PCA} --head vqc --backend heron --set backend.device=ibm_fez --max-qpu-seconds 9000",
        f"{_PCA} --head vqc --backend braket --set backend.device=garnet --max-usd 9000",
        f"{_PCA} --head reupload --set head.entangler=ring --set feature.standardize=false",
        "--data arrays.npz --feature raw --head vqc --set head.readout=first --lr theorem3",
        "--data images.npz --feature resnet18,resnet50,timm --set feature.size=32 --head vqc",
        "--data dna-motifs --feature pca --head vqc",
        f"{_TTN} --set feature.bond=4",
        f"{_TTN} --set feature.weights=ttn.safetensors",
    )
]
THIRD_PARTY_PLANS = [
    f"{_DRY} --data table.csv --feature pca,my-feature --encoder tpe,my-encoder "
    "--head vqc,my-head --backend sim,my-backend"
]
