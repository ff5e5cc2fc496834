"""All that can be checked and chosen before any work: the blocks, and the run's manifest."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from typing import Any

from qlego_core import registry
from qlego_core._util.arrays import Floats
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import Progress
from qlego_core._util.seeds import derive_seed
from qlego_core._util.wording import setting
from qlego_core.data.splitting import Splits
from qlego_core.execution.tracing.head import TracedHead
from qlego_core.features.extraction import Extractor, Parts, fit_extractor
from qlego_core.features.weights import make_feature
from qlego_core.protocols.feature import FeatureBlock, FitContext
from qlego_core.registry.making import Block
from qlego_core.runs.config import RunConfig
from qlego_core.runs.defaults import objective_of, resolve
from qlego_core.runs.manifest import DataCounts, Manifest, Parameters, Summary
from qlego_core.training.assembly import Assembly, assemble, given_options
from qlego_core.training.model import QuantumModel
from qlego_core.training.spec import Objects, RunSettings, RunSpec

_RECORDED_PACKAGES = ("qlego-learn", "torch", "numpy", "numba", "scikit-learn")
_version = cache(metadata.version)


@dataclass(frozen=True, eq=False)
class RawParts:
    """The splits before extraction, with the feature block to fit, and the samples' `weights`."""

    splits: Splits
    feature: Block[FeatureBlock]
    weights: Floats | None = None

    def extract(self, assembly: Assembly, progress: Progress) -> tuple[Extractor, Parts]:
        context, name = fit_context(assembly, progress), assembly.spec.data.data
        return fit_extractor(self.feature, self.splits, context, name, self.weights)


@dataclass(frozen=True, eq=False)
class Prepared:
    """A spec with its blocks built and checked: all that `fit_run` needs."""

    assembly: Assembly
    data: RawParts
    manifest: Manifest


def fit_context(assembly: Assembly, progress: Progress) -> FitContext:
    seed = derive_seed(assembly.spec.seed, "features")
    return FitContext(width=assembly.width, seed=seed, progress=progress)


def prepare(
    config: RunConfig, splits: Splits, progress: Progress, objects: Objects | None = None
) -> Prepared:
    """Resolve a config as it stands, with no search, and build its blocks."""
    spec = resolve(config, _as_trained(splits, config), objects or {})
    prepared = build(spec, splits, progress, objects or {})
    for warning in _unused_settings(config, prepared.assembly):
        progress.warn(warning)
    return prepared


def build(spec: RunSpec, splits: Splits, progress: Progress, objects: Objects) -> Prepared:
    """Build and check the blocks of a spec, and write its manifest."""
    schema, splits = splits.schema, _as_trained(splits, spec)
    given = given_options("feature", spec, objects)
    feature = make_feature(objects.get("feature", spec.feature), given, schema.kind)
    options = {f"feature.{name}": value for name, value in feature.stored_options.items()}
    options |= spec.options_of("encoder", "head", "backend")
    spec = spec.model_copy(update={"feature": feature.name, "options": options})
    if feature.instance.unit_free:
        schema = schema.model_copy(update={"magnitude": None})
        splits = replace(splits, schema=schema)
    assembly = assemble(spec, objective_of(splits), objects, progress=progress)
    if spec.calibrate and not assembly.objective.decides:
        raise QlegoError(
            f"{setting('calibrate', True)} scales probabilities: {schema.task} has none."
        )
    for warning in assembly.objective.warnings():
        progress.warn(warning)
    blocks: list[Block[Any]] = [feature, assembly.encoder, assembly.head, assembly.backend]
    spec, model = assembly.spec, assembly.model
    quantum, classical = model.parameter_counts()
    summary = Summary(
        task=schema.task,
        blocks={block.kind: block.name for block in blocks},
        **spec.model_dump(include={"qubits", "layers", "shots", "auto_shots", "noise"}),
        executed_on=assembly.executed_on(),
        solution=assembly.solution,
        split_by_time=splits.time.column if splits.time else None,
        data=DataCounts(
            train=len(splits.train),
            validation=len(splits.validation),
            test=min(len(splits.test), spec.limit or len(splits.test)),
            classes=len(schema.labels),
            labels=list(schema.labels),
        ),
        parameters=Parameters(quantum=quantum, classical_trained=classical, classical_frozen=None),
    )
    if isinstance(model, QuantumModel) and model.front:
        summary.parameters.before_encoder = sum(p.numel() for p in model.front.parameters())
    summary.qubits = assembly.executor.circuit.qubits if assembly.executor else spec.qubits
    providers = [registry.provider_of(block.kind, block.name) for block in blocks if block.packaged]
    manifest = Manifest(
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        versions={name: _version(name) for name in (*_RECORDED_PACKAGES, *providers)},
        config=spec,
        unpackaged=[block.kind for block in blocks if not block.packaged],
        data_schema=schema,
        data_sha256=splits.data.digest,
        summary=summary,
        circuit=assembly.executor.circuit if assembly.executor else None,
    )
    if isinstance(head := assembly.head.instance, TracedHead):
        summary.ansatz, manifest.written = head.name, [*head.written]
    return Prepared(assembly, RawParts(splits, feature), manifest)


def _as_trained(splits: Splits, settings: RunSettings) -> Splits:
    """A tuned run trains on the validation split too, unless that is to fit a temperature."""
    return splits.without_validation() if settings.tune and not settings.calibrate else splits


def _unused_settings(config: RunConfig, assembly: Assembly) -> list[str]:
    names, cause = [], "A tuned run holds no samples out to stop by"
    if config.tune and not config.calibrate:
        names = ["patience"]
    if assembly.solution:
        names = ["epochs", "patience", "lr", "weight_decay"]
        cause = f"The head {assembly.head.name} is fitted by solving, in one step"
    changed = [n for n in names if getattr(config, n) != RunConfig.model_fields[n].default]
    return [f"{cause}, so it has no use for {', '.join(map(setting, changed))}."] if changed else []
