"""Fixed features of a sequence: how regulatory DNA differs most from the rest of a genome.

Shuffled negatives match their sources in composition and hold no repeats, so pre-training against
them learns none of this.
"""

from functools import cache

import torch

# The consensus of Alu, which is a tenth of the human genome. It is rich in G, C and CpG, so that
# by composition alone it passes for a promoter.
_ALU = (
    "GGCCGGGCGCGGTGGCTCACGCCTGTAATCCCAGCACTTTGGGAGGCCGAGGCGGGCGGATCACCTGAGGTCAGGAGTTCGAGACCAGCCTGGC"
    "CAACATGGTGAAACCCCGTCTCTACTAAAAATACAAAAATTAGCCGGGCGTGGTGGCGCGCGCCTGTAATCCCAGCTACTCGGGAGGCTGAGGC"
    "AGGAGAATCGCTTGAACCCGGGAGGCGGAGGTTGCAGTGAGCCGAGATCGCGCCACTGCACTCCAGCCTGGGCGACAGAGCGAGACTCCGTCTC"
)
_WORD = 9
_CHANCE_WORDS, _MANY_WORDS = 0.03, 0.2  # shares of a sequence's words that are Alu's


def composition(x: torch.Tensor) -> torch.Tensor:
    """The share of G and C, and the log of the CpG count for each 100 bases."""
    c, g, bases = x[..., 1], x[..., 2], x.sum(dim=(1, 2))
    cpg = (c[:, :-1] * g[:, 1:]).sum(dim=1)
    return torch.stack([(c + g).sum(dim=1) / bases, torch.log1p(100 * cpg / bases)], dim=1)


def repetitiveness(x: torch.Tensor) -> torch.Tensor:
    """The log of how often two of a sequence's triplets are the same, as in simple repeats."""
    pairs = (x[:, :-2, :, None] * x[:, 1:-1, None, :]).flatten(2)
    counts = pairs.transpose(1, 2) @ x[:, 2:]
    triplets = counts.sum(dim=(1, 2))
    same = (counts.square().sum(dim=(1, 2)) - triplets).clamp(min=0)
    return torch.log((64 * same + 1) / (triplets * (triplets - 1) + 1))


def alu(x: torch.Tensor) -> torch.Tensor:
    """From 0, for as many of Alu's words as chance gives, to 1, for a copy of it."""
    if x.shape[1] < _WORD:
        return x.new_zeros(len(x))
    known = (x.amax(dim=2) == 1).unfold(1, _WORD, 1).all(dim=2)
    found = _alu_words()[_words(x.argmax(dim=2))] & known
    share = found.sum(dim=1) / known.sum(dim=1).clamp(min=1)
    return ((share - _CHANCE_WORDS) / (_MANY_WORDS - _CHANCE_WORDS)).clamp(0, 1).to(x.dtype)


def _words(bases: torch.Tensor) -> torch.Tensor:
    return (bases.unfold(1, _WORD, 1) * 4 ** torch.arange(_WORD)).sum(dim=2)


@cache
def _alu_words() -> torch.Tensor:
    """A flag for each word. Most of Alu's CpGs have decayed to TpG or CpA, so those count too."""
    copies = (_ALU, _ALU.replace("CG", "TG"), _ALU.replace("CG", "CA"))
    bases = torch.tensor([["ACGT".index(base) for base in copy] for copy in copies])
    flags = torch.zeros(4**_WORD, dtype=torch.bool)
    flags[_words(torch.cat([bases, 3 - bases.flip(1)]))] = True
    return flags
