"""Training the network on labelled scans, through a linear classifier that is then thrown away.

A few decoys join each batch, and some of the features learn to be zero for scans and large for
decoys. Otherwise a blank, noise or a photograph falls among real diagrams, and passes as familiar.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from qlego_core import Dataset, FitContext
from qlego_dots.decoys import decoys
from qlego_dots.device import SIZE
from qlego_dots.network import WIDTH, network, standardised, turned, views

_BATCH, _DECOYS = 60, 8
_ALARMS = 8  # the features that answer to decoys
_MOST_HELD = 30_000
_FILTER_RATE, _OTHER_RATE, _MOMENTUM = 0.035, 0.01, 0.9
_SMOOTHING = 0.05  # Some generated diagrams hide their class.


def train(data: Dataset, y: NDArray[np.integer], steps: int, context: FitContext) -> nn.Sequential:
    """`y` numbers the classes from 0. Each is drawn equally often."""
    with _reproducibly(context.seed):
        x, labels = _held(data, y, min(_MOST_HELD, steps * _BATCH), context)
        chances = 1 / torch.bincount(labels)[labels].double()
        body = network()
        classifier = nn.Linear(WIDTH - _ALARMS, int(y.max()) + 1, dtype=torch.float32)
        model = nn.Sequential(body, classifier)
        filters = {p: torch.zeros_like(p) for p in body.parameters() if p.ndim == 4}
        adam = torch.optim.Adam([p for p in model.parameters() if p.ndim < 4], _OTHER_RATE)
        for step in context.progress.track(range(steps), "Pre-training dotnet", steps):
            rows = torch.multinomial(chances, _BATCH, replacement=True)
            batch = torch.cat([turned(x[rows], step % 8), decoys(_DECOYS)])
            shown = views(batch * (2 * torch.randint(2, (len(batch), 1, 1, 1)) - 1))
            with torch.autocast("cpu", torch.bfloat16, enabled=_has_bfloat16()):
                features = body(shown).float()
            logits = classifier(features[:_BATCH, _ALARMS:])
            loss = cross_entropy(logits, labels[rows], label_smoothing=_SMOOTHING)
            alarm = features[:, :_ALARMS].mean(dim=1)
            loss = loss + 2 * alarm[:_BATCH].mean() + 0.3 * (-2 * alarm[_BATCH:]).exp().mean()
            model.zero_grad()
            torch.autograd.backward(loss)
            rate = 1 - step / steps
            adam.param_groups[0]["lr"] = rate * _OTHER_RATE
            adam.step()
            for weight, momentum in filters.items():
                _orthogonal_step(weight, momentum, rate * _FILTER_RATE)
    return body.eval().requires_grad_(False)


def _held(
    data: Dataset, y: NDArray[np.integer], most: int, context: FitContext
) -> tuple[Tensor, Tensor]:
    rows = np.sort(torch.randperm(len(data))[:most].numpy())
    chosen, size = data.take(rows), data.batch_size(256)
    x = torch.empty(len(rows), 1, SIZE, SIZE, dtype=torch.float32)
    batches = context.progress.track(chosen.batches(size), "Preparing scans", -(-len(rows) // size))
    for batch, into in zip(batches, torch.split(x, size), strict=True):
        into.copy_(standardised(torch.tensor(batch)))
    return x, torch.tensor(y[rows], dtype=torch.int64)


@torch.no_grad()
def _orthogonal_step(weight: Tensor, momentum: Tensor, rate: float) -> None:
    """Muon (Jordan et al., 2024): momentum, with every singular value brought to 1."""
    assert weight.grad is not None
    momentum.mul_(_MOMENTUM).add_(weight.grad)
    update = (weight.grad + _MOMENTUM * momentum).flatten(1)
    values, vectors = torch.linalg.eigh(update @ update.T)
    gains = (values.clamp(min=0) + 1e-4 * values[-1] + 1e-30).rsqrt()
    weight -= rate * ((vectors * gains) @ vectors.T @ update).view(weight.shape)
    # Batch norm undoes a filter's size, which would otherwise grow and slow the learning.
    weight *= len(weight) ** 0.5 / weight.norm()


def _has_bfloat16() -> bool:
    """In hardware, where it halves the time. Emulated, it is slower than float32."""
    found: dict[str, object] = getattr(torch.cpu, "get_capabilities", dict)()
    return bool(found.get("avx512_bf16") or found.get("amx_bf16"))


@contextmanager
def _reproducibly(seed: int) -> Iterator[None]:
    """On one thread, since sums then round alike on any number of cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=()), torch.inference_mode(False), torch.enable_grad():
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)
