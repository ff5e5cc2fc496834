"""More file formats for qlego. Each reader imports its library only when a file needs it."""

from qlego_core import ReaderInfo, hookimpl


def _reader(
    name: str, target: str, endings: str, kind: str | None, claims: str | None = None
) -> ReaderInfo:
    return ReaderInfo(
        name=name,
        target=f"qlego_formats.{target}",
        api_version=1,
        endings=tuple(endings.split()),
        kind=kind,
        claims=claims and f"qlego_formats.starts:{claims}",
    )


@hookimpl
def qlego_data() -> list[ReaderInfo]:
    text, libsvm = ".txt .txt.gz", ".libsvm .libsvm.gz .svm .svm.gz .svmlight .svmlight.gz"
    return [
        _reader("excel", "tables:read_workbook", ".xlsx .xlsm .xls", "table"),
        _reader("stata", "tables:read_stata", ".dta", "table"),
        _reader("sas", "tables:read_sas", ".sas7bdat .xpt", "table"),
        _reader("feather", "tables:read_feather", ".feather", "table"),
        _reader("arff", "arff:read", ".arff .arff.gz", "table"),
        _reader("arff-text", "arff:read", text, "table", "is_arff"),
        _reader("fasttext", "tables:read_fasttext", text, "table", "is_fasttext"),
        _reader("libsvm", "arrays:read_libsvm", libsvm, "table"),
        _reader("libsvm-text", "arrays:read_libsvm", text, "table", "is_libsvm"),
        _reader("idx", "arrays:read_idx", "-ubyte -ubyte.gz", None),
        _reader("hdf5", "hdf5:read", ".h5 .hdf5 .nc .nc4", None),
        _reader("matlab", "matlab:read", ".mat", None),
        # The core hands it the pictures that Pillow would cut to 8 bits, whatever their ending.
        _reader("deep-picture", "pictures:read", "", "image"),
    ]
