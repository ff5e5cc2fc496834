"""A bank of motifs slid along both strands: the sliding train with diagonal cores.

Each of the `bond` channels is then a position weight matrix, and a window's response is how much
likelier the matrix makes it than chance. That costs `bond` times less than full cores, which buys
many more channels. A motif's score is the log of its mean response over a floor, so that weak
matches count for nothing. Peaks are often centred on their summits, so each motif also learns how
far to prefer the middle of a sequence.

The motifs are trained in committees, each under its own classifier, and the evidence for a class
is the committees' mean logit. That overfits less than one classifier over all of them.

The features are:

    width       the scores, anywhere in the sequence, of the most useful unlike motifs
    classes     the evidence for each class, with the motifs weighted by place
    classes     the same with motifs anywhere, for data that isn't centred as the source was
    4           GC content, CpG density, repetitiveness and likeness to Alu
"""

import math

import quimb.tensor as qtn
import torch

from qlego_ttn.genome import alu, composition, repetitiveness
from qlego_ttn.layout import VARIANCE_FLOOR, Design, Layout, weights
from qlego_ttn.sequences import BASES, batch_size_for, filled

_COMMITTEE = 32
_NOISE, _PULL = 0.3, 0.2
_MIDDLE = 0.3  # the deviation of the Gaussian over places, in half lengths
_ALIKE = 0.7  # the correlation of two motifs' scores
_SHARE_WITH_SITE = 0.1
_MOTIF_USE = 0.3  # A projection keeps the evidence and the fixed features before any one motif.


class Motifs(Layout):
    learning_rate = 0.05
    steps = 800

    chosen: torch.Tensor
    evidence: torch.Tensor
    sites: torch.Tensor  # the bases of each chosen motif's best matches, for its logo

    def __init__(self, design: Design, window: int, classes: int) -> None:
        super().__init__(design)
        self.outputs = design.width + 2 * classes + 4
        self.learnt_outputs = design.bond
        self.committees = max(1, design.bond // _COMMITTEE)
        self.batch_size = batch_size_for(design)
        self.logits = weights(design.bond, window, BASES)
        self.floor = weights(design.bond)
        self.centred = weights(design.bond)
        self.register_buffer("chosen", torch.zeros(design.width, dtype=torch.int64))
        self.register_buffer("evidence", torch.zeros(design.bond, classes, dtype=torch.float32))
        self.register_buffer("sites", torch.zeros(design.width, window, BASES, dtype=torch.float32))

    def start(self, probe: torch.Tensor, random: torch.Generator) -> None:
        self.logits.normal_(std=_NOISE, generator=random)

    def penalty(self) -> torch.Tensor:
        return _PULL * self.logits.square().sum()

    def network(self) -> qtn.MatrixProductState:
        first, *middle = BASES * self.logits.softmax(2).permute(1, 2, 0)
        last = torch.eye(self.design.bond, dtype=first.dtype)[:, self.chosen]
        cores = [first, *(torch.diag_embed(core).transpose(0, 1) for core in middle), last]
        return qtn.MatrixProductState(cores, shape="lpr")

    def learnt(self, x: torch.Tensor) -> torch.Tensor:
        return self._scores(x)[0]

    def conclude(self, samples: list[torch.Tensor], classifier: torch.Tensor) -> torch.Tensor:
        learnt = torch.cat([self.learnt(x) for x in samples])
        contrast = (classifier - classifier.mean(dim=0)).T / self.committees
        spread = (learnt.var(dim=0) + VARIANCE_FLOOR).sqrt()
        self.evidence = (contrast / spread[:, None]).contiguous()
        # Each committee finds the main motif again. Its copies vouch for it, and go to the back.
        z = (learnt - learnt.mean(dim=0)) / spread
        alike = z.T @ z / len(z) > _ALIKE
        worth = (z.T @ (z @ contrast) * contrast).sum(dim=1)  # its share of the logits' variance
        order = worth.argsort(descending=True, stable=True)
        is_copy = alike[order][:, order].tril(-1).any(dim=1)
        order = torch.cat([order[~is_copy], order[is_copy]])
        self.chosen = order[torch.arange(self.design.width) % len(order)]
        self.sites = self._best_matches(samples)
        use = torch.ones(self.outputs, dtype=torch.float32)
        share = (alike.to(worth) @ worth).clamp(min=1e-12).sqrt()[self.chosen]
        use[: self.design.width] = _MOTIF_USE * share / share.max()
        return use

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        placed, anywhere = self._scores(x)
        whole, _ = filled(x, self.logits.shape[1])
        learnt = [anywhere[:, self.chosen], placed @ self.evidence, anywhere @ self.evidence]
        return torch.column_stack([*learnt, composition(whole), repetitiveness(whole), alu(whole)])

    def _best_matches(self, samples: list[torch.Tensor]) -> torch.Tensor:
        """The mean of the best window of each of the sequences that match a motif best."""
        odds = self.logits[self.chosen].log_softmax(2).flatten(1) + math.log(BASES)
        scores, sites = [], []
        for batch in samples:
            x, _ = filled(batch, self.logits.shape[1])
            strands = (
                each.flatten(1).unfold(1, odds.shape[1], BASES) for each in (x, x.flip(1, 2))
            )
            windows = torch.cat(list(strands), dim=1)
            best = (windows.floor() @ odds.T).max(dim=1)
            scores.append(best.values)
            sites.append(torch.take_along_dim(windows, best.indices[..., None], dim=1))
        top = torch.cat(scores).topk(math.ceil(_SHARE_WITH_SITE * sum(map(len, scores))), dim=0)
        found = torch.take_along_dim(torch.cat(sites), top.indices[..., None], dim=0)
        counts = found.sum(dim=0).view(self.sites.shape) + 1 / BASES
        return counts / counts.sum(dim=2, keepdim=True)

    def _scores(self, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Each motif's score with its own weighting of the places, and with an even one."""
        window = self.logits.shape[1]
        x, lengths = filled(x, window)
        odds = self.logits.log_softmax(2) + math.log(BASES)
        strands = torch.cat([odds, odds.flip(1, 2)]).flatten(1)
        # Rounded down, N is all zeros, and so a factor of 1.
        windows = x.floor().flatten(1).unfold(1, BASES * window, BASES)
        responses = (windows @ strands.T).exp_()

        place, last = torch.arange(windows.shape[1]), (lengths - window)[:, None]
        offset = (2 * place - last).to(x) / last.clamp(min=1)
        even = (place <= last).to(x)
        places = torch.stack([even * torch.exp(-0.5 * (offset / _MIDDLE) ** 2), even], dim=1)
        pooled = (places / places.sum(dim=2, keepdim=True)) @ responses
        middle, anywhere = torch.unflatten(pooled, 2, (2, -1)).mean(dim=2).unbind(1)
        placed = torch.lerp(anywhere, middle, torch.sigmoid(3 * self.centred))
        return torch.log(placed + self.floor.exp()), torch.log(anywhere + self.floor.exp())
