"""`pretrain`: fitting a feature block on source data, to be used frozen elsewhere."""

from importlib import metadata
from pathlib import Path

from qlego_core import registry
from qlego_core._util.errors import QlegoError
from qlego_core._util.progress import Progress
from qlego_core.data.reading import read
from qlego_core.data.splitting import split
from qlego_core.features.pretrained import Pretrained, Provenance, own_options
from qlego_core.features.weights import make_feature
from qlego_core.protocols.feature import FitContext
from qlego_core.registry.options import by_kind
from qlego_core.runs.config import RunConfig

# A block that can be pre-trained sets its own width, so this one only fills the field.
_ANY_WIDTH = 8


def pretrain(config: RunConfig, progress: Progress) -> Pretrained:
    """Uses the config's feature block, its options, the data and the seed."""
    name = str(config.feature)
    if not getattr(registry.load_class("feature", name), "pretrainable", False):
        raise QlegoError(
            f"The feature block {name} doesn't learn from labels, so it can't be pre-trained. "
            "ttn does."
        )
    for key in config.options:
        if not key.startswith("feature.") or key in ("feature.weights", "feature.projection"):
            raise QlegoError(f"Pre-training can't honour {key}. Set it in `qlego assemble`.")
    corpus = read(config.data, config.seed, progress)
    data = split(corpus, config.seed, progress, test=False).data
    block = make_feature(name, by_kind(config.options)["feature"], data.kind)
    block.instance.fit(data, FitContext(width=_ANY_WIDTH, seed=config.seed, progress=progress))
    provenance = Provenance(
        feature=name,
        options=own_options(block),
        source=Path(config.data.data).name,
        source_sha256=data.digest,
        kind=data.kind,
        samples=len(data),
        labels=list(data.labels),
        seed=config.seed,
        qlego=metadata.version("qlego-learn"),
    )
    return Pretrained(provenance, block.instance.state())
