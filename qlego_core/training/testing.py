"""Taking a trained model to its backend, for a score or for predictions."""

from typing import NamedTuple

import numpy as np
import torch

from qlego_core._util.arrays import Floats
from qlego_core.training.assembly import Assembly
from qlego_core.training.model import ROWS_A_REQUEST, QuantumModel, predict_outputs


class Outputs(NamedTuple):
    """`unmitigated` is there when mitigation is on, and comes from the same shots."""

    values: Floats
    unmitigated: Floats | None = None


def run_model(assembly: Assembly, x: Floats) -> Outputs:
    """The same samples give the same requests, so a journal never lets them be paid for twice."""
    model, executor = assembly.model, assembly.executor
    if not len(x):
        return Outputs(np.empty((0, assembly.objective.width), np.float32))
    if executor:
        executor.restart("test")
    if not (executor and executor.remote and isinstance(model, QuantumModel)):
        return Outputs(predict_outputs(model, executor, x))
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
        return Outputs(read_out(mitigated), raw) if mitigated else Outputs(raw)
