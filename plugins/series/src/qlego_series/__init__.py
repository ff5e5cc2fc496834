"""Time series for qlego: random convolutions to classify them, and windows to forecast them."""

from qlego_core import BlockInfo, KindInfo, Option, ReaderInfo, hookimpl


@hookimpl
def qlego_feature_blocks() -> list[BlockInfo]:
    layout = Option(
        "layout",
        str,
        None,
        "Which axis of a sample with two comes first",
        choices=("channels-first", "steps-first"),
    )
    return [
        BlockInfo(
            name="rocket",
            summary="Random convolutions of time series, as in MiniROCKET",
            target="qlego_series.rocket:Rocket",
            api_version=1,
            inputs=("series",),
            options=(layout,),
        ),
        BlockInfo(
            name="lags",
            summary="A linear forecast from a window, and the window's latest values",
            target="qlego_series.lags:Lags",
            api_version=1,
            inputs=("window",),
        ),
    ]


@hookimpl
def qlego_data() -> list[KindInfo | ReaderInfo]:
    return [
        KindInfo(name="series", target="qlego_series.series:Series", api_version=1),
        KindInfo(name="window", target="qlego_series.windows:Windows", api_version=1),
        ReaderInfo(
            name="ts",
            target="qlego_series.archive:read_ts",
            api_version=1,
            endings=(".ts", ".ts.gz"),
            kind="series",
        ),
        ReaderInfo(
            name="ucr",
            target="qlego_series.archive:read_ucr",
            api_version=1,
            endings=(".tsv", ".txt", ".tsv.gz", ".txt.gz"),
            kind="table",
            claims="qlego_series.archive:is_ucr",
        ),
    ]
