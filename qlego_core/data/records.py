"""The built-in readers and data sets, declared through the same hook as any plugin's."""

from typing import Any

from qlego_core.registry.hookspecs import hookimpl
from qlego_core.registry.records import DatasetInfo, ReaderInfo

_TEXT = ".csv .tsv .tab .txt .seq"
_PICTURES = ".png .jpg .jpeg .tif .tiff .bmp .gif .webp .pgm .ppm"
_ARFF = "tabular.weka:read_arff"
_FASTA = "dna.fasta:read_fasta"


def _reader(name: str, target: str, endings: str, kind: str | None, **more: Any) -> ReaderInfo:
    target, taken = f"qlego_core.data.{target}", tuple(endings.split())
    return ReaderInfo(name=name, target=target, api_version=1, endings=taken, kind=kind, **more)


def _or_gzipped(endings: str) -> str:
    return " ".join(f"{ending} {ending}.gz" for ending in endings.split())


def _data_set(name: str, target: str, *, generated: bool = True) -> DatasetInfo:
    target = f"qlego_core.data.{target}"
    return DatasetInfo(name=name, target=target, api_version=1, generated=generated)


@hookimpl
def qlego_data() -> list[ReaderInfo | DatasetInfo]:
    is_arff = "qlego_core.data.tabular.weka:starts_as_arff"
    is_fasta = "qlego_core.data.dna.fasta:starts_as_fasta"
    return [
        _reader("csv", "tabular.formats:read_text", _or_gzipped(_TEXT), "table"),
        _reader("excel", "tabular.formats:read_excel", ".xlsx .xlsm", "table"),
        _reader("parquet", "tabular.formats:read_parquet", ".parquet .pq", "table"),
        _reader("arff", _ARFF, _or_gzipped(".arff"), "table"),
        _reader("arff-text", _ARFF, _or_gzipped(".txt"), "table", claims=is_arff),
        _reader("json-lines", "tabular.formats:read_lines", _or_gzipped(".jsonl .ndjson"), "table"),
        _reader("arrays", "stacks:read_stack", ".npy .npz .h5 .hdf5 .nc .nc4 .mat", None),
        _reader("picture", "images.pixels:read_picture", _PICTURES, "image", one_sample=True),
        _reader("npy-image", "images.pixels:read_npy", ".npy", "image", one_sample=True),
        _reader("fasta", _FASTA, _or_gzipped(".fa .fasta .fna .fas"), "sequence"),
        _reader("fasta-text", _FASTA, _or_gzipped(_TEXT), "sequence", claims=is_fasta),
        _data_set("quantum-dots", "generated:quantum_dots"),
        _data_set("quantum-dots-clean", "generated:quantum_dots_clean"),
        _data_set("dna-motifs", "generated:dna_motifs"),
        _data_set("digits", "named:digits", generated=False),
    ]
