"""The feature block that extracts nothing."""

from qlego_core._util.arrays import Floats
from qlego_core.protocols.feature import FeatureBlock


class Raw(FeatureBlock):
    # A random projection, so that `raw` is a baseline apart from the `pca` block.
    projection = "random"
    cached = False

    def transform(self, x: Floats) -> Floats:
        return x.reshape(len(x), -1)
