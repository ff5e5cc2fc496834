"""`pretrain`: fitting a feature block on source data, to be used frozen elsewhere."""

from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from qlego_core import registry
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import Progress
from qlego_core.data.reading import read
from qlego_core.data.spec import DataSpec
from qlego_core.data.splitting import split
from qlego_core.features.pretrained import Pretrained, Provenance, own_options
from qlego_core.features.weights import as_learnt, make_feature
from qlego_core.protocols.feature import FitContext
from qlego_core.registry.options import by_kind

# A block that can be pre-trained sets its own width, so this one only fills the field.
_ANY_WIDTH = 8


def pretrain(
    name: str, options: Mapping[str, Any], source: DataSpec, seed: int, progress: Progress
) -> Pretrained:
    if not getattr(registry.load_class("feature", name), "pretrainable", False):
        raise QlegoError(
            f"The feature block {name} doesn't learn from labels, so it can't be pre-trained. "
            "ttn does."
        )
    for key in options:
        if not key.startswith("feature.") or key in ("feature.weights", "feature.projection"):
            raise QlegoError(f"Pre-training can't honour {key}. Set it in `qlego assemble`.")
    corpus = read(source, seed, progress)
    data = split(corpus, seed, progress, test=False).data
    block = make_feature(name, by_kind(options)["feature"], data.kind)
    context = FitContext(width=_ANY_WIDTH, seed=seed, progress=progress)
    block.instance.fit(as_learnt(block.instance, data), context)
    provenance = Provenance(
        feature=name,
        options=own_options(block),
        source=Path(source.data).name,
        source_sha256=data.digest,
        kind=data.kind,
        samples=len(data),
        labels=list(data.labels),
        seed=seed,
        qlego=metadata.version("qlego-learn"),
    )
    return Pretrained(provenance, block.instance.state())
