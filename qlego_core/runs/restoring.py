"""Opening a finished run. It may be a stranger's: only registry names choose what is imported."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import SILENT, Progress
from qlego_core._util.tensorfile import state_digest
from qlego_core._util.wording import setting
from qlego_core.blocks.module import as_head, is_own_model
from qlego_core.circuit.noise import Noise, noise_spec
from qlego_core.features.extraction import Extractor
from qlego_core.features.familiarity import Familiarity
from qlego_core.features.weights import adopt_feature
from qlego_core.registry.options import by_kind
from qlego_core.registry.records import Kind, OptionValue
from qlego_core.runs.config import setting_error, split_auto_shots
from qlego_core.runs.stored import StoredRun
from qlego_core.training.assembly import Assembly, assemble
from qlego_core.training.model import set_weights
from qlego_core.training.spec import NoiseSpec, Objects, RunSpec, Shots
from qlego_core.training.untrusted import stored_settings


class Target(BaseModel):
    """Where a saved model is to run. Each field is the flag of the same name."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    backend: str = "sim"
    options: dict[str, OptionValue] = {}
    shots: Shots | None = None
    auto_shots: bool = False
    noise: NoiseSpec | None = None

    @classmethod
    def from_flags(cls, flags: Mapping[str, Any]) -> Target:
        flags = split_auto_shots(flags)
        try:
            return cls(**{k: flags[k] for k in cls.model_fields if flags.get(k) is not None})
        except ValidationError as error:
            raise setting_error(error) from None

    @classmethod
    def from_python(cls, arguments: Mapping[str, Any]) -> tuple[Target, dict[str, object]]:
        """From the arguments of `load`, with the blocks that are objects set apart."""
        objects, backend = dict(arguments["blocks"]), arguments["backend"]
        objects |= {"head": as_head(objects["head"])} if "head" in objects else {}
        if not isinstance(backend, str):
            objects["backend"], backend = backend, type(backend).__name__
        return cls.from_flags({**arguments, "backend": backend}), objects

    def noise_for(self, stored: RunSpec) -> str | None:
        """A run's noise holds on `sim` and on its own backend, unless other noise is asked for."""
        inherited = stored.noise if self.backend in ("sim", stored.backend) else None
        return inherited if self.noise is None else self.noise


ON_SIM = Target()


def restore_extractor(
    run: StoredRun, target: Target = ON_SIM, objects: Objects | None = None
) -> Extractor:
    """The run's frozen half."""
    config, given = run.manifest.config, by_kind(target.options)["feature"]
    _require_objects(run, objects or {}, "feature")
    feature = (objects or {}).get("feature", config.feature)
    block = adopt_feature(feature, by_kind(config.options)["feature"] | given)
    _refuse_changes("feature", given.keys() - block.local)
    states = run.frozen_states()
    block.instance.restore(stored := states["feature"])
    state = block.instance.state()
    upgraded = block.packaged and state.meta.get("version") != stored.meta.get("version")
    if block.name != config.feature or not (
        upgraded or state_digest(state) == state_digest(stored)
    ):
        raise QlegoError(
            f"The feature block {block.name} differs from the {config.feature} that {run.path} was "
            "trained with: its weights have another hash, or it is another class."
        )
    extractor = Extractor.restore(block, run.manifest.summary.feature_origin or "", states)
    if extractor.familiarity or not run.manifest.summary.data.train:
        return extractor
    parts = run.parts()  # A run of format 1 is judged by its projected samples.
    return replace(
        extractor, familiarity=Familiarity.of_projected(parts.train.x, parts.validation.x)
    )


def restore_assembly(
    run: StoredRun,
    target: Target = ON_SIM,
    objects: Objects | None = None,
    progress: Progress = SILENT,
) -> Assembly:
    """The run's trained half, on the target's backend.

    The run's shots hold on its own backend. Of its backend options only `sim`'s are kept, so a
    stored device never receives a job.
    """
    stored, given = run.manifest.config, by_kind(target.options)
    for kind in ("encoder", "head"):
        _require_objects(run, objects or {}, kind)
        _refuse_changes(kind, set(given[kind]))
    own = target.backend == stored.backend
    shots = stored if own and not (target.shots or target.auto_shots) else target
    kept = ("encoder.", "head.", *(["backend."] if own and stored.backend == "sim" else []))
    options = {key: value for key, value in stored.options.items() if key.startswith(kept)}
    changes = {"backend": target.backend, "noise": target.noise_for(stored), "gradient": None}
    changes |= shots.model_dump(include={"shots", "auto_shots"})
    config = stored.model_copy(update={**changes, "options": options | target.options})
    with stored_settings():
        assembly = assemble(config, run.objective(), objects, saved=run.manifest.circuit)
    try:
        set_weights(assembly.model, run.trained().best)
    except RuntimeError as error:
        raise QlegoError(f"The weights in {run.path} don't fit the head {config.head}.") from error
    was_exact = not (stored.shots or Noise.parse(stored.noise))
    is_noisy = assembly.spec.shots or shots.auto_shots or Noise.parse(config.noise)
    if assembly.solution and was_exact and is_noisy:
        progress.warn(
            f"The head {config.head} was fitted to exact values, and may lean on differences that "
            f"shots and noise drown. Fit it with the same {setting('backend')}, "
            f"{setting('shots')} and {setting('noise')}: it then allows for them."
        )
    return assembly


def backend_arguments(assembly: Assembly) -> dict[str, Any]:
    """The arguments of `load` that say where this runs. They hold no cap."""
    backend, spec = assembly.backend, assembly.spec
    options = backend.stored_options if assembly.executor else {}
    return {
        "backend": backend.name if backend.packaged else backend.instance,
        "shots": "auto" if spec.auto_shots else spec.shots,
        "noise": noise_spec(Noise.parse(spec.noise)),
        "options": {f"backend.{name}": value for name, value in options.items()},
    }


def _require_objects(run: StoredRun, objects: Objects, kind: Kind) -> None:
    own = kind == "head" and is_own_model(run.manifest.config.head)  # The registry asks for it.
    if kind in run.manifest.unpackaged and kind not in objects and not own:
        raise QlegoError(
            f"The {kind} of {run.path}, {getattr(run.manifest.config, kind)}, was passed as a "
            f'Python object. Open the run with load(run, blocks={{"{kind}": obj}}).'
        )


def _refuse_changes(kind: Kind, names: set[str]) -> None:
    for name in sorted(names):
        raise QlegoError(f"{kind}.{name} is part of the trained model, and can't be set later.")
