"""The pickled state of a fitted estimator.

Since format 2, its `_stored` entry holds the files of a run as bytes, and the arguments of `load`
that open them. Changes to those files are then migrations of runs, and need no step here.
"""

import hashlib
import json
from typing import Any

import numpy as np

from qlego_core._util.arrays import Array
from qlego_core._util.errors import QlegoError
from qlego_core._util.tensorfile import BlockState, state_bytes, state_digest
from qlego_core.circuit import Circuit
from qlego_core.circuit.noise import Noise, noise_spec
from qlego_core.circuit.storing import to_json
from qlego_core.migrations import migrate
from qlego_core.migrations.released import fields

State = dict[str, Any]

_KINDS = ("feature", "encoder", "head", "backend")
_SPLITS = ("train", "validation", "test")


def upgraded(state: State) -> State:
    """An unfitted estimator's state holds only its arguments, and stays as it is."""
    if "_record" in state or "_assembly" in state:
        return migrate(state, 1, STEPS)
    if "_stored" not in state:
        return state
    if (version := state["_stored"]["format"]) > FORMAT:
        raise QlegoError(
            f"This estimator was pickled in format {version}, and this qlego reads up to "
            f"{FORMAT}. Upgrade qlego."
        )
    return migrate(state, version, STEPS)


def _to_2(state: State) -> State:
    """Format 1 held live objects: an estimator's `_record`, or the parts of a result of `load`."""
    if "_record" not in state:
        return _of_loaded(state)
    manifest, extractor, parts, trained = map(fields, state["_record"])
    splits = {name: fields(parts[name]) for name in _SPLITS}
    weights = {"initial": trained["initial"], "best": trained["best"]}
    states = _frozen_states(extractor) | {
        "samples": _samples_state(splits),
        "head": _head_state(weights, trained["lr"], state["history_"], trained.get("outputs")),
    }
    # The nested result of `load` was unpickled first, and has found its blocks and its backend.
    arguments = state["_model"]._stored["arguments"]
    # The estimator's own encoder and head are as the user made them, and not yet built.
    for kind in arguments["blocks"].keys() & {"encoder", "head"}:
        if type(state[kind]) is type(arguments["blocks"][kind]):
            arguments["blocks"][kind] = state[kind]
    stored = {"format": 2, "files": _files(_plain(manifest), states), "arguments": arguments}
    kept = {name: value for name, value in state.items() if name not in ("_record", "_model")}
    return kept | {"_stored": stored}


STEPS = [_to_2]
FORMAT = len(STEPS) + 1


def _of_loaded(state: State) -> State:
    """A result of `load` kept no manifest and no samples, so its run has few facts."""
    assembly, extractor = fields(state["_assembly"]), fields(state["_extractor"])
    schema, model = _plain(state["_schema"]), fields(assembly["model"])
    settings = fields(assembly.get("blueprint") or assembly["config"])
    objective = fields(assembly["objective"]) if "objective" in assembly else {}
    blocks = {kind: fields(assembly.get(kind) or extractor["block"]) for kind in _KINDS}
    noise = settings["noise"]
    config = {
        **{name: settings[name] for name in ("qubits", "layers", "batch_size", "seed", "shots")},
        **{kind: block["name"] for kind, block in blocks.items()},
        # Nothing is known of its training, so these are the release's defaults.
        "data": {"task": schema.get("task", "classification")},
        "gradient": None,
        "epochs": 30,
        "patience": 6,
        "lr": 0.02,
        "limit": None,
        "noise": (noise_spec(noise) if isinstance(noise, Noise) else noise) if noise else None,
        "auto_shots": settings.get("auto_shots", False),
        "options": _options(blocks, _KINDS if assembly["executor"] else ("feature", "head")),
    }
    objects = {kind: block["instance"] for kind, block in blocks.items() if not block["packaged"]}
    manifest = {
        "format": 1,
        "created": "",
        "versions": {},
        "config": config,
        "unpackaged": list(objects),
        "data_schema": schema,
        "data_sha256": "",
        "summary": _summary(config, schema["labels"], objective.get("temperature", 1.0)),
        "circuit": _plain(model.get("circuit")),
    }
    weights = {"best": _weights(assembly["model"])}
    states = _frozen_states(extractor) | {
        "samples": _stand_in_samples(objective, len(schema["labels"])),
        "head": _head_state(weights, config["lr"], state.get("history_", []), None),
    }
    arguments = {
        "backend": objects.pop("backend", config["backend"]),
        "options": {k: v for k, v in config["options"].items() if k.startswith("backend.")},
        "blocks": objects,
    }
    fitted = {"history_": state.get("history_", []), "best_params_": None, "tuning_": None}
    if config["data"]["task"] == "classification":
        fitted["classes_"] = np.array(schema["labels"])
    else:
        fitted["_target_shape"] = (len(schema["labels"]),) if schema["labels"][1:] else ()
    stored = {"format": 2, "files": _files(manifest, states), "arguments": arguments}
    return fitted | {"_stored": stored}


