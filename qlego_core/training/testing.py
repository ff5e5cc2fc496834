"""Taking a trained model to its backend, for a score or for predictions."""

from dataclasses import dataclass

import numpy as np
import torch

from qlego_core._util.arrays import Floats, Ints
from qlego_core.training.assembly import Assembly
from qlego_core.training.model import ROWS_A_REQUEST, QuantumModel, predict_logits


@dataclass(frozen=True, eq=False)
class Outcome:
    """`unmitigated` is there when readout mitigation is on, and comes from the same shots."""

    logits: Floats
    unmitigated: Floats | None = None


def run_model(assembly: Assembly, x: Floats) -> Outcome:
    """The same samples give the same requests, so a journal never lets them be paid for twice."""
    model, executor = assembly.model, assembly.executor
    if not len(x):
        return Outcome(np.empty((0, assembly.classes), np.float32))
    if executor:
        executor.restart("test")
    if not (executor and executor.remote and isinstance(model, QuantumModel)):
        return Outcome(predict_logits(model, executor, x))
    model.eval()
    with torch.no_grad():
        measured = [
            executor.remote.measure(executor.request(*model.slots(rows)))
            for rows in torch.split(torch.tensor(x), ROWS_A_REQUEST)
        ]

        def read_out(pieces: list[Floats]) -> Floats:
            logits: Floats = model.readout(torch.tensor(np.concatenate(pieces)).float()).numpy()
            return logits

        raw = read_out([piece.raw for piece in measured])
        mitigated = [piece.mitigated for piece in measured if piece.mitigated is not None]
        return Outcome(read_out(mitigated), raw) if mitigated else Outcome(raw)


def limited_rows(y: Ints, limit: int | None) -> Ints:
    """At most `limit` rows, with the classes in proportion, and each of them if there is room."""
    if limit is None or limit >= len(y):
        return np.arange(len(y))
    # Each sample's place within its shuffled class, as a fraction: the first of each class is 0.
    place = np.empty(len(y))
    order = np.random.RandomState(0).permutation(len(y))
    for label in np.unique(y):
        members = order[y[order] == label]
        place[members] = np.arange(len(members)) / len(members)
    return np.sort(np.argsort(place, kind="stable")[:limit])
