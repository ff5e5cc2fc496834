"""FASTA files, whose titles may hold labels and groups: `>id class=1`, `>id|1` or `>pos_7`."""

import gzip
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from qlego_core import QlegoError
from qlego_dna.sequences import checked_sequences, seem_sequences

# No field of a title has a space in its name.
_ID, _BASES = "record id", "record bases"
_NAMED = re.compile(r"""([A-Za-z][\w.-]*)(?: ?= ?|: ?)("[^"]*"|[^\s|;,\]]+)""")
_BRACKETED = re.compile(r"\[([\w.-]+)=([^]]*)]")  # as NCBI writes them, with spaces inside
_SUFFIX = re.compile(r"^\S*_([^\s_|;,]+)(?!\S)")
_WORD = re.compile(r"[^\s|;,]+")
_PREFIX = re.compile(r"[A-Za-z]*")


def _lines(file: TextIO) -> Iterator[str]:
    return (line for line in map(str.strip, file) if line and line[0] not in ";#!")


def starts_as_fasta(path: Path) -> bool:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig") as file:
        first, second = islice(chain(_lines(file), ["", ""]), 2)
    # A message that opens with a quotation starts with '>' too.
    return first.startswith(">") and seem_sequences([second])


def read_seq(path: Path, context: Any) -> Any:
    """DeepBind's .seq files are tables."""
    return context.read_table()


def read(path: Path, context: Any) -> Any:
    """A DataFrame with a row for each record, and a column for each field of the titles."""
    # Every text file is offered to this module, and these are slow to import.
    import pandas as pd
    from Bio.SeqIO.FastaIO import SimpleFastaParser

    with context.open_text() as file:
        lines = _lines(file)
        first = next(lines, "")
        records = list(SimpleFastaParser(chain([first], lines)))
    if not records or (not first.startswith(">") and seem_sequences([first])):
        raise QlegoError(
            f"{path} is not FASTA: its first line doesn't start with '>'. Give each sequence a "
            "title, or for one sequence a line, end the file's name in .txt."
        )
    if not first.startswith(">"):
        context.progress.note(f"{path}: skipped the text above the first record.")
    titles, texts = zip(*records, strict=True)
    names = [(title.split() or [str(row)])[0] for row, title in enumerate(titles)]
    sequences = checked_sequences(
        list(texts), lambda row: f"{path}, record {row + 1} ({names[row]!r})"
    )
    frame = pd.DataFrame({_ID: names, _BASES: sequences, **_fields(titles)})
    frame.attrs = {"id": _ID, "samples": ("sequence", _BASES)}
    return frame


def _fields(titles: tuple[str, ...]) -> dict[str, list[str]]:
    """What most titles have: values by name, words by their place from 1, and the id's two ends."""
    found: dict[str, dict[int, str]] = defaultdict(dict)
    for row, title in enumerate(titles):
        words = enumerate(_WORD.findall(title)[:12], 1)
        ends = [("prefix", _PREFIX.findall(title)[0])]
        ends += [("suffix", suffix) for suffix in _SUFFIX.findall(title)]
        for name, value in (*_NAMED.findall(title), *_BRACKETED.findall(title), *words, *ends):
            found[str(name)][row] = value.strip('"')
    common = {name: cells for name, cells in found.items() if 2 * len(cells) > len(titles)}
    return {name: [c.get(row, "") for row in range(len(titles))] for name, c in common.items()}
