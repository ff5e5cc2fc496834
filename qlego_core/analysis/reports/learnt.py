"""The feature block's own figures."""

from qlego_core import registry
from qlego_core.analysis.reports.figures import Plot, house_style
from qlego_core.protocols.feature import FeatureBlock
from qlego_core.runs.folder import RunFolder
from qlego_core.runs.restoring import restore_extractor


@house_style()
def learnt_plots(run: RunFolder) -> list[Plot]:
    """The block's figures. One that draws none is not restored, since loading may be slow."""
    name = run.manifest.config.feature
    if name is None or "feature" in run.manifest.unpackaged:
        return []
    draws = getattr(registry.load_class("feature", name), "figures", FeatureBlock.figures)
    if draws is FeatureBlock.figures:
        return []
    figures = restore_extractor(run).block.instance.figures().items()
    return [Plot.of(f"learnt-{n}", *captioned) for n, captioned in enumerate(figures, start=1)]
