"""The built-in readers and data sets, declared through the same hook as any plugin's."""

from typing import Any

from qlego_core.registry.hookspecs import hookimpl
from qlego_core.registry.records import DatasetInfo, ReaderInfo

PICTURES = ".png .jpg .jpeg .jfif .jpe .tif .tiff .bmp .gif .webp .pgm .ppm"


def _reader(name: str, target: str, endings: str, kind: str | None, **more: Any) -> ReaderInfo:
    target, taken = f"qlego_core.data.readers.{target}", tuple(endings.split())
    return ReaderInfo(name=name, target=target, api_version=1, endings=taken, kind=kind, **more)


def _or_gzipped(endings: str) -> str:
    return " ".join(f"{ending} {ending}.gz" for ending in endings.split())


def _data_set(name: str, target: str, *, generated: bool = True) -> DatasetInfo:
    target = f"qlego_core.data.{target}"
    return DatasetInfo(name=name, target=target, api_version=1, generated=generated)


@hookimpl
def qlego_data() -> list[ReaderInfo | DatasetInfo]:
    return [
        _reader("csv", "documents:read_text", _or_gzipped(".csv .tsv .tab .txt"), "table"),
        _reader("parquet", "documents:read_parquet", ".parquet .pq", "table"),
        _reader("json-lines", "documents:read_lines", _or_gzipped(".jsonl .ndjson"), "table"),
        _reader("npy", "numpy_files:read_npy", ".npy", None),
        _reader("npz", "numpy_files:read_npz", ".npz", None),
        _reader("picture", "pictures:read_picture", PICTURES, "image", one_sample=True),
        _reader("npy-image", "numpy_files:read_npy", ".npy", "image", one_sample=True),
        _data_set("quantum-dots", "generated:quantum_dots"),
        _data_set("quantum-dots-clean", "generated:quantum_dots_clean"),
        _data_set("digits", "named:digits", generated=False),
    ]
