"""DNA for qlego: its files, its one-hot form, shuffled negatives and a generated set."""

from qlego_core import DatasetInfo, KindInfo, ReaderInfo, hookimpl


def _reader(
    name: str, target: str, endings: str, kind: str, claims: str | None = None
) -> ReaderInfo:
    taken = tuple(ending + packed for ending in endings.split() for packed in ("", ".gz"))
    return ReaderInfo(
        name=name,
        target=f"qlego_dna.{target}",
        api_version=1,
        endings=taken,
        kind=kind,
        claims=claims,
    )


@hookimpl
def qlego_data() -> list[KindInfo | ReaderInfo | DatasetInfo]:
    is_fasta = "qlego_dna.fasta:starts_as_fasta"
    return [
        KindInfo(name="sequence", target="qlego_dna.kind:Dna", api_version=1),
        _reader("fasta", "fasta:read", ".fa .fasta .fna .fas", "sequence"),
        _reader("fasta-text", "fasta:read", ".csv .tsv .tab .txt .seq", "sequence", is_fasta),
        _reader("deepbind", "fasta:read_seq", ".seq", "table"),
        DatasetInfo(
            name="dna-motifs", target="qlego_dna.motifs:dna_motifs", api_version=1, generated=True
        ),
    ]
