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
from qlego_core.features.extraction import Extractor, Parts, fit_extractor
from qlego_core.features.weights import make_feature
from qlego_core.protocols.feature import FeatureBlock, FitContext
from qlego_core.registry.making import Block
from qlego_core.registry.options import by_kind
from qlego_core.runs.config import Objects, RunConfig
from qlego_core.runs.defaults import objective_of, with_defaults
from qlego_core.runs.manifest import DataCounts, Manifest, Parameters, Summary
from qlego_core.training.assembly import Assembly, assemble
from qlego_core.training.model import CircuitModel, DressedModel

_RECORDED_PACKAGES = ("qlego-learn", "torch", "numpy", "numba", "scikit-learn")
_version = cache(metadata.version)


@dataclass(frozen=True, eq=False)
class Prepared:
    splits: Splits
    feature: Block[FeatureBlock]
    assembly: Assembly
    manifest: Manifest

    def extract(self, progress: Progress, weights: Floats | None = None) -> tuple[Extractor, Parts]:
        """Fit the frozen half, and note it in the manifest. `weights` are the samples'."""
        config = self.manifest.config
        seed = derive_seed(config.seed, "features")
        context = FitContext(width=self.assembly.width, seed=seed, progress=progress)
        extractor, parts = fit_extractor(
            self.feature, self.splits, context, config.data.data, weights
        )
        self.manifest.summary.feature_origin = extractor.origin
        self.manifest.summary.parameters.classical_frozen = extractor.parameter_count()
        return extractor, parts


def prepare(
    config: RunConfig, splits: Splits, progress: Progress, objects: Objects | None = None
) -> Prepared:
    """A tuned run's settings are already chosen, so it trains on the validation split too,
    unless a temperature is to be fitted to that."""
    schema, objects, typed = splits.schema, objects or {}, config
    if config.head == "auto":
        raise QlegoError("The head auto is a search, which can't be run here. Name a head.")
    splits = splits.without_validation() if config.tune and not config.calibrate else splits
    config = with_defaults(config, splits, objects)
    given = by_kind(config.options)["feature"]
    feature = make_feature(objects.get("feature", config.feature), given, schema.kind)
    if feature.instance.unit_free:
        schema = schema.model_copy(update={"magnitude": None})
        splits = replace(splits, schema=schema)
    assembly = assemble(config.blueprint(objects), objective_of(splits), progress=progress)
    if config.calibrate and not assembly.objective.decides:
        raise QlegoError(
            f"{setting('calibrate', True)} scales probabilities: {schema.task} has none."
        )
    for warning in (*assembly.objective.warnings(), *_idle_settings(typed, assembly)):
        progress.warn(warning)
    blocks: list[Block[Any]] = [feature, assembly.encoder, assembly.head, assembly.backend]
    config, model = _resolved(config, assembly, blocks), assembly.model
    assert config.qubits is not None
    quantum, classical = model.parameter_counts()
    summary = Summary(
        task=schema.task,
        blocks={block.kind: block.name for block in blocks},
        qubits=config.qubits,
        layers=config.layers,
        shots=config.shots,
        auto_shots=config.auto_shots,
        noise=config.noise,
        executed_on=assembly.executed_on(),
        solution=assembly.solution,
        data=DataCounts(
            train=len(splits.train),
            validation=len(splits.validation),
            test=min(len(splits.test), config.limit or len(splits.test)),
            classes=len(schema.labels),
            labels=list(schema.labels),
        ),
        parameters=Parameters(quantum=quantum, classical_trained=classical, classical_frozen=None),
    )
    if isinstance(model, DressedModel):
        summary.parameters.before_encoder = sum(p.numel() for p in model.front.parameters())
    providers = [registry.provider_of(block.kind, block.name) for block in blocks if block.packaged]
    manifest = Manifest(
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        versions={name: _version(name) for name in (*_RECORDED_PACKAGES, *providers)},
        config=config,
        unpackaged=[block.kind for block in blocks if not block.packaged],
        data_schema=schema,
        data_sha256=splits.data.digest,
        summary=summary,
        circuit=model.circuit if isinstance(model, CircuitModel) else None,
    )
    return Prepared(splits, feature, assembly, manifest)


def _idle_settings(typed: RunConfig, assembly: Assembly) -> list[str]:
    names, cause = [], "A tuned run holds no samples out to stop by"
    if typed.tune and not typed.calibrate:
        names = ["patience"]
    if assembly.solution:
        names = ["epochs", "patience", "lr", "weight_decay"]
        cause = f"The head {assembly.head.name} is fitted by solving, in one step"
    changed = [n for n in names if getattr(typed, n) != RunConfig.model_fields[n].default]
    return [f"{cause}, so it has no use for {', '.join(map(setting, changed))}."] * bool(changed)


def _resolved(config: RunConfig, assembly: Assembly, blocks: list[Block[Any]]) -> RunConfig:
    """The config with nothing left to a default, nor to the folder that the command ran in."""
    options = {
        f"{block.kind}.{name}": value
        for block in blocks
        if assembly.executor or block.kind in ("feature", "head")
        for name, value in block.stored_options.items()
    }
    names: dict[str, Any] = {block.kind: block.name for block in blocks}
    chosen = {name: getattr(assembly.blueprint, name) for name in ("layers", "shots", "gradient")}
    return config.model_copy(update=names | chosen | {"options": options}).from_any_folder()
