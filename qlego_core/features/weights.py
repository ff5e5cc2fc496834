"""Choosing a feature block's weights: a file, source data, the training split, or its own."""

import hashlib
import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

from torch import nn

from qlego_core import registry
from qlego_core._util.errors import QlegoError
from qlego_core.data.named import is_generated, maker, source_data
from qlego_core.data.splitting import strata
from qlego_core.features.caching import cached
from qlego_core.features.module import TorchModule
from qlego_core.features.pretrained import Pretrained, own_options
from qlego_core.protocols.dataset import Dataset
from qlego_core.protocols.feature import BlockState, FeatureBlock, FitContext
from qlego_core.registry.making import Block, make_block
from qlego_core.registry.records import DataKind

_QUANTILES = 5
_SAW_LABELS = "unlike an ImageNet backbone, it saw labels of the same task"
_MAY_HAVE_SEEN_LABELS = "unlike an ImageNet backbone, it may have seen labels of the same task"


def adopt_feature(feature: object, given: Mapping[str, Any]) -> Block[FeatureBlock]:
    """The block for a name, a `FeatureBlock` or a plain torch module."""
    if isinstance(feature, nn.Module) and not isinstance(feature, FeatureBlock):
        feature = TorchModule(feature)
    return make_block("feature", feature, given)


def make_feature(feature: object, given: Mapping[str, Any], kind: DataKind) -> Block[FeatureBlock]:
    """The unfitted block, if it suits the data. A pre-trained file brings its own options."""
    inputs = registry.find("feature", feature).inputs if isinstance(feature, str) else [kind]
    if kind not in inputs:
        raise QlegoError(
            f"The feature block {feature} takes {' or '.join(inputs)} data, and this is {kind} "
            f"data. Use one of: {', '.join(registry.features_for(kind))}."
        )
    block = adopt_feature(feature, given)
    if (path := _weights_file(block)) is None:
        return block
    origin = Pretrained.read(path).provenance
    if (origin.feature, origin.kind) != (block.name, kind):
        raise QlegoError(
            f"{path} holds {origin.feature} pre-trained on {origin.kind} data, "
            f"and this run needs {block.name} for {kind} data."
        )
    for name, value in origin.options.items():
        if given.get(name) is not None and block.options[name] != value:
            raise QlegoError(
                f"feature.{name}={given[name]} can't be honoured: {path} was pre-trained with "
                f"{'the default' if value is None else value}. Leave it out, or pre-train again."
            )
    return adopt_feature(feature, {**given, **origin.options})


def fit_feature(
    block: Block[FeatureBlock], train: Dataset, context: FitContext, data_name: str | None
) -> str:
    """Give the block its weights, and say in words where they came from."""
    instance, train = block.instance, as_learnt(block.instance, train)
    if (path := _weights_file(block)) is not None:
        pretrained = Pretrained.read(path)
        instance.restore(pretrained.state)
        origin = pretrained.provenance
        return (
            f"pre-trained on {origin.samples:,} labelled samples of {origin.source}, loaded from "
            f"{path.name}; {_MAY_HAVE_SEEN_LABELS}"
        )
    source = instance.pretrained_on or (data_name if is_generated(data_name) else None)
    if instance.pretrainable and source:
        # The source data and its seed are fixed, so one pre-training serves every run.
        _fit_once(block, source, replace(context, seed=0))
        saw = _SAW_LABELS if source == data_name else _MAY_HAVE_SEEN_LABELS
        return f"pre-trained on separately generated {source}; {saw}"
    if instance.pretrainable:
        _fit_once(block, train, context)
        return f"fitted on the training split alone, then frozen; {_SAW_LABELS}"
    instance.fit(train, context)
    fitted = "fitted on the training split" if instance.parameter_count() else "no weights"
    return instance.provenance() or fitted


def as_learnt(block: FeatureBlock, data: Dataset) -> Dataset:
    """With the labels that the block `learns_from`."""
    if block.learns_from == "samples":
        return replace(data, y=None)
    if data.y is None or data.y.ndim == 1 or block.learns_from == "targets":
        return data
    bins = strata(data.y)
    classes = min(_QUANTILES, int(bins.max()) + 1)
    return replace(data, y=bins * classes // (bins.max() + 1), labels=tuple(range(classes)))


def cache_identity(block: Block[FeatureBlock]) -> list[object]:
    """What a cache key must hold of a packaged block's code and preprocessing."""
    provider = registry.provider_of("feature", block.name)
    # A plugin that is being written changes its code without changing its version.
    code = _code_beside(type(block.instance))
    return [block.name, provider, metadata.version(provider), code, own_options(block)]


def _code_beside(defined: Callable[..., object]) -> str:
    paths = sorted(Path(inspect.getfile(defined)).parent.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


def _fit_once(block: Block[FeatureBlock], data: Dataset | str, context: FitContext) -> None:
    """`data` may name a generated set, which is then made only if the cache lacks the block."""

    def fitted(instance: FeatureBlock) -> BlockState:
        instance.fit(source_data(data) if isinstance(data, str) else data, context)
        return instance.state()

    if not block.packaged:
        fitted(block.instance)
        return
    key: list[object] = [cache_identity(block), context.seed]
    if isinstance(data, str):
        key.append([data, _code_beside(maker(data))])
    else:
        key += [data.digest, None if data.y is None else data.y.tolist(), repr(data.labels)]
    fresh = adopt_feature(block.name, block.options).instance
    block.instance.restore(cached("pretrained", key, lambda: fitted(fresh), context.progress))


def _weights_file(block: Block[FeatureBlock]) -> Path | None:
    weights = block.options.get("weights") if block.instance.pretrainable else None
    return Path(str(weights)).expanduser() if weights else None
