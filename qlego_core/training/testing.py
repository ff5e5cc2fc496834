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
    """The outputs for projected features."""
    model = assembly.model
    if not len(x):
        return Outputs(np.empty((0, assembly.objective.width), np.float32))
    if not isinstance(model, QuantumModel):
        return Outputs(predict_outputs(model, None, x))
    values, raw = run_circuit(assembly, x)
    return Outputs(_read_out(model, values), None if raw is None else _read_out(model, raw))


@torch.no_grad()
def run_circuit(assembly: Assembly, x: Floats) -> Outputs:
    """The expectations for projected features.

    The same samples give the same requests, so a journal never lets them be paid for twice.
    """
    model, executor = assembly.model.eval(), assembly.executor
    assert executor is not None and isinstance(model, QuantumModel)
    executor.restart("test")
    slots = map(model.slots, torch.split(torch.tensor(x), ROWS_A_REQUEST))
    if not executor.remote:
        return Outputs(torch.cat([executor(*filled) for filled in slots]).numpy())
    measured = [executor.measure(*filled) for filled in slots]
    raw = np.concatenate([piece.raw for piece in measured])
    mitigated = [piece.mitigated for piece in measured if piece.mitigated is not None]
    return Outputs(np.concatenate(mitigated), raw) if mitigated else Outputs(raw)


@torch.no_grad()
def _read_out(model: QuantumModel, expectations: Floats) -> Floats:
    outputs: Floats = model.readout(torch.tensor(expectations).float()).numpy()
    return outputs
