"""Principal components as a qlego feature block."""

from qlego_core import BlockInfo, Option, hookimpl


@hookimpl
def qlego_feature_blocks() -> list[BlockInfo]:
    standardize = Option(
        "standardize", bool, None, "Give each column unit variance first (default: for tables)"
    )
    return [
        BlockInfo(
            name="pca",
            summary="The leading principal components of the samples",
            target="qlego_pca.block:PrincipalComponents",
            api_version=1,
            options=(standardize,),
        )
    ]
