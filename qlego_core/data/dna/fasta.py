"""FASTA files, whose titles may hold labels and groups: `>id class=1`, `>id|1` or `>pos_7`."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np

from qlego_core._util.errors import QlegoError
from qlego_core.data import files
from qlego_core.data.dna.sequences import checked_sequences, seem_sequences
from qlego_core.data.piece import Piece, Wanted
from qlego_core.data.words import find_name

_NAMED = re.compile(r"""([A-Za-z][\w.-]*)(?: ?= ?|: ?)("[^"]*"|[^\s|;,\]]+)""")
_BRACKETED = re.compile(r"\[([\w.-]+)=([^]]*)]")  # as NCBI writes them, with spaces inside
_SUFFIX = re.compile(r"^\S*_([^\s_|;,]+)(?!\S)")
_WORD = re.compile(r"[^\s|;,]+")
_PREFIX = re.compile(r"[A-Za-z]*")


def _lines(file: TextIO) -> Iterator[str]:
    return (line for line in map(str.strip, file) if line and line[0] not in ";#!")


def starts_as_fasta(path: Path) -> bool:
    with files.open_text(path) as file:
        first, second = islice(chain(_lines(file), ["", ""]), 2)
    # A message that opens with a quotation starts with '>' too.
    return first.startswith(">") and seem_sequences([second])


def read_fasta(path: Path, wanted: Wanted) -> Piece:
    from Bio.SeqIO.FastaIO import SimpleFastaParser

    with files.opening(path), files.open_text(path) as file:
        lines = _lines(file)
        first = next(lines, "")
        records = list(SimpleFastaParser(chain([first], lines)))
    if not records or (not first.startswith(">") and seem_sequences([first])):
        raise QlegoError(
            f"{path} is not FASTA: its first line doesn't start with '>'. Give each sequence a "
            "title, or for one sequence a line, end the file's name in .txt."
        )
    if not first.startswith(">"):
        wanted.progress.note(f"{path}: skipped the text above the first record.")
    titles, texts = zip(*records, strict=True)
    names = [(title.split() or [str(row)])[0] for row, title in enumerate(titles)]
    sequences = checked_sequences(
        list(texts), lambda row: f"{path}, record {row + 1} ({names[row]!r})"
    )
    piece = Piece(source=str(path), kind="sequence", content=sequences, names=np.array(names))
    return _with_fields(piece, _fields(titles), wanted)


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


def _with_fields(piece: Piece, fields: dict[str, list[str]], wanted: Wanted) -> Piece:
    label = wanted.label_columns(fields)
    group = find_name([wanted.group_name], fields) if wanted.group_name else None
    piece = piece.marked({name: cells for name, cells in fields.items() if name != group}, wanted)
    offered = tuple(name for name in fields if name in (*label, group, *piece.marks))
    piece = replace(piece, fields=offered, columns=tuple(fields), label_fields=label)
    if not (label and wanted.labelled) and not group:
        return piece
    from qlego_core.data.tabular import tables
    from qlego_core.data.tabular.table import table_from_frame

    table = table_from_frame(fields, f"The titles of {piece.source}", in_file=True)
    return replace(
        piece,
        labels=tables.every_label(table, label, wanted) if label and wanted.labelled else None,
        groups=tables.groups_of(table, group) if group else None,
    )
