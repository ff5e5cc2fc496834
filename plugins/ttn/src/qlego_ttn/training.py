"""Training a layout on labels, through a linear classifier that is then thrown away."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import cross_entropy

from qlego_core import Dataset, FitContext
from qlego_ttn.layout import VARIANCE_FLOOR, Layout, weights

_CLASSIFIER_RATE = 0.02
_PROBE_VALUES = 4_000_000
_CALIBRATION_SAMPLES = 1024


def train(
    layout: Layout, data: Dataset, y: NDArray[np.integer], steps: int, context: FitContext
) -> tuple[torch.Tensor, torch.Tensor]:
    """Fit `layout` to the classes `y`, numbered from 0, and give its features' centre and gain.

    The gain standardises a feature and weights it by its use to the classifier, so that a
    projection to fewer qubits keeps what matters.
    """
    random = np.random.default_rng(context.seed)
    sampler = _BalancedSampler(y, random)
    with _one_thread(), torch.no_grad():
        probed = max(2, _PROBE_VALUES // int(np.prod(data.x.shape[1:])))
        probe = _samples(data, random.permutation(len(data))[:probed])
        layout.start(probe, torch.Generator().manual_seed(int(random.integers(2**63))))
        classifier = _descend(layout, data, sampler, steps, context)

        batches = range(min(steps, _CALIBRATION_SAMPLES // layout.batch_size))
        samples = [_samples(data, sampler.draw(layout.batch_size)[0]) for _ in batches]
        use = layout.conclude(samples, classifier)
        variance, centre = torch.var_mean(torch.cat([layout(x) for x in samples]), dim=0)
        return centre, use / (variance + VARIANCE_FLOOR).sqrt()


class _BalancedSampler:
    """Draws every class equally often, however rare it is."""

    def __init__(self, y: NDArray[np.integer], random: np.random.Generator) -> None:
        self._rows = np.argsort(y, kind="stable")
        self._counts = np.bincount(y)
        self._starts = self._counts.cumsum() - self._counts
        self._random = random
        self.classes = len(self._counts)
        # As many samples as a balanced set with the same sampling error would have.
        self.effective_size = float(self.classes**2 / (1 / self._counts).sum())

    def draw(self, size: int) -> tuple[NDArray[np.integer], torch.Tensor]:
        """Row numbers, and their classes."""
        y = np.resize(self._random.permutation(self.classes), size)
        rows = self._rows[self._starts[y] + self._random.integers(self._counts[y])]
        return rows, torch.from_numpy(y)


def _descend(
    layout: Layout, data: Dataset, sampler: _BalancedSampler, steps: int, context: FitContext
) -> torch.Tensor:
    """Adam, at a rate that falls to zero over the second half. Gives the classifier's matrix."""
    matrix = weights(sampler.classes, layout.learnt_outputs)
    bias = weights(layout.committees, 1, sampler.classes)
    seats = torch.arange(layout.learnt_outputs) % layout.committees
    members = (seats == torch.arange(layout.committees)[:, None])[:, None]
    groups = [
        {"params": list(layout.parameters()), "lr": layout.learning_rate},
        {"params": [matrix, bias], "lr": _CLASSIFIER_RATE},
    ]
    adam = torch.optim.Adam(groups, betas=(0.9, 0.99))
    schedule = torch.optim.lr_scheduler.LambdaLR(adam, lambda step: min(1, 2 - 2 * step / steps))
    for step in context.progress.track(range(steps), "Training the tensor train", steps):
        if step == steps // 2:
            layout.halfway()
        rows, y = sampler.draw(layout.batch_size)
        with torch.enable_grad():
            features = layout.learnt(_samples(data, rows))
            variance, mean = torch.var_mean(features, dim=0)
            standard = (features - mean) / (variance + VARIANCE_FLOOR).sqrt()
            logits = (standard * members) @ matrix.T + bias
            loss = torch.stack([cross_entropy(each, y) for each in logits]).sum()
            adam.zero_grad()
            torch.autograd.backward(loss + layout.penalty() / sampler.effective_size)
        adam.step()
        schedule.step()
    return matrix


def _samples(data: Dataset, rows: NDArray[np.integer]) -> torch.Tensor:
    return torch.tensor(data.x[rows], dtype=torch.float32)


@contextmanager
def _one_thread() -> Iterator[None]:
    """Sums then round alike on any number of cores, and these small products lose little speed."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
