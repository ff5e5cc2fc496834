"""All that can be checked and chosen before any work: the blocks, and the run's manifest."""

from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import metadata
from typing import Any

from qlego_core import registry
from qlego_core._util.progress import Progress
from qlego_core._util.seeds import derive_seed
from qlego_core.data.splitting import Splits
from qlego_core.features.extraction import Extractor, Parts, fit_extractor
from qlego_core.features.weights import make_feature
from qlego_core.protocols.feature import FeatureBlock, FitContext
from qlego_core.registry.making import Block
from qlego_core.registry.options import by_kind
from qlego_core.runs.config import RunConfig
from qlego_core.runs.manifest import DataCounts, Manifest, Parameters, Summary
from qlego_core.training.assembly import Assembly, Objects, assemble
from qlego_core.training.defaults import with_defaults
from qlego_core.training.model import QuantumModel, request_sizes
from qlego_core.training.workload import training_requests

_RECORDED_PACKAGES = ("qlego-learn", "torch", "numpy", "numba", "scikit-learn")


@dataclass(frozen=True, eq=False)
class Prepared:
    splits: Splits
    feature: Block[FeatureBlock]
    assembly: Assembly
    manifest: Manifest

    def extract(self, progress: Progress, data_name: str | None) -> tuple[Extractor, Parts]:
        """Fit the frozen half, and note it in the manifest."""
        seed = derive_seed(self.assembly.config.seed, "features")
        context = FitContext(width=self.assembly.width, seed=seed, progress=progress)
        extractor, parts = fit_extractor(self.feature, self.splits, context, data_name)
        self.manifest.summary.feature_origin = extractor.origin
        self.manifest.summary.parameters.classical_frozen = extractor.parameter_count()
        return extractor, parts


def prepare(
    config: RunConfig, splits: Splits, progress: Progress, objects: Objects | None = None
) -> Prepared:
    schema, objects = splits.schema, objects or {}
    config = with_defaults(config, splits)
    given = by_kind(config.options)["feature"]
    feature = make_feature(objects.get("feature", config.feature), given, schema.kind)
    assembly = assemble(config, len(schema.labels), objects, progress=progress)
    blocks: list[Block[Any]] = [feature, assembly.encoder, assembly.head, assembly.backend]
    config, model = _resolved(assembly, blocks), assembly.model
    assert config.qubits is not None
    quantum, classical = model.parameter_counts()
    summary = Summary(
        blocks={block.kind: block.name for block in blocks},
        qubits=config.qubits,
        layers=config.layers,
        shots=config.shots,
        noise=config.noise,
        executed_on=assembly.executed_on(),
        data=DataCounts(
            train=len(splits.train),
            validation=len(splits.validation),
            test=min(len(splits.test), config.limit or len(splits.test)),
            classes=len(schema.labels),
            labels=list(schema.labels),
        ),
        parameters=Parameters(quantum=quantum, classical_trained=classical, classical_frozen=None),
    )
    providers = [registry.provider_of(block.kind, block.name) for block in blocks if block.packaged]
    manifest = Manifest(
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        versions={name: metadata.version(name) for name in (*_RECORDED_PACKAGES, *providers)},
        config=config,
        unpackaged=[block.kind for block in blocks if not block.packaged],
        data_schema=schema,
        data_sha256=splits.data.digest,
        summary=summary,
        circuit=model.circuit if isinstance(model, QuantumModel) else None,
    )
    return Prepared(splits, feature, assembly, manifest)


def planned_requests(assembly: Assembly, data: DataCounts, epochs_done: int = 0) -> list[int]:
    """The rows of each request that the backend has still to get."""
    epochs = assembly.config.epochs - epochs_done
    training = training_requests(assembly, data.train, data.validation, epochs)
    return training + request_sizes(data.test)


def _resolved(assembly: Assembly, blocks: list[Block[Any]]) -> RunConfig:
    """The config with nothing left to a default, nor to the folder that the command ran in."""
    config = assembly.config
    options = {
        f"{block.kind}.{name}": value
        for block in blocks
        if assembly.executor or block.kind in ("feature", "head")
        for name, value in block.stored_options.items()
    }
    names: dict[str, Any] = {block.kind: block.name for block in blocks}
    return config.model_copy(update=names | {"options": options}).from_any_folder()