def _options(blocks: dict[str, State], kinds: tuple[str, ...]) -> State:
    """A function among the options is stored by its name, which nothing imports."""
    return {
        f"{kind}.{name}": _function_name(value) if callable(value) else value
        for kind in kinds
        for name, value in blocks[kind]["options"].items()
        if name not in blocks[kind]["local"]
    }


def _function_name(function: Any) -> str:
    return f"{function.__module__}:{getattr(function, '__qualname__', type(function).__name__)}"


def _summary(config: State, labels: list[Any], temperature: float) -> State:
    training = {"executed_on": "", "gradient": None, "lr": config["lr"], "temperature": temperature}
    return {
        **{name: config[name] for name in ("qubits", "layers", "shots", "noise")},
        "task": config["data"]["task"],
        "blocks": {kind: config[kind] for kind in _KINDS},
        "executed_on": "",
        "data": dict.fromkeys(_SPLITS, 0) | {"classes": len(labels), "labels": labels},
        "parameters": {"quantum": 0, "classical_trained": 0, "classical_frozen": None},
        "training": training | {"epochs": 0, "best_epoch": 0},
    }


def _stand_in_samples(objective: State, labels: int) -> BlockState:
    """Targets with no features: one of each class, or two of the same mean and spread."""
    y = np.arange(labels)
    if "mean" in objective:
        y = objective["mean"] + np.outer([-1, 1], objective["scale"])
    splits = {"train": y, "validation": y[:0], "test": y[:0]}
    return _samples_state(
        {
            name: {"x": np.empty((len(y), 0)), "y": y, "ids": np.arange(len(y)).astype(str)}
            for name, y in splits.items()
        }
    )


def _samples_state(splits: dict[str, State]) -> BlockState:
    arrays = {
        f"{split}/{name}": array
        for split, part in splits.items()
        for name, array in part.items()
        if name != "ids" and array is not None
    }
    return BlockState(arrays, {split: part["ids"].tolist() for split, part in splits.items()})


def _frozen_states(extractor: State) -> dict[str, BlockState]:
    states = {
        "feature": fields(extractor["block"])["instance"].state(),
        "projection": BlockState(fields(extractor["projection"])),
    }
    if extractor.get("familiarity"):
        familiarity = fields(extractor["familiarity"])
        views = [fields(view) for view in familiarity["known"]]
        arrays = {f"{n}/{k}": array for n, view in enumerate(views) for k, array in view.items()}
        meta = {"views": len(views), "projected": extractor["judges_projected"]}
        states["familiarity"] = BlockState(arrays | {"usual": familiarity["usual"]}, meta)
    return states


def _head_state(
    groups: dict[str, dict[str, Array]], lr: float, history: list[State], outputs: Array | None
) -> BlockState:
    arrays = {f"{group}/{k}": w for group, weights in groups.items() for k, w in weights.items()}
    if outputs is not None:
        arrays["outputs"] = outputs
    return BlockState(arrays, {"lr": lr, "history": history})


def _weights(module: object, prefix: str = "") -> dict[str, Array]:
    """The `state_dict` of a torch module that may have become a record."""
    held = fields(module)
    weights = {
        prefix + name: tensor.detach().numpy()
        for name, tensor in (held["_parameters"] | held["_buffers"]).items()
        if tensor is not None and name not in held["_non_persistent_buffers_set"]
    }
    for name, child in held["_modules"].items():
        if child is not None:
            weights |= _weights(child, f"{prefix}{name}.")
    return weights


def _files(manifest: State, states: dict[str, BlockState]) -> dict[str, bytes]:
    labels = len(manifest["data_schema"]["labels"])
    untested = {"rows": np.empty(0, int), "logits": np.empty((0, labels), np.float32)}
    states = states | {"test": BlockState(untested)}
    schema = json.dumps(manifest["data_schema"], sort_keys=True)
    manifest = manifest | {
        "stage": "finished",
        "files": {name: state_digest(state) for name, state in states.items()},
        "schema_sha256": hashlib.sha256(schema.encode()).hexdigest(),
    }
    files = {f"{name}.safetensors": state_bytes(state) for name, state in states.items()}
    return files | {"manifest.json": json.dumps(manifest).encode()}


def _plain(value: Any) -> Any:
    """As JSON holds it."""
    if isinstance(value, Circuit):
        return to_json(value)
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, np.generic):
        return value.item()
    return _plain(fields(value)) if hasattr(value, "__dict__") else value
